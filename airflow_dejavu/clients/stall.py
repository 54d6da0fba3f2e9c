"""Stops a statement whose running tasks make no progress."""

import contextvars
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from airflow_dejavu.model import Progress, RetrySafety

log = logging.getLogger(__name__)

_CHECKS_PER_TIMEOUT = 10
_MAX_CHECK_INTERVAL_SECONDS = 15
_STOP_TAKES_SECONDS = 90  # a cancellation later than this is someone else's


@dataclass(frozen=True)
class StallPolicy:
    timeout_seconds: float
    safeties: Mapping[int, RetrySafety]  # of the statements that our settings could stall, by index
    # Asked once for a statement whose timeout has expired. It may take seconds, as it looks at today's input.
    get_scaled_timeout: Callable[[int], float] = lambda index: 0
    max_timeout_seconds: float = math.inf  # leaves the task time to resume


class StallWatchdog:
    """`observe` gives the current statement's index and progress. `stop` returns whether it was accepted."""

    def __init__(
        self, policy: StallPolicy | None, observe: Callable[[], tuple[int, Progress | None]], stop: Callable[[], bool]
    ) -> None:
        self._observe, self._stop = observe, stop
        self._finished = threading.Event()
        self._stopped_at = -math.inf
        self._thread = policy and threading.Thread(
            target=contextvars.copy_context().run, args=[self._watch, policy], daemon=True
        )

    def __enter__(self) -> None:
        if self._thread:
            self._thread.start()

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._thread:
            self._thread.join(_STOP_TAKES_SECONDS)  # a stop under way must not reach the resumed run

    def has_stopped(self) -> bool:
        return time.monotonic() < self._stopped_at + _STOP_TAKES_SECONDS

    def _watch(self, policy: StallPolicy) -> None:
        shortest = min(policy.timeout_seconds, policy.max_timeout_seconds)
        interval = min(_MAX_CHECK_INTERVAL_SECONDS, shortest / _CHECKS_PER_TIMEOUT)
        scaled_timeouts: dict[int, float] = {}
        previous: tuple[int, Progress | None] = (-1, None)
        first_progress_at = last_progress_at = time.monotonic()
        while not self._finished.wait(interval):
            try:
                index, progress = observation = self._observe()
                now = time.monotonic()
                if index != previous[0] or previous[1] is None:
                    first_progress_at = now
                if progress is None or observation != previous:
                    previous, last_progress_at = observation, now
                    continue
                # A statement that has already worked for long has a large input, and so long tasks.
                timeout = max(
                    policy.timeout_seconds, last_progress_at - first_progress_at, scaled_timeouts.get(index, 0)
                )
                if now - last_progress_at < min(timeout, policy.max_timeout_seconds):
                    continue
                safety = policy.safeties.get(index, RetrySafety.NEVER)
                if safety is RetrySafety.NEVER or not (safety is RetrySafety.ALWAYS or progress.stop_proves_abort):
                    continue
                if index not in scaled_timeouts:
                    scaled_timeouts[index] = policy.get_scaled_timeout(index)  # then progress is observed again
                elif not self._finished.is_set() and self._stop():
                    self._stopped_at = last_progress_at = time.monotonic()
            except Exception as error:  # noqa: BLE001 - then it runs on, as it would without us
                log.warning("dejavu could not check a statement's progress (%s)", type(error).__name__)
                return
