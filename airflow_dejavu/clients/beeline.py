"""Executes a script through beeline, with each statement's settings spliced into its text."""

import logging
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from airflow_dejavu.clients.command import CommandRunner
from airflow_dejavu.clients.runner import ExecutionTracker, ScriptRun, is_setting
from airflow_dejavu.engines import Server
from airflow_dejavu.engines.hive.log import Note, parse_operation_log
from airflow_dejavu.engines.shared import log_and_suppress_errors
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import ConfigOverrides
from airflow_dejavu.script import Statement, compute_shape, fits_in_script

SUMMARY = "hive.tez.exec.print.summary"

_COMPILING = re.compile(r"Compiling command\(queryId=(\S+)\): ")
_QUERY_ID = re.compile(r"Executing command\(queryId=([\w.@-]+)\)")
_LOG_LINE = re.compile(r"^(?:INFO|WARN|ERROR|DEBUG) *: ", re.MULTILINE)
_REFUSAL = re.compile(r"Error: .*?(?:Cannot modify|hive configuration) ([\w.-]+)")
_KILL_TIMEOUT_SECONDS = 60


class BeelineClient(Protocol):
    @property
    def log(self) -> logging.Logger: ...

    def run_text(self, text: str, read_line: Callable[[str], None]) -> None:
        """Run the task's command on `text`."""


class BeelineRunner(CommandRunner[str]):
    """`server` is the task's own, on which a stalled query is killed by its id."""

    def __init__(self, client: BeelineClient, server: Server) -> None:
        super().__init__()
        self._client, self._server = client, server
        self._output = ""  # of the statements that have completed
        self._query_id = ""

    def execute_script(self, run: ScriptRun, tracker: ExecutionTracker) -> None:
        has_summary = SUMMARY not in run.refused_keys
        lines: list[str] = []
        try:
            self._run_text(run, tracker, has_summary, lines)
        except Exception:
            key = _find_refused_key("".join(lines), run.settings)
            if key is None or key in run.script.pinned_keys or tracker.statement_seconds:
                raise
            self._client.log.warning("dejavu: the server refuses %s; running untuned", key)
            self.before_start()
            try:
                self._run_text(replace(run, settings=ConfigOverrides()), tracker, False, [])
            finally:
                tracker.receipt["refused"] = [key]

    def get_output(self) -> str:
        """Without the markers' result sets, in the table and the separated-values formats."""
        marker = rf"{re.escape(self.marker_prefix)}\d+"
        border = r"\+-+\+\n"
        table = rf"(?:{border}\| +set +\|\n)?{border}\| {marker} .*\n{border}"
        return re.sub(rf"(?:{table}|(?:\bset\n)?{marker} is undefined\n)(?:1 row selected .*\n)?", "", self._output)

    def stop_statement(self) -> bool:
        """Ending beeline would prove nothing: over HTTP, or behind a wrapper script, its query would run on."""
        if not self._query_id:
            return False
        with self._server.open_session(time.monotonic() + _KILL_TIMEOUT_SECONDS) as session:
            if not (self._query_id and self.get_progress()):  # connecting takes seconds
                return False
            session.execute(f"KILL QUERY '{self._query_id}'")
        return True

    def build_tuned_text(self, run: ScriptRun, has_summary: bool) -> str:
        """With each statement's settings before it, and the cluster's values after it."""
        usual, by_statement = run.cluster.usual, run.settings.statements
        # A key that the server refuses must show before any statement has run, so later ones are tried first.
        first_index = next((statement.index for statement in run.statements if not is_setting(statement)), 0)
        probes = {key: usual[key] for index in by_statement if index > first_index for key in by_statement[index]}
        preamble = _format_assignments(probes | dict(run.settings.launch) | ({SUMMARY: "true"} if has_summary else {}))
        authors: dict[str | None, str] = {}  # the latest SET of each key, for those that the author has released

        def get_surrounding_statements(statement: Statement) -> tuple[Sequence[str], Sequence[str]]:
            authors[statement.changed_key] = statement.sql
            settings = by_statement.get(statement.index, {})
            if statement is run.script.statements[-1]:
                return _format_assignments(settings), ()
            restored = _format_assignments({key: usual[key] for key in settings})
            return _format_assignments(settings), [*restored, *(authors[key] for key in settings if key in authors)]

        return self.build_text(run, preamble, get_surrounding_statements)

    def _run_text(self, run: ScriptRun, tracker: ExecutionTracker, has_summary: bool, lines: list[str]) -> None:
        text, settings = self.build_text(run) if run.resume_point else run.script.text, ConfigOverrides()
        with log_and_suppress_errors("prepare"):
            text, settings = self.build_tuned_text(run, has_summary), run.settings
        completed_line_count = 0

        def read_line(line: str) -> None:
            nonlocal completed_line_count
            lines.append(line)
            index = tracker.statement_index
            self.read_line(line, tracker)
            if tracker.statement_index != index:
                self._query_id, completed_line_count = "", len(lines)
            elif query := _QUERY_ID.search(line):
                self._query_id = query[1]

        self.start_reading(run)
        try:
            self._client.run_text(text, read_line)
            completed_line_count = len(lines)
        finally:
            # The frame of the last marker ends in the line after it.
            has_frame = "".join(lines[completed_line_count : completed_line_count + 1]).startswith("+-")
            self._output += "".join(lines[: completed_line_count + (has_frame and completed_line_count > 0)])
            reached = {
                index: values for index, values in settings.statements.items() if index <= tracker.statement_index
            }
            tracker.settings, tracker.receipt = ConfigOverrides(settings.launch, reached), dict(run.blank_receipt)
            with log_and_suppress_errors("read the log of"):
                tunable = [statement for statement in run.statements if statement.tunable]
                tracker.receipt["settings"] = {
                    str(statement.index): {**settings.launch, **reached.get(statement.index, {})}
                    for statement in tunable
                }
                tracker.receipt["statements"] = read_statement_notes(tunable, "".join(lines))


def read_statement_notes(statements: Sequence[Statement], output: str) -> dict[str, Note]:
    """Each statement's log begins by quoting it."""
    logs: dict[str, deque[str]] = defaultdict(deque)
    parts = _COMPILING.split(output)
    # Hive compiles a query again if its optimiser gives up. The last log of each id is the one that ran.
    for log in dict(zip(parts[1::2], parts[2::2], strict=True)).values():
        logs[compute_shape(_LOG_LINE.split(log, maxsplit=1)[0], "hive")].append(log)
    return {
        str(statement.index): parse_operation_log([logs[statement.shape].popleft()])
        for statement in statements
        if logs[statement.shape]
    }


def _find_refused_key(output: str, settings: ConfigOverrides) -> str | None:
    """The key of ours, if any, at which beeline gave up."""
    keys = {SUMMARY, *settings.launch, *(key for values in settings.statements.values() for key in values)}
    refusal = _REFUSAL.search(output)
    return refusal[1] if refusal and refusal[1] in keys else None


def _format_assignments(settings: Mapping[str, str]) -> list[str]:
    for key, value in settings.items():
        if not fits_in_script(value):
            raise DejavuError(f"the value of {key} cannot be written in a script")
    return [f"SET {key}={value}" for key, value in settings.items()]
