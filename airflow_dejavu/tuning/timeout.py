"""Calls a function with a timeout."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def call_with_timeout[T](seconds: float, work: Callable[[], T]) -> T:
    """On a daemon thread: an executor's thread would keep the task's process alive while the store hangs."""
    outcome: Future[T] = Future()

    def store_outcome() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
            outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    thread = threading.Thread(target=contextvars.copy_context().run, args=[store_outcome], daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"no answer from the store or the engine within {seconds:g} s")
    return outcome.result()
