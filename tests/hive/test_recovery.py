"""What a statement's log says of its failure and progress."""

import pytest

from airflow_dejavu.model import CommitState, FailureCause, Progress

STARTED, ENDED = "INFO  : Executing command(queryId=q1): …", "INFO  : Completed executing command(queryId=q1); Time"
TEZ = "Execution Error, return code 2 from org.apache.hadoop.hive.ql.exec.tez.TezTask. Vertex failed: "
MAPREDUCE = "Execution Error, return code 2 from org.apache.hadoop.hive.ql.exec.mr.MapRedTask"
LOADED = "INFO  : Loading data to table default.t from file:/warehouse/t/.hive-staging_1/-ext-10000"
HEADING = "        VERTICES      MODE        STATUS  TOTAL  COMPLETED  RUNNING  PENDING  FAILED  KILLED"
RUNNING = "\x1b[2KMap 1            container       RUNNING      4          1        2        1       0       0"
QUEUED = "Map 1            container        INITED      4          0        0        4       0       0"
SUCCEEDED = "Map 1 .......... container     SUCCEEDED      4          4        0        0       0       0"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (f"{TEZ}java.lang.OutOfMemoryError: GC overhead limit exceeded", FailureCause.OUT_OF_MEMORY),
        (f"{TEZ}Container is running 4096B beyond the 'PHYSICAL' memory limit", FailureCause.OUT_OF_MEMORY),
        (f"{TEZ}[Container failed, exitCode=3. Exception from container-launch", FailureCause.OUT_OF_MEMORY),
        (f"{TEZ}-XX:+ExitOnOutOfMemoryError bad cast", FailureCause.JOB_FAILURE),
        (f"{TEZ}ASSERT_TRUE(): assertion failed", FailureCause.JOB_FAILURE),
        (MAPREDUCE, FailureCause.JOB_FAILURE),
        (f"{TEZ}exitCode=-100. Container released on a *lost* node", FailureCause.INFRASTRUCTURE),
        (f"{TEZ}Container preempted by scheduler", FailureCause.INFRASTRUCTURE),
        (f"{TEZ}Attempt failed, exitCode=143", FailureCause.LOST_WORKER),
        (f"{TEZ}Application application_1_0002 was killed by user root", FailureCause.CANCELLED),
        ("Query was cancelled. User invoked KILL QUERY", FailureCause.CANCELLED),
        ("return code 1 from org.apache.hadoop.hive.ql.exec.MoveTask. java.lang.OutOfMemoryError", FailureCause.OTHER),
        ("org.apache.thrift.transport.TTransportException", FailureCause.OTHER),
    ],
)
def test_the_cause_is_read_from_the_final_error_alone(engine, error, cause):
    log = [STARTED, "ERROR : MapJoinMemoryExhaustionError in an attempt that Hive executed again", ENDED]

    assert engine.recovery.diagnose_failure(error, log, {}).cause is cause
    assert engine.recovery.diagnose_failure("", [*log, f"Error: {error}"], {}).cause is cause


@pytest.mark.parametrize(
    ("error", "log", "expected"),
    [
        (TEZ, [STARTED, ENDED], CommitState.ABORTED),
        (TEZ, [STARTED, "Moving data to directory file:/t/.hive-staging_1/-ext-10000", ENDED], CommitState.ABORTED),
        (MAPREDUCE, [STARTED, LOADED, ENDED], CommitState.COMMITTED),
        (MAPREDUCE, [STARTED, "Moving data to directory file:/warehouse/t from x", ENDED], CommitState.UNKNOWN),
        (TEZ, [STARTED], CommitState.UNKNOWN),
        (TEZ, [], CommitState.UNKNOWN),
        ("CANCELED_STATE", [STARTED, HEADING, RUNNING], CommitState.ABORTED),
        ("CANCELED_STATE", [STARTED, HEADING, RUNNING, HEADING, SUCCEEDED], CommitState.UNKNOWN),
        ("CANCELED_STATE", [STARTED, HEADING, RUNNING, LOADED], CommitState.UNKNOWN),
    ],
)
def test_the_commit_state(engine, error, log, expected):
    assert engine.recovery.diagnose_failure(error, log, {}).commit_state is expected


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ([STARTED], None),
        ([HEADING, QUEUED], None),
        ([HEADING, QUEUED, HEADING, RUNNING], Progress((1,), True)),
        ([HEADING, RUNNING, HEADING, SUCCEEDED], None),
        (["INFO  : Map 1: 1(+2,-1)/4\tReducer 2: 0/1"], Progress((1, 0), False)),
        (["INFO  : Map 1: 4/4\tReducer 2: 0/1"], None),
        ([f"Stage-1 map = 5%,  reduce = 0%, Cumulative CPU {cpu} sec" for cpu in (9, 9)], None),
        (
            [f"Stage-1 map = 5%,  reduce = 0%, Cumulative CPU {cpu} sec" for cpu in (9, 70)],
            Progress("Stage-1 map = 5%,  reduce = 0%", False),
        ),
    ],
)
def test_only_running_tasks_can_stall(engine, log, expected):
    assert engine.recovery.read_progress(log, {}, "") == expected
