"""Which failed tasks count as lack of memory, in an event log and in the REST API."""

import json

import pytest

from airflow_dejavu.engines.spark.eventlog import read_event_log
from airflow_dejavu.engines.spark.rest import _Api

OUT_OF_MEMORY = "java.lang.OutOfMemoryError: Java heap space"
EXIT_52 = "Command exited with code 52"


def make_executor_loss(caused_by_app, loss_reason):
    cause = "caused by one of the running tasks" if caused_by_app else "unrelated to the running tasks"
    reason = {"Reason": "ExecutorLostFailure", "Exit Caused By App": caused_by_app, "Loss Reason": loss_reason}
    return reason, f"ExecutorLostFailure (executor 1 exited {cause}) Reason: {loss_reason}"


# Each as the event log's end reason, as the REST API's error message, and its count of memory failures.
each_failure = pytest.mark.parametrize(
    ("reason", "message", "expected"),
    [
        ({"Reason": "ExceptionFailure", "Full Stack Trace": OUT_OF_MEMORY}, OUT_OF_MEMORY, 1),
        ({"Reason": "ExceptionFailure", "Full Stack Trace": "java.io.IOException"}, "java.io.IOException", 0),
        (*make_executor_loss(True, EXIT_52), 1),
        (*make_executor_loss(False, EXIT_52), 0),
        (*make_executor_loss(False, "Container preempted. Exit code is 143"), 0),
        ({"Reason": "FetchFailed", "Message": OUT_OF_MEMORY}, f"FetchFailed(null, message=\n{OUT_OF_MEMORY}\n)", 0),
        ({"Reason": "TaskKilled", "Kill Reason": OUT_OF_MEMORY}, f"TaskKilled (Stage cancelled: {OUT_OF_MEMORY})", 0),
    ],
)


@each_failure
def test_the_event_log_counts_only_what_the_application_caused(tmp_path, reason, message, expected):
    plan = {"nodeName": "Range", "children": [], "metrics": []}
    execution = {"executionId": 0, "description": "", "physicalPlanDescription": "", "sparkPlanInfo": plan, "time": 0}
    events = {
        "SQLExecutionStart": execution,
        "JobStart": {"Stage IDs": [0], "Properties": {"spark.sql.execution.id": "0"}},
        "TaskEnd": {"Stage ID": 0, "Task End Reason": reason},
        "StageCompleted": {"Stage Info": {"Stage ID": 0, "Accumulables": []}},
    }
    lines = (json.dumps({"Event": f"SparkListener{name}", **fields}) + "\n" for name, fields in events.items())
    (tmp_path / "app-1").write_text("".join(lines))

    [stage] = read_event_log(str(tmp_path), "app-1").executions[0].stages

    assert stage.memory_failures == expected


@each_failure
def test_the_rest_api_counts_only_what_the_application_caused(monkeypatch, reason, message, expected):
    monkeypatch.setattr(_Api, "get", lambda *_, **__: [{"errorMessage": message}])

    assert _Api(None, "").count_memory_failures({"numFailedTasks": 1, "stageId": 0, "attemptId": 0}) == expected
