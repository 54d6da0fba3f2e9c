"""Runs a script tuned, for callers that have no stock operator to run it with."""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace

from airflow_dejavu.clients.session import SessionRunner, fetch_rows
from airflow_dejavu.engines import Rows
from airflow_dejavu.script import parse_script
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.execution.run import run_task
from airflow_dejavu.tuning.request import TuningRequest


def run_in_session(settings: Settings, job: TuningRequest, deadline: float, say: Callable[[str], None]) -> Rows:
    """Gives the last statement's rows."""
    request, open_session = job.request, partial(job.server.open_session, deadline)

    def run_untuned() -> Rows:
        script = parse_script(request.sql, job.server.identify()[0].name, request.variables, request.database)
        with open_session() as session:
            return _get_last_rows(
                {statement.index: fetch_rows(session, statement, {}) for statement in script.statements}
            )

    def report_line(message: str, *values: object) -> None:
        say(message % values)

    runner, log = SessionRunner(open_session, fetch_rows), SimpleNamespace(info=report_line, warning=report_line)
    rows: Rows = run_task(lambda: settings, lambda: job, lambda server: runner, run_untuned, log, _get_last_rows)
    return rows


def _get_last_rows(results: Mapping[int, Rows]) -> Rows:
    return results[max(results)] if results else []
