"""Harm cases explain-begins-a-write and target-that-commits-by-partition, with a real PostgreSQL catalog."""

import pytest
import sqlalchemy as sa

from airflow_dejavu import TunedSQLOperator
from airflow_dejavu.model import Endpoint
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.doctor import check_shadow
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from tests.support.tasks import execute_operator, plan_only, promote_values

pytestmark = pytest.mark.trino

QUERY = "SELECT n_nationkey FROM hive.default.nation JOIN hive.default.region ON n_regionkey = r_regionkey"
FAILING_PIN = {"dejavu_pin": {"join_distribution_type": 0}}


@pytest.fixture
def get_table_names(trino_database, sql):
    sql("DROP TABLE IF EXISTS postgres.public.orders", "CREATE TABLE postgres.public.orders (k bigint)")
    return lambda: sa.inspect(sa.create_engine(trino_database, poolclass=sa.NullPool)).get_table_names()


@pytest.fixture(params=["hive", "postgres"])
def target(request, connect):
    """The same table, from a connection that starts in either catalog."""
    connect(catalog=request.param, schema="default" if request.param == "hive" else "public")
    return "postgres.public.orders" if request.param == "hive" else "orders"


def test_planning_creates_nothing(get_table_names, target, store):
    statements = [
        f"INSERT INTO {target} {QUERY}",
        f"INSERT INTO {target} (k) WITH q AS ({QUERY}) SELECT * FROM q",
        f"CREATE TABLE {target}_copy AS {QUERY}",
        f"UPDATE {target} SET k = 1 WHERE k IN ({QUERY})",
    ]

    with plan_only():
        execute_operator(TunedSQLOperator(task_id="task", conn_id="warehouse", sql=statements, dejavu_mode="observe"))

    assert (len(store.runs.find()), get_table_names()) == (1, ["orders"])


def test_the_doctor_creates_nothing(get_table_names, connect, tmp_path):
    connect(catalog="postgres", schema="public")

    [finding] = check_shadow(AirflowHost(), Settings(tmp_path), Endpoint("trino", "warehouse"), ["public.orders"])

    assert ("the engine would allow it" in finding.detail, get_table_names()) == (True, ["orders"])


def test_a_jdbc_target_gets_no_setting_that_could_fail_it(get_table_names, target, engine, store, sql, tmp_path):
    def run_task():
        execute_operator(
            TunedSQLOperator(task_id="task", conn_id="warehouse", sql=f"INSERT INTO {target} {QUERY}", **FAILING_PIN)
        )
        collect_metrics(store, Settings(tmp_path), store.runs.find(metrics="pending"))

    run_task()
    promote_values(store, engine, store.runs.find()[0], {})
    run_task()

    assert [(run.settings, run.succeeded) for run in store.runs.find()] == [({}, True)] * 2
    assert (sql("SELECT count(*) FROM postgres.public.orders"), get_table_names()) == ([[50]], ["orders"])
