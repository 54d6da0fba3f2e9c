"""Executes a script in a spark-sql application."""

import errno
import logging
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from airflow_dejavu.clients.command import CommandRunner
from airflow_dejavu.clients.runner import ExecutionTracker, ScriptRun
from airflow_dejavu.engines.process import end_process_tree
from airflow_dejavu.engines.shared import log_and_suppress_errors
from airflow_dejavu.engines.spark.launch import Launch, parse_application_id
from airflow_dejavu.engines.spark.recovery import is_progress_bar
from airflow_dejavu.model import CommitState, ConfigOverrides, Receipt

_SHOW_PROGRESS = {"spark.ui.showConsoleProgress": "true"}
_STOP_GRACE_SECONDS = 30  # for the driver to abort its job and say so


class SparkSqlClient(Protocol):
    @property
    def process(self) -> subprocess.Popen[Any] | None: ...

    @property
    def log(self) -> logging.Logger: ...

    def run_command(self, sql: str | None, arguments: Sequence[str], read_line: Callable[[str], bool]) -> None:
        """Run the task's command with `sql` in place of its own, if given. `read_line` says whether to log a line."""


class SparkSqlRunner(CommandRunner[None]):
    stop_ends_engine = True  # the client is the driver, and only the driver commits

    def __init__(self, client: SparkSqlClient, launch: Launch) -> None:
        super().__init__()
        self._client, self._launch = client, launch
        self._event_logging = launch.plan_event_logging()

    def execute_script(self, run: ScriptRun, tracker: ExecutionTracker) -> None:
        try:
            self._run_application(run, tracker)
        except Exception as error:
            receipt = tracker.receipt
            if isinstance(error, OSError) and error.errno == errno.E2BIG and run.settings:
                # The markers took the script past the system's limit on one argument, so nothing was started.
                run = ScriptRun(run.engine, run.cluster, run.script)
            elif receipt.get("own_event_logs") and not receipt.get("app_id") and self._has_failed_to_start():
                # Spark reaches a remote directory with other jars and credentials than we do.
                self._client.log.warning(
                    "dejavu: Spark did not start; trying without an event log. Check [dejavu] event_log_dir"
                )
                self._event_logging = {}, {}
            else:
                raise
            self.before_start()
            self._run_application(run, tracker)

    def get_output(self) -> None:
        return None

    def stop_statement(self) -> bool:
        if process := self._client.process:
            end_process_tree(process, _STOP_GRACE_SECONDS)
        return process is not None

    def _run_application(self, run: ScriptRun, tracker: ExecutionTracker) -> None:
        logging_settings, receipt = self._event_logging
        shapes = {str(statement.index): statement.shape for statement in run.statements if statement.tunable}
        tracker.receipt, tracker.settings = {**receipt, "statements": shapes}, ConfigOverrides()
        sql, arguments = (
            self.build_text(run) if run.resume_point else None,
            self._launch.build_override_arguments(logging_settings),
        )
        if run.settings:
            with log_and_suppress_errors("prepare"):
                settings = {**logging_settings, **run.settings.launch, **(_SHOW_PROGRESS if run.stall_policy else {})}
                sql, arguments, tracker.settings = (
                    self.build_text(run),
                    self._launch.build_override_arguments(settings),
                    run.settings,
                )
        self.start_reading(run)
        self._client.run_command(sql, arguments, lambda line: self._read_output(line, tracker.receipt, tracker))

    def _read_output(self, line: str, receipt: Receipt, tracker: ExecutionTracker) -> bool:
        if not receipt.get("app_id"):
            receipt["app_id"] = parse_application_id(line)
        self.read_line(line, tracker)
        return not (tracker.settings and (is_progress_bar(line) or line.isspace()))

    def _has_failed_to_start(self) -> bool:
        output = "\n".join(self.get_statement_log())
        diagnosis = self._run.engine.recovery.diagnose_failure(output, (), {})
        return diagnosis.commit_state is CommitState.NOT_STARTED
