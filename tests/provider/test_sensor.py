import sqlite3
import time
from types import SimpleNamespace

import pendulum
import pytest
from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowSensorTimeout, AirflowSkipException, TaskDeferred

from airflow_dejavu import RunMetricsSensor, TunedSQLOperator, profiling_dag
from airflow_dejavu.errors import MetricsUnavailableError
from airflow_dejavu.model import RunMetrics
from airflow_dejavu.store import Run
from tests.support.offline import SPARK, OfflineSpark
from tests.support.tasks import execute_operator

pytestmark = pytest.mark.usefixtures("airflow_home")


@pytest.fixture
def finished(store, monkeypatch):
    """Adds runs, whose metrics turn up at the second attempt to read them."""
    _, cluster = OfflineSpark().identify()
    store.cache.register_cluster(cluster)
    asked = set()

    def measure(engine, receipt, sources):
        if receipt["id"] not in asked:
            asked.add(receipt["id"])
            raise MetricsUnavailableError("not yet")
        return RunMetrics(12.5, {})

    def add_run(task_id, dag_run_id="today", ended_at=None):
        name = f"{task_id} {dag_run_id}"
        where = {"dag_id": "dag", "task_id": task_id, "dag_run_id": dag_run_id, "map_index": -1, "try_number": 1}
        what = {"cluster": cluster.key, "template": "t", "statements": [], "lookup": "miss", "settings": {}}
        how = {"signatures": [], "receipt": {"id": name}, "succeeded": True, "seconds": 1}
        store.runs.add(Run(name, **where, **what, **how, ended_at=ended_at or time.time()))

    monkeypatch.setattr(type(SPARK), "measure_run", measure)
    return add_run


def create_downstream_sensor(**options):
    with DAG("dag"):
        return EmptyOperator(task_id="a") >> RunMetricsSensor(task_id="sensor", poke_interval=0.01, **options)


def get_collected_ids(store):
    return [run.id for run in store.runs.find(metrics="collected")]


@pytest.mark.parametrize(("options", "expected"), [({}, ["a today", "b today"]), ({"task_ids": "b"}, ["b today"])])
def test_poking_after_a_task_waits_for_its_own_dag_run(store, finished, options, expected):
    for run in (("a", "today"), ("b", "today"), ("a", "yesterday")):
        finished(*run)

    execute_operator(create_downstream_sensor(**options))

    assert get_collected_ids(store) == expected


def test_at_the_head_of_a_dag_it_waits_for_every_run_that_ended_before(store, finished):
    finished("a", "yesterday")
    finished("b", ended_at=time.time() + 60)

    execute_operator(
        RunMetricsSensor(task_id="sensor", poke_interval=0.01), dag_run=SimpleNamespace(start_date=pendulum.now())
    )

    assert get_collected_ids(store) == ["a yesterday"]


def test_rescheduling(store, finished):
    finished("a")
    sensor = create_downstream_sensor(mode="reschedule")
    instance = SimpleNamespace(get_first_reschedule_date=lambda context: None)

    with pytest.raises(AirflowRescheduleException):
        execute_operator(sensor, ti=instance)
    execute_operator(sensor, ti=instance)

    assert get_collected_ids(store) == ["a today"]


def test_deferring(store, finished):
    finished("a")
    sensor = create_downstream_sensor(deferrable=True)

    with pytest.raises(TaskDeferred) as deferred:
        execute_operator(sensor)
    sensor.resume_execution(deferred.value.method_name, deferred.value.kwargs | {"event": "now"}, {"run_id": "today"})

    assert get_collected_ids(store) == ["a today"]


@pytest.mark.parametrize(("soft_fail", "error"), [(False, AirflowSensorTimeout), (True, AirflowSkipException)])
def test_a_deferring_sensor_times_out_like_any_other(finished, soft_fail, error):
    finished("a")

    with pytest.raises(error):
        execute_operator(create_downstream_sensor(deferrable=True, timeout=0, soft_fail=soft_fail))


def test_a_broken_store_does_not_hold_up_the_tasks_after_it(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DEJAVU_DEFAULT", '{"conn_type": "sqlite", "host": "/dev/null/store.db"}')
    sensor = create_downstream_sensor()

    execute_operator(sensor)

    assert "cannot open the store" in sensor.logged.get_own_lines("warning")[0]


def test_the_nightly_dag_begins_with_the_sensor_outside_the_pool():
    dag = profiling_dag(schedule="30 5 * * *", tags=["platform"])

    [sensor], [trials] = dag.roots, dag.leaves
    assert (type(sensor), sensor.pool, trials.pool) == (RunMetricsSensor, "default_pool", "dejavu_shadow")
    assert (dag.catchup, dag.max_active_runs, dag.tags) == (False, 1, {"platform"})


def test_on_another_database_the_sql_operator_is_the_stock_one(store, monkeypatch):
    class Sqlite(DbApiHook):
        conn_name_attr, conn_type = "sqlite_conn_id", "sqlite"

        def get_conn(self):
            return sqlite3.connect(":memory:")

    monkeypatch.setattr(TunedSQLOperator, "get_hook", lambda *arguments, **options: Sqlite("sqlite"))

    assert execute_operator(TunedSQLOperator(task_id="task", conn_id="sqlite", sql="SELECT ?", parameters=(7,))) == [
        (7,)
    ]
    assert store.runs.find() == []
