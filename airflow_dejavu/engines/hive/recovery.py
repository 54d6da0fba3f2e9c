"""Reads a Hive statement's failure, commit state and progress from its operation log."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from airflow_dejavu.engines.recovery import Recovery
from airflow_dejavu.errors import JAVA_OUT_OF_MEMORY, MetricsUnavailableError
from airflow_dejavu.model import CommitState, Diagnosis, FailureCause, Progress, Receipt
lazy from airflow_dejavu.engines.hive import yarn

_BEELINE_ERROR = re.compile(r"^(?:\S*\d+: jdbc:hive2:\S*> )?(?:Error|Warning): ", re.MULTILINE)
_CANCELLED = re.compile(r"Query was cancelled|CANCELED_STATE")
_KILLED = re.compile(r"was killed by user|Application killed by|DAG_KILL|Kill Dag request|Sending client kill")
_JOB_FAILED = re.compile(r"return code -?\d+ from \S+\.(?:TezTask|MapRedTask|MapredLocalTask)")
# Exit code 3 is the JVM's under -XX:+ExitOnOutOfMemoryError.
_OUT_OF_MEMORY = re.compile(
    rf"{JAVA_OUT_OF_MEMORY}|MapJoinMemoryExhaustion|beyond (the 'PHYSICAL'|physical) memory|exitCode[=:] ?(-104|3)\b"
    r"|should be larger than 0 and should be less than the available task memory"
)
_INFRASTRUCTURE = re.compile(r"\*lost\* node|[Pp]reempt|exitCode[=:] ?-10[0-2]\b|NODE_FAILED")
_LOST_WORKER = re.compile(r"exitCode[=:] ?(?:137|143)\b|Timed out after|OUTPUT_LOST|[Ff]etch ?[Ff]ail|FETCH_FAIL")
_MAPREDUCE_JOB = re.compile(r"Starting Job = job_(\d+_\d+)")

_EXECUTING = "Executing command(queryId="
_ENDED = "Completed executing command(queryId="
_LOADING = "Loading data to table "
# Results and merged files are first moved within staging and scratch directories.
_MOVING = re.compile(r"Moving data to (?:local )?directory (?!\S*(?:\.hive-staging|/-(?:ext|mr)-\d+))")

_TABLE_HEADING = "VERTICES      MODE"
_VERTEX_ROW = re.compile(r"(?:container|llap) +[A-Z_]+ +(-?\d+) +(\d+) +(\d+) +-?\d+ +\d+ +\d+")
_VERTEX_COUNTS = re.compile(r"(?:Map|Reducer) \d+: (\d+)(?:\((?:\+(\d+))?[,\-\d]*\))?/\d+")
_MAPREDUCE_PROGRESS = re.compile(r"(Stage-\d+ map = \d+%, +reduce = \d+%)(?:, Cumulative CPU ([\d.]+))?")


def format_progress_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """A progress update of HiveServer2 as the lines that beeline prints for it."""
    return [_TABLE_HEADING, *(" ".join(row) for row in rows)]


class HiveRecovery(Recovery):
    def diagnose_failure(self, error: str, log: Sequence[str], sources: Mapping[str, str]) -> Diagnosis:
        output = "\n".join(log)
        if printed := _BEELINE_ERROR.search(output):
            error = output[printed.start() :]
        if _CANCELLED.search(error) or _KILLED.search(error):
            return Diagnosis(FailureCause.CANCELLED, _read_commit_state(output, log, has_job_failed=False))
        if not _JOB_FAILED.search(error):
            return Diagnosis(FailureCause.OTHER)
        if (jobs := _MAPREDUCE_JOB.findall(output)) and (yarn_url := sources.get("yarn_url")):
            # HiveServer2 reports a killed MapReduce job exactly as a failed one.
            application = None
            with suppress(MetricsUnavailableError):
                application = yarn.get_finished_application(yarn_url, f"application_{jobs[-1]}")
            if application is None or application["finalStatus"] == "KILLED":
                return Diagnosis(FailureCause.CANCELLED)
            error += application.get("diagnostics", "")
        state = _read_commit_state(output, log, has_job_failed=True)
        if _OUT_OF_MEMORY.search(error):
            return Diagnosis(FailureCause.OUT_OF_MEMORY, state, in_coordinator="AM Container" in error)
        if _INFRASTRUCTURE.search(error):
            return Diagnosis(FailureCause.INFRASTRUCTURE, state)
        return Diagnosis(FailureCause.LOST_WORKER if _LOST_WORKER.search(error) else FailureCause.JOB_FAILURE, state)

    def read_progress(self, log: Sequence[str], receipt: Receipt, operation_id: str) -> Progress | None:
        if vertices := _read_last_table(log):
            completed = tuple(count for _, count, _ in vertices)
            return Progress(completed, stop_proves_abort=True) if any(running for *_, running in vertices) else None
        if counts := next(filter(None, map(_VERTEX_COUNTS.findall, reversed(log))), None):
            completed = tuple(int(count) for count, _ in counts)
            return Progress(completed, stop_proves_abort=False) if any(running for _, running in counts) else None
        # MapReduce reports no running tasks, but only they use CPU time.
        reports = [match.groups() for line in log if (match := _MAPREDUCE_PROGRESS.search(line))][-2:]
        uses_cpu = len(reports) == 2 and reports[0][1] != reports[1][1]
        return Progress(reports[1][0], stop_proves_abort=False) if uses_cpu else None


def _read_commit_state(output: str, log: Sequence[str], has_job_failed: bool) -> CommitState:
    """Hive logs a move before it starts."""
    if _LOADING in output:  # then the failed job only gathered column statistics
        return CommitState.COMMITTED if has_job_failed else CommitState.UNKNOWN
    if _EXECUTING not in output or _MOVING.search(output):
        return CommitState.UNKNOWN
    if has_job_failed:
        return CommitState.ABORTED if _ENDED in output.rpartition(_EXECUTING)[2] else CommitState.UNKNOWN
    # A cancelled statement's log is cut short, but its last progress table comes with its final state. No move
    # follows a DAG that was unfinished then.
    is_unfinished = any(completed < total for total, completed, _ in _read_last_table(log))
    return CommitState.ABORTED if is_unfinished else CommitState.UNKNOWN


def _read_last_table(log: Sequence[str]) -> list[tuple[int, int, int]]:
    """Total, completed and running tasks of each vertex."""
    start = next((index for index in reversed(range(len(log))) if _TABLE_HEADING in log[index]), len(log))
    return [(int(row[1]), int(row[2]), int(row[3])) for line in log[start:] if (row := _VERTEX_ROW.search(line))]
