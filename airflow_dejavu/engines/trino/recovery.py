"""Reads a Trino query's failure and progress."""

import json
import re
from collections.abc import Mapping, Sequence

from airflow_dejavu.engines.recovery import Recovery
from airflow_dejavu.model import CommitState, Diagnosis, FailureCause, Progress, Receipt

_ERROR = re.compile(r"Error\(type=(\w+), name=(\w+)")
_OUT_OF_MEMORY = re.compile(r"EXCEEDED_(?:LOCAL_|GLOBAL_|LOCAL_BROADCAST_JOIN_)MEMORY_LIMIT|CLUSTER_OUT_OF_MEMORY")
_CANCELLED = ("USER_CANCELED", "ADMINISTRATIVELY_KILLED")
_INFRASTRUCTURE = ("ADMINISTRATIVELY_PREEMPTED", "NO_NODES_AVAILABLE", "SERVER_SHUTTING_DOWN", "QUERY_QUEUE_FULL")
_LOST_WORKER = re.compile(r"REMOTE_\w+|PAGE_TRANSPORT_\w+|TOO_MANY_REQUESTS_FAILED")


class TrinoRecovery(Recovery):
    def diagnose_failure(self, error: str, log: Sequence[str], sources: Mapping[str, str]) -> Diagnosis:
        if not (match := _ERROR.search(error)):
            return Diagnosis(FailureCause.OTHER)
        kind, name = match.groups()
        if name in _CANCELLED:
            return Diagnosis(FailureCause.CANCELLED)
        if name in _INFRASTRUCTURE:
            return Diagnosis(FailureCause.INFRASTRUCTURE)
        # Both are raised while workers still run, and the coordinator commits only after they have finished.
        if _OUT_OF_MEMORY.fullmatch(name):
            return Diagnosis(FailureCause.OUT_OF_MEMORY, CommitState.ABORTED)
        if _LOST_WORKER.fullmatch(name):
            return Diagnosis(FailureCause.LOST_WORKER, CommitState.ABORTED)
        is_job_error = kind in ("INSUFFICIENT_RESOURCES", "INTERNAL_ERROR")
        return Diagnosis(FailureCause.JOB_FAILURE if is_job_error else FailureCause.OTHER)

    def read_progress(self, log: Sequence[str], receipt: Receipt, operation_id: str) -> Progress | None:
        """`log` holds the client's latest statistics as JSON."""
        stats = json.loads(log[-1]) if log else {}
        if stats.get("state") != "RUNNING" or not stats.get("runningSplits"):
            return None
        # A cancelled query is reported as failed even if its commit had begun.
        return Progress((stats["completedSplits"], stats["processedRows"]), stop_proves_abort=False)
