"""Classifies Spark's errors."""

import re
from collections.abc import Sequence

from airflow_dejavu.errors import JAVA_OUT_OF_MEMORY
from airflow_dejavu.model import CommitState, Diagnosis, FailureCause

# Exit code 3 is the JVM's under -XX:+ExitOnOutOfMemoryError, and 52 is Spark's own.
LACK_OF_MEMORY = re.compile(
    rf"{JAVA_OUT_OF_MEMORY}|GC overhead limit|UNABLE_TO_ACQUIRE_MEMORY|Can't acquire \d+ bytes|OOMKilled"
    r"|exceeding (physical )?memory limits|[Ee]xit(ed with)? (code|status):? ?(is )?(3|52)\b"
)
_BROADCAST_TOO_LARGE = "Not enough memory to build and broadcast"
_DRIVER_OUT_OF_MEMORY = re.compile(
    r"^(Terminating due to|Exception in thread \S+|Exception:) java\.lang\.OutOfMemoryError", re.MULTILINE
)
_KILLED_APPLICATION = re.compile(
    r"was killed by user|unexpectedly with state KILLED|removed our application: KILLED|Application killed by"
)
_FAILED_APPLICATION = re.compile(r"unexpectedly with state FAILED|Max number of executor failures")
_NOT_STARTED = re.compile(r"Error initializing SparkContext|Error occurred during initialization of VM")
_INFRASTRUCTURE = re.compile(r"preempted|\*lost\* node|[Ww]orker lost|decommission|Evicted|unrelated to the running")
_LOST_WORKER = re.compile(r"ExecutorLostFailure|FetchFailed|Missing an output location|removed our application")

_CANCELLED = r"(?:\[SPARK_JOB_CANCELLED\] )?Job \d+ cancelled|Cannot call methods on a stopped SparkContext"
# Each of these ends a statement before its commit, unless the job only listed files afterwards.
_ABORTED = (
    f"Job aborted due to stage failure|{_BROADCAST_TOO_LARGE}|Could not execute broadcast"
    r"|Multiple failures in stage materialization|Can't acquire \d+ bytes|Task failed while writing rows"
    "|UNABLE_TO_ACQUIRE_MEMORY"
)
_TASK_ERROR = re.compile(r"\.scheduler\.DAGScheduler\.runJob")
_AFTER_COMMIT = re.compile(r"parallelListLeafFiles|\.updateTableStats|\.commitJob")
# spark-sql prints the message of a statement's error on a line of its own, and then the stack trace.
_PRINTED_ERROR = re.compile(rf"\[[A-Z_.\d]+\] |{_CANCELLED}|{_ABORTED}|Job aborted")


def diagnose_failure(error: str, log: Sequence[str]) -> Diagnosis:
    output = "\n".join([*log, error])
    if _KILLED_APPLICATION.search(output):
        return Diagnosis(FailureCause.CANCELLED)
    if _NOT_STARTED.search(output):
        return Diagnosis(FailureCause.JOB_FAILURE, CommitState.NOT_STARTED)
    if log:
        starts = [index for index, line in enumerate(log) if _PRINTED_ERROR.match(line)]
        error = "\n".join(log[starts[-1] :]) if starts else ""
    is_cancelled = bool(re.search(_CANCELLED, error))
    is_job_error = is_cancelled or re.search(_ABORTED, error) or _TASK_ERROR.search(error)
    state = CommitState.ABORTED if is_job_error and not _AFTER_COMMIT.search(error) else CommitState.UNKNOWN
    if _DRIVER_OUT_OF_MEMORY.search(output) or _BROADCAST_TOO_LARGE in error:
        return Diagnosis(FailureCause.OUT_OF_MEMORY, state, in_coordinator=True)
    if not is_job_error:
        return Diagnosis(FailureCause.OTHER)
    if LACK_OF_MEMORY.search(error):
        return Diagnosis(FailureCause.OUT_OF_MEMORY, state)
    if _INFRASTRUCTURE.search(error):
        return Diagnosis(FailureCause.INFRASTRUCTURE, state)
    if _LOST_WORKER.search(error) or _FAILED_APPLICATION.search(output):
        return Diagnosis(FailureCause.LOST_WORKER, state)
    if is_cancelled:
        return Diagnosis(FailureCause.CANCELLED, state)
    # An error with its own class, such as DIVIDE_BY_ZERO, comes from the data and not from a setting.
    return Diagnosis(FailureCause.JOB_FAILURE if re.search(_ABORTED, error) else FailureCause.OTHER, state)
