"""Progress, stopping and clean-up on Spark."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

lazy import requests

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.recovery import Recovery
from airflow_dejavu.engines.spark import catalog
from airflow_dejavu.engines.spark.failures import diagnose_failure
from airflow_dejavu.model import Diagnosis, Progress, Receipt
from airflow_dejavu.script import Statement

_HTTP_TIMEOUT_SECONDS = 10
_FORM_TOKEN = re.compile(r'name="csrfToken" value="(\w+)"')
_STAGE_BAR = re.compile(r"\[Stage (\d+):[=> ]*\((\d+) \+ (-?\d+)\) / \d+\]")


def is_progress_bar(line: str) -> bool:
    """A line of spaces clears the bar when a job ends."""
    return bool(_STAGE_BAR.match(line)) or (len(line) > 20 and line.isspace())


class SparkRecovery(Recovery):
    # A job commits every finished task under _temporary/<attempt>, those of a failed job too (SPARK-29037).
    retry_statements = ("SET mapreduce.job.application.attempt.id=1",)

    def diagnose_failure(self, error: str, log: Sequence[str], sources: Mapping[str, str]) -> Diagnosis:
        return diagnose_failure(error, log)

    def read_progress(self, log: Sequence[str], receipt: Receipt, operation_id: str) -> Progress | None:
        if operation_id:
            jobs = _get_running_jobs(receipt, operation_id)
            counts = [(job["jobId"], job["numCompletedIndices"], job["numActiveTasks"]) for job in jobs]
        else:
            counts = _STAGE_BAR.findall(next(filter(is_progress_bar, reversed(log)), ""))
        if not any(int(running) > 0 for _, _, running in counts):
            return None
        return Progress(tuple((name, completed) for name, completed, _ in counts), stop_proves_abort=True)

    def stop_statement(self, receipt: Receipt, operation_id: str, cancel_operation: Callable[[], bool]) -> bool:
        """Kills its jobs. A cancelled operation reports its final state while its commit may still be running."""
        killed = [kill_job(receipt["ui_url"], job["jobId"]) for job in _get_running_jobs(receipt, operation_id)]
        return any(killed)

    def needs_cleanup(self, statement: Statement) -> bool:
        """Tasks that outlive an aborted CREATE TABLE AS leave files, and Spark then refuses the location."""
        return statement.creates_table

    def clean_up(self, session: Session, statement: Statement) -> None:
        [table] = statement.writes
        if catalog.describe_table(session, table) is None:
            catalog.remove_orphan_files(session, table)


def kill_job(ui_url: str, job_id: int) -> bool:
    """Submits the jobs page's kill form, which has a token from Spark 4.3 on."""
    token = _FORM_TOKEN.search(requests.get(f"{ui_url}/jobs/", timeout=_HTTP_TIMEOUT_SECONDS).text)
    form = {"id": str(job_id)} | ({"csrfToken": token[1]} if token else {})
    return requests.post(f"{ui_url}/jobs/job/kill/", form, timeout=_HTTP_TIMEOUT_SECONDS, allow_redirects=False).ok


def _get_running_jobs(receipt: Receipt, operation_id: str) -> list[dict[str, Any]]:
    if "ui_url" not in receipt:
        return []
    url = f"{receipt['ui_url']}/api/v1/applications/{receipt['app_id']}/jobs"
    response = requests.get(url, params={"status": "running"}, timeout=_HTTP_TIMEOUT_SECONDS)
    response.raise_for_status()
    return [job for job in response.json() if job.get("jobGroup") == operation_id]
