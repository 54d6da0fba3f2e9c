"""Executes a script statement by statement, in a session that reports each one's end: pyhive, Trino, or our own."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress

from airflow_dejavu.clients.runner import ExecutionTracker, ScriptRun, ScriptRunner, is_setting
from airflow_dejavu.engines import Rows, Session
from airflow_dejavu.engines.shared import SharedSession
from airflow_dejavu.errors import EngineError
from airflow_dejavu.model import ConfigOverrides, Progress
from airflow_dejavu.script import Statement

type OpenSession = Callable[[Mapping[str, str]], AbstractContextManager[Session]]  # takes the launch settings
type SendStatement[R] = Callable[[Session, Statement, Mapping[str, str]], R]


def fetch_rows(session: Session, statement: Statement, settings: Mapping[str, str]) -> Rows:
    """As a trial executes it."""
    return (
        session.run(statement.index, statement.sql, settings) if statement.tunable else session.execute(statement.sql)
    )


class SessionRunner[R](ScriptRunner[dict[int, R]]):
    """Its output is the result of `send` by statement index. A statement that committed but failed has none."""

    def __init__(self, open_session: OpenSession, send: SendStatement[R]) -> None:
        super().__init__()
        self._open_session, self._send = open_session, send
        self._sessions = ExitStack()
        self.session: Session | None = None
        self._has_launch_settings = False
        self._results: dict[int, R] = {}

    def execute_script(self, run: ScriptRun, tracker: ExecutionTracker) -> None:
        session = self._prepare_session(run)
        tracker.receipt = session.receipt
        try:
            for statement in run.statements:
                self.before_start()
                settings = run.settings.statements.get(statement.index, {})
                self._results[statement.index] = self._send(session, statement, settings)
                if not is_setting(statement):
                    tracker.complete_statement(statement.index)
        except BaseException:
            if run.settings and not self._has_launch_settings:
                session.receipt["shares_session"] = True
            raise
        finally:
            tracker.settings = _read_applied_settings(run.settings, session.receipt.get("settings", {}))
        self.close()  # a spark-sql application is measured from its start to its end

    def get_output(self) -> dict[int, R]:
        return self._results

    def get_failure_text(self, error: BaseException) -> tuple[str, Sequence[str]]:
        return str(error), self.session.get_statement_log() if self.session else ()

    def get_progress(self) -> Progress | None:
        return self.session.get_progress() if self.session else None

    def stop_statement(self) -> bool:
        return self.session.stop_statement() if self.session else False

    def close(self) -> None:
        self.session = None
        self._sessions.close()

    def _prepare_session(self, run: ScriptRun) -> Session:
        """A session survives a failure, but its application or master would keep the launch settings."""
        if self._has_launch_settings:
            with suppress(Exception):  # it may have failed with its master
                self.close()
        has_session = self.session is not None
        session = self.session = self.session or self._sessions.enter_context(self._open_session(run.settings.launch))
        self._has_launch_settings = bool(run.settings.launch)
        if isinstance(session, SharedSession):
            session.receipt = {"shares_session": True} if has_session else {}
            session.launch, session.last_index = run.settings.launch, len(run.script.statements) - 1
            session.usual, session.is_as_usual = run.cluster.usual, not run.script.pinned_keys
            session.blank_receipt = run.blank_receipt if session.is_as_usual else {}
        for sql in run.get_preamble(has_session):
            try:
                session.execute(sql)
            except EngineError as error:
                raise EngineError(
                    f"the session could not be rebuilt for statement {run.first_statement + 1}"
                ) from error
        return session


def _read_applied_settings(requested: ConfigOverrides, applied: Mapping[str, Mapping[str, str]]) -> ConfigOverrides:
    """`applied` has the settings in force during each measured statement. A set is applied whole or not at all."""
    has_launch = any(requested.launch.items() <= settings.items() for settings in applied.values())
    statements = {
        index: settings
        for index, settings in requested.statements.items()
        if settings and settings.items() <= applied.get(str(index), {}).items()
    }
    return ConfigOverrides(requested.launch if has_launch else {}, statements)
