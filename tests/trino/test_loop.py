"""The whole loop, through the operator and Airflow's connection."""

import json

import pytest

from airflow_dejavu import TunedSQLOperator
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.reporting.set_lines import set_lines
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler
from tests.support.tasks import execute_operator, promote_values

pytestmark = pytest.mark.trino

DISTRIBUTION, REORDERING = "join_distribution_type", "join_reordering_strategy"

# Each join moves all of lineitem once more, unless it is broadcast. Presto takes tables without statistics for empty.
NIGHTLY = [
    "SET SESSION hive.collect_column_statistics_on_write = false",
    "SET SESSION hive.statistics_enabled = false",
    "DELETE FROM reports.remarks",
    """INSERT INTO reports.remarks
    SELECT r.r_name, count(*), max(l_comment), max(l_shipinstruct), max(l_shipmode)
    FROM lineitem
    JOIN nation a ON l_suppkey % 25 = a.n_nationkey JOIN nation b ON l_partkey % 25 = b.n_nationkey
    JOIN nation c ON l_orderkey % 25 = c.n_nationkey JOIN nation d ON l_linenumber = d.n_nationkey
    JOIN region q ON a.n_regionkey = q.r_regionkey JOIN region s ON b.n_regionkey = s.r_regionkey
    JOIN region t ON c.n_regionkey = t.r_regionkey JOIN region r ON d.n_regionkey = r.r_regionkey
    WHERE l_comment <> 'not for the store' GROUP BY 1""",
]


@pytest.fixture(scope="module", autouse=True)
def reports(sql):
    sql(
        "CREATE SCHEMA reports",
        "CREATE TABLE reports.remarks (region varchar, n bigint, a varchar, b varchar, c varchar)",
        "CREATE TABLE reports.lines (n bigint, a varchar)",
        "CREATE TABLE reports.flags AS SELECT * FROM (VALUES BIGINT '1', 2) t(k)",
        "ANALYZE reports.flags",
    )


@pytest.fixture
def night(store, connect, airflow_home):
    """Runs a task, collects its metrics, and gives what it logged of its look-up."""

    def run_task(sql, **options):
        task = TunedSQLOperator(task_id="task", conn_id="warehouse", sql=sql, **options)
        execute_operator(task)
        assert collect_metrics(store, Settings(airflow_home), store.runs.find(metrics="pending")) == []
        return " ".join(task.logged.get_own_lines() + task.logged.get_own_lines("warning"))

    return run_task


def test_a_miss_is_measured_tried_and_promoted_and_then_hits(real_trino, store, night, sql, queries, airflow_home):
    def snapshot_production():
        directory = real_trino.directory / "warehouse" / "reports"
        return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}

    assert night(NIGHTLY).startswith("dejavu miss")
    rows, files = sql("SELECT * FROM reports.remarks ORDER BY 1"), snapshot_production()

    settings = Settings(airflow_home, scratch_database="dejavu_scratch")
    [outcome] = TrialScheduler(store, settings, AirflowHost().connect).profile_misses()

    assert outcome.verdict == "promoted", outcome
    assert snapshot_production() == files
    assert sql("SHOW TABLES FROM dejavu_scratch") == []

    for _ in range(2):  # what the first tuned run measures must not undo its setup
        assert f"{DISTRIBUTION}=BROADCAST (no table has statistics" in night(NIGHTLY)
    assert sql("SELECT * FROM reports.remarks ORDER BY 1") == rows != []
    assert queries("INTO reports.remarks")[-1]["session"]["systemProperties"][DISTRIBUTION] == "BROADCAST"
    untuned, *tuned = store.runs.find()
    assert [run.records for run in tuned] == [untuned.records] * 2
    assert all(run.saved_gb_s == untuned.cost_gb_s - run.cost_gb_s for run in tuned)
    assert "not for the store" not in json.dumps(untuned.receipt)
    assert f"SET SESSION {DISTRIBUTION} = 'BROADCAST';" in set_lines(store)

    # Another query of the same signatures is broadcast without a trial, but not before it has been measured.
    other = [statement.replace("max(", "min(") for statement in NIGHTLY]
    assert "running untuned" in night(other)
    assert f"{DISTRIBUTION}=BROADCAST" in night(other)


def test_a_setup_that_exhausts_memory_is_revoked_and_the_rows_are_written_once(engine, store, night, sql):
    script = [
        "SET SESSION query_max_memory_per_node = '40MB'",
        """INSERT INTO reports.lines SELECT count(*), max(text) FROM reports.flags
        JOIN (SELECT l_orderkey, rpad(l_comment, 1500, 'x') AS text FROM reports.analysed) ON k = l_orderkey % 9999""",
    ]
    sql("CREATE TABLE reports.analysed AS SELECT l_orderkey, l_comment FROM lineitem", "ANALYZE reports.analysed")
    night(script)
    promote_values(store, engine, store.runs.find()[0], {})

    logged = night(script, dejavu_pin={DISTRIBUTION: 0, REORDERING: 1})

    assert "statement 2 of the tuned run ran out of memory; resuming untuned" in logged
    first, second = sql("SELECT * FROM reports.lines")
    assert first == second
    assert [(run.lookup, run.succeeded) for run in store.runs.find()[1:]] == [("hit", False), ("rerun", True)]
    assert night(script).startswith("dejavu miss: its last setup was revoked")
