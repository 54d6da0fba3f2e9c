import math
import threading
import time

import pytest
import requests
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from pyhive.exc import OperationalError

from airflow_dejavu import TunedSparkSqlOperator, TunedSQLOperator
from airflow_dejavu.embedded.spark import MASTER
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.spark.eventlog import read_event_log
from airflow_dejavu.engines.spark.shell import SparkSql
from tests.support.airflow_site import wait_until
from tests.support.tasks import execute_operator, plan_only, promote_values

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("on_spark")]

ENGINE = load_engine("spark")
PARTITIONS = "spark.sql.shuffle.partitions"
QUERY = "SELECT n_regionkey, count(*) FROM nation WHERE n_name LIKE 'A%' GROUP BY 1"


def create_thrift_task(operator=TunedSQLOperator, **options):
    return operator(task_id="task", conn_id="spark_thrift", **options)


def make_it_a_hit(store, **options):
    execute_operator(create_thrift_task(**options))
    promote_values(store, ENGINE, store.runs.find()[0], {PARTITIONS: 3})


@pytest.mark.parametrize(
    "options",
    [
        {"sql": QUERY},
        {"sql": [QUERY]},
        {"sql": ["SELECT 1", QUERY, f"SET {PARTITIONS}"]},
        {"sql": f"SELECT 1; -- two;\n{QUERY}", "split_statements": True},
        {"sql": f"{QUERY}; SELECT 1", "split_statements": True, "return_last": False},
        {"sql": "SELECT max(n_name) FROM nation WHERE n_name < %(name)s", "parameters": {"name": "IRAN"}},
        {"sql": QUERY, "handler": lambda cursor: (cursor.description[0][0], cursor.fetchone())},
        {"sql": QUERY, "do_xcom_push": False},
    ],
)
def test_a_hit_returns_what_the_stock_operator_returns(store, options):
    make_it_a_hit(store, **options)
    tuned = create_thrift_task(**options)

    assert execute_operator(tuned) == execute_operator(create_thrift_task(SQLExecuteQueryOperator, **options))
    [line] = tuned.logged.get_own_lines()
    assert line.startswith("dejavu hit")
    assert f"{PARTITIONS}=3 (test)" in line
    assert list(store.runs.find()[-1].receipt["settings"].values()) == [{PARTITIONS: "3"}]


def test_the_setting_is_in_force_during_its_statement(store, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DEJAVU__TRUSTED_FUNCTIONS", "java_method")
    sql = "SELECT count(DISTINCT p) FROM (SELECT java_method('org.apache.spark.TaskContext', 'getPartitionId') p FROM (SELECT * FROM orders DISTRIBUTE BY o_orderkey))"  # noqa: E501
    options = {"sql": ["SET spark.sql.adaptive.enabled=false", sql]}
    make_it_a_hit(store, **options)

    assert execute_operator(create_thrift_task(**options))[-1] == [(3,)]


def test_bad_sql_fails_as_in_the_stock_operator_and_revokes_nothing(store):
    sql = "SELECT n_regionkey, max(1 / (n_nationkey - {})) FROM nation GROUP BY 1"
    make_it_a_hit(store, sql=sql.format(99))

    for operator in (SQLExecuteQueryOperator, TunedSQLOperator):
        with pytest.raises(OperationalError, match="DIVIDE_BY_ZERO"):
            execute_operator(create_thrift_task(operator, sql=sql.format(1)))

    assert [(run.lookup, run.succeeded) for run in store.runs.find()] == [("miss", True), ("hit", False)]
    assert {entry["state"] for entry in store.signatures.iterate_all()} == {"tuned"}


def test_killing_the_task_cancels_its_query(store, thrift):
    api = f"{thrift.ui_url}/api/v1/applications"
    jobs = f"{api}/{requests.get(api).json()[0]['id']}/jobs?status=running"
    operator = create_thrift_task(
        sql="SELECT max(sha2(repeat(c, 50000), 512)) FROM (SELECT /*+ REPARTITION(2) */ l_comment c FROM lineitem)"
    )

    def kill_task():
        wait_until(lambda: requests.get(jobs).json(), 30)
        time.sleep(0.2)
        operator.on_kill()

    threading.Thread(target=kill_task).start()
    with pytest.raises(OperationalError):
        execute_operator(operator)

    wait_until(lambda: not requests.get(jobs).json(), 30)
    assert [run.succeeded for run in store.runs.find()] == [False]


def test_a_setup_that_runs_out_of_memory_is_revoked_and_the_rows_are_written_once(store, spark, session):
    sql = """INSERT OVERWRITE TABLE discount_by_status
             SELECT 'hungry', octet_length(repeat(left(n_name, 1), {})) FROM nation WHERE n_nationkey = 0"""

    def create_task(repeats):
        options = {"master": MASTER, "conf": "spark.task.maxFailures=1", "dejavu_planning_conn_id": "spark_thrift"}
        return TunedSparkSqlOperator(task_id="task", sql=sql.format(repeats), verbose=False, **options)

    planned = create_task(1)
    with plan_only():
        execute_operator(planned)
    promote_values(store, ENGINE, store.runs.find()[0], {"spark.executor.memory": 300})
    hungry = create_task(360_000_000)

    execute_operator(hungry)

    _, starved, rerun = store.runs.find()
    assert (starved.settings["launch"], starved.succeeded) == ({"spark.executor.memory": "512m"}, False)
    assert (rerun.settings, rerun.succeeded) == ({}, True)
    assert {entry["state"] for entry in store.signatures.iterate_all()} == {"revoked"}
    session.execute("REFRESH TABLE discount_by_status")
    assert session.execute("SELECT count(*) FROM discount_by_status WHERE flag = 'hungry'") == [(1,)]


def test_merged_executors_are_granted_unless_the_task_chose_its_own(spark, tmp_path):
    conf = tmp_path / "spark-defaults.conf"
    conf.write_text((spark.directory / "spark/conf/spark-defaults.conf").read_text() + "spark.executor.cores 1\n")
    thin = SparkSql([], str(tmp_path / "logs"), spark.env | {"SPARK_CONF_DIR": str(tmp_path)})
    engine, cluster = thin.identify()
    settings = engine.render_settings({"spark.executor.memory": 600}, cluster)

    with thin.open_session(math.inf, settings) as session:
        session.run(0, "SELECT count(*) FROM lineitem", {})

    application = read_event_log(session.receipt["event_logs"], session.receipt["app_id"])
    assert [executor.cores for name, executor in application.executors.items() if name != "driver"] == [2]
    assert application.properties["spark.executor.memory"] == "960m"
    own = SparkSql(["--executor-cores", "1"], "", thin.launch.env).identify()[1]
    assert engine.render_settings({"spark.executor.memory": 600}, own) == {"spark.executor.memory": "640m"}
