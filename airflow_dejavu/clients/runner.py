"""The interface between a production run and the client that executes its script."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from airflow_dejavu.clients.stall import StallPolicy, StallWatchdog
from airflow_dejavu.engines import Engine
from airflow_dejavu.model import (
    Cluster,
    ConfigOverrides,
    Diagnosis,
    ExecutionResult,
    Failure,
    FailureCause,
    Progress,
    Receipt,
)
from airflow_dejavu.script import Kind, Script, Statement

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResumePoint:
    statement_index: int
    session_statements: Sequence[Statement]  # rebuild the session, unless the client still has it


@dataclass(frozen=True)
class ScriptRun:
    """A script, or the rest of one, and the settings to execute it under."""

    engine: Engine
    cluster: Cluster
    script: Script
    settings: ConfigOverrides = field(default_factory=ConfigOverrides)
    resume_point: ResumePoint | None = None
    stall_policy: StallPolicy | None = None
    refused_keys: Collection[str] = ()
    blank_receipt: Receipt = field(default_factory=dict)
    metrics_sources: Mapping[str, str] = field(default_factory=dict)

    @property
    def first_statement(self) -> int:
        return self.resume_point.statement_index if self.resume_point else 0

    @property
    def statements(self) -> Sequence[Statement]:
        return self.script.statements[self.first_statement :]

    def get_preamble(self, has_session: bool = False) -> list[str]:
        """The statements that precede a resumed one."""
        if self.resume_point is None:
            return []
        session_statements = () if has_session else self.resume_point.session_statements
        return [*(statement.text for statement in session_statements), *self.engine.recovery.retry_statements]


def is_setting(statement: Statement) -> bool:
    """Such a statement is neither timed nor marked: no setting can fail it, and executing it again is harmless."""
    return statement.kind in (Kind.EMPTY, Kind.SET, Kind.USE)


class ExecutionTracker:
    """What a runner has seen of one execution so far."""

    def __init__(self, run: ScriptRun) -> None:
        self.settings = ConfigOverrides()
        self.receipt: Receipt = {}
        self.statement_seconds: dict[int, float] = {}
        self.statement_started = time.monotonic()
        self._statements = run.script.statements
        self.statement_index = self._skip_settings(run.first_statement)

    def complete_statement(self, index: int) -> None:
        now = time.monotonic()
        self.statement_seconds[index] = now - self.statement_started
        self.statement_index, self.statement_started = self._skip_settings(index + 1), now

    def _skip_settings(self, index: int) -> int:
        while index < len(self._statements) and is_setting(self._statements[index]):
            index += 1
        return index


class ScriptRunner[T](ABC):
    """Executes one task's script: once, or a second time from the statement that failed."""

    # False where stopping only asks a server to cancel, so that the client's exit proves nothing.
    stop_ends_engine = False

    def __init__(self) -> None:
        self.is_killed: Callable[[], bool] = lambda: False
        self.before_start: Callable[[], None] = lambda: None  # raises if the task has been killed

    def run_script(self, run: ScriptRun) -> ExecutionResult:
        """Never raises: the client's error is in the result."""
        tracker, started, failure = ExecutionTracker(run), time.monotonic(), None
        watchdog = StallWatchdog(
            run.stall_policy, lambda: (tracker.statement_index, self.get_progress()), self.stop_statement
        )
        try:
            with watchdog:
                self.before_start()
                self.execute_script(run, tracker)
        except BaseException as error:  # noqa: BLE001 - the caller records it and raises it again
            seconds = time.monotonic() - tracker.statement_started
            diagnosis = self._diagnose(run, tracker.statement_index, error, watchdog.has_stopped())
            failure = Failure(tracker.statement_index, diagnosis, seconds, error)
        seconds = time.monotonic() - started
        return ExecutionResult(
            tracker.settings, seconds, tracker.receipt, run.first_statement, tracker.statement_seconds, failure
        )

    @abstractmethod
    def execute_script(self, run: ScriptRun, tracker: ExecutionTracker) -> None:
        """Raises what the stock operator would."""

    @abstractmethod
    def get_output(self) -> T:
        """What the stock operator would return, over both executions."""

    @abstractmethod
    def get_failure_text(self, error: BaseException) -> tuple[str, Sequence[str]]:
        """The error and the log of the failed statement alone, as `Recovery.diagnose_failure` takes them."""

    @abstractmethod
    def get_progress(self) -> Progress | None: ...

    @abstractmethod
    def stop_statement(self) -> bool:
        """Returns whether the request was accepted."""

    def close(self) -> None:  # noqa: B027 - a command-line client has already exited
        """Ends the session, which may have been kept for a resumed run."""

    def _diagnose(self, run: ScriptRun, index: int, error: BaseException, was_stopped: bool) -> Diagnosis:
        if self.is_killed() or not isinstance(error, Exception):
            return Diagnosis(FailureCause.CANCELLED)
        if not run.settings:
            return Diagnosis(FailureCause.OTHER)  # nothing depends on why an untuned run failed
        try:
            sql = run.script.statements[index].sql if index < len(run.script.statements) else ""
            diagnosis = run.engine.recovery.diagnose_statement(sql, *self.get_failure_text(error), run.metrics_sources)
        except Exception as problem:  # noqa: BLE001 - the task's own error stands
            log.warning("dejavu could not classify the failure (%s)", type(problem).__name__)
            return Diagnosis(FailureCause.OTHER)
        if was_stopped and (self.stop_ends_engine or diagnosis.cause is FailureCause.CANCELLED):
            return diagnosis._replace(cause=FailureCause.STALL)
        return diagnosis
