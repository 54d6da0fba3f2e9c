"""TunedSparkSqlOperator beside the stock operator, with a program in place of spark-sql that notes its arguments."""

import json
import os
import threading
from pathlib import Path

import pytest
from airflow.providers.apache.spark.operators.spark_sql import SparkSqlOperator
from airflow.providers.common.compat.sdk import AirflowException
from airflow.sdk import DAG

from airflow_dejavu import TunedSparkSqlOperator
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.provider.host import AirflowHost
from tests.support.airflow_site import wait_until
from tests.support.offline import OVERWRITE
from tests.support.tasks import execute_operator

POLLING = "spark.executor.metrics.pollingInterval=100ms"


def run_both(**options):
    tuned = TunedSparkSqlOperator(task_id="task", **{"sql": OVERWRITE} | options)
    assert (
        execute_operator(SparkSqlOperator(task_id="task", **{"sql": OVERWRITE} | options))
        is execute_operator(tuned)
        is None
    )
    return tuned


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"conf": "spark.a=1,spark.b=x=y"},
        {"conf": {"spark.list": "a,b"}, "executor_memory": "3g", "num_executors": 4, "yarn_queue": "etl"},
        {"master": "spark://host:7077", "name": "nightly report", "verbose": False, "keytab": "/k", "principal": "p"},
    ],
)
def test_a_miss_adds_only_event_logging_to_the_stock_command(calls, store, airflow_home, options):
    run_both(**options)

    stock, tuned = calls()
    assert tuned[: len(stock)] == stock
    added = tuned[len(stock) + 1 :: 2]
    assert added.pop(3).startswith(r"spark.redaction.regex=^(?:sun\.java\.command")
    assert added == [
        "spark.eventLog.enabled=true",
        f"spark.eventLog.dir=file://{airflow_home}/dejavu/event-logs/dejavu-{os.geteuid()}",
        "spark.eventLog.compression.codec=zstd",
        "spark.dejavu.ownEventLog=true",
        POLLING,
    ]
    assert store.runs.find()[0].receipt["app_id"] == "application_1_0001"


@pytest.mark.parametrize(
    "defaults",
    [
        "spark.eventLog.enabled true\nspark.eventLog.dir hdfs:///logs\n",
        "\ufeffspark.eventLog.enabled = TRUE \r\n# spark.eventLog.dir /old\r\n\tspark.eventLog.dir=hdfs\\:///logs\r\n",
    ],
)
def test_the_clusters_own_event_logs_stay_where_they_are(calls, store, airflow_home, defaults):
    (airflow_home / "spark/conf/spark-defaults.conf").write_bytes(defaults.encode())

    run_both()

    stock, tuned = calls()
    assert tuned == [*stock, "--conf", POLLING]
    assert store.runs.find()[0].receipt["event_logs"] == "hdfs:///logs"


def test_a_path_is_passed_as_a_path_and_its_script_is_queued(calls, store, tmp_path):
    (tmp_path / "report.sql").write_text(OVERWRITE)

    run_both(sql=f"{tmp_path}/report.sql ")

    assert calls()[1][:2] == ["-f", f"{tmp_path}/report.sql"]
    assert store.queue.list_requests()[0].request.sql == OVERWRITE


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AIRFLOW_CONN_DEJAVU_DEFAULT", '{"conn_type": "sqlite", "host": "/dev/null/store.db"}'),
        ("AIRFLOW_CONN_DEJAVU_DEFAULT", '{"conn_type": "no_such_database"}'),
        ("AIRFLOW__DEJAVU__EVENT_LOG_DIR", "/dev/null/logs"),
        ("AIRFLOW__DEJAVU__LOOKUP_TIMEOUT_SECONDS", "soon"),
    ],
)
def test_when_tuning_breaks_the_command_is_the_stock_one(calls, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)

    operator = run_both()

    stock, tuned = calls()
    assert tuned == stock
    assert len(operator.logged.get_own_lines("warning")) == 1


def test_a_folder_for_event_logs_that_only_we_can_reach_does_not_fail_the_task(calls, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DEJAVU__EVENT_LOG_DIR", "memory://logs")

    operator = run_both()

    stock, logged, unlogged = calls()
    assert logged != unlogged == stock
    assert "event_log_dir" in operator.logged.get_own_lines("warning")[0]


def test_a_missing_planning_connection_still_lets_the_task_be_learnt(calls, store):
    operator = TunedSparkSqlOperator(task_id="task", sql=OVERWRITE, dejavu_planning_conn_id="mistyped")

    execute_operator(operator)

    assert "no connection named 'mistyped'" in operator.logged.get_own_lines()[0]
    assert len(store.queue.list_requests()) == 1


def test_a_failure_is_the_stock_failure(calls, monkeypatch):
    monkeypatch.setenv("STATUS", "3")
    messages = []
    for operator in (SparkSqlOperator, TunedSparkSqlOperator):
        with pytest.raises(AirflowException) as raised:
            execute_operator(operator(task_id="task", sql=OVERWRITE))
        messages.append(str(raised.value))

    assert messages[0] == messages[1]
    assert len(calls()) == 2


def test_kill_ends_the_process(calls, monkeypatch):
    monkeypatch.setenv("SLEEP", "600")
    operator = TunedSparkSqlOperator(task_id="task", sql=OVERWRITE)
    operator.on_kill()
    threading.Thread(target=lambda: (wait_until(calls, 30), operator.on_kill())).start()

    with pytest.raises(AirflowException, match="exit code: -9"):
        execute_operator(operator)


def test_a_task_killed_during_its_look_up_starts_nothing(calls, monkeypatch):
    operator = TunedSparkSqlOperator(task_id="task", sql=OVERWRITE)
    monkeypatch.setattr(AirflowHost, "redact", lambda host, text: operator.on_kill() or text)

    with pytest.raises(AirflowException, match="killed before"):
        execute_operator(operator)

    assert calls() == []


def test_templates_default_args_and_mapping_work_as_in_the_stock_class(tmp_path):
    (tmp_path / "report.sql").write_text("SELECT '{{ ds }}'")
    with DAG("dag", template_searchpath=[str(tmp_path)], default_args={"executor_memory": "3g", "retries": 2}):
        operator = TunedSparkSqlOperator(task_id="task", sql="report.sql")
        mapped = TunedSparkSqlOperator.partial(task_id="mapped", conn_id="other").expand(sql=["SELECT 1"])

    operator.render_template_fields({"ds": "2027-01-01"})

    assert (operator.sql, operator._executor_memory, operator.retries) == ("SELECT '2027-01-01'", "3g", 2)
    assert mapped.unmap({"sql": "SELECT 1"})._conn_id == "other"


def test_the_store_is_any_database_behind_the_connection(calls, postgres, airflow_home, monkeypatch):
    url = postgres()
    monkeypatch.setenv("AIRFLOW_CONN_DEJAVU_DEFAULT", f"postgres://{url.username}@{url.host}:{url.port}/{url.database}")

    run_both()

    store = AirflowHost().store()
    assert (store.url, len(store.queue.list_requests())) == (url, 1)
    assert not Path(airflow_home, "dejavu", "dejavu.db").exists()


def test_no_trial_logs_in_as_production_because_a_connection_could_not_be_fetched(calls, store, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SPARK", json.dumps({"conn_type": "spark_sql", "host": "yarn"}))
    run_both(conn_id="spark")
    monkeypatch.delenv("AIRFLOW_CONN_SPARK")

    with pytest.raises(DejavuError, match="no connection named 'spark'"):
        AirflowHost().connect(store.queue.list_requests()[0].request.endpoint, shadow=True)
