"""A tuned task gives the stock task's rows on real Spark, whichever statement fails."""

import threading

import pytest
import requests

from airflow_dejavu.engines.spark.recovery import kill_job
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler
from tests.support.airflow_site import wait_until
from tests.support.channels import (
    SMALL_THRIFT_SERVER,
    SparkSqlChannel,
    ThriftChannel,
    build_faults_jar,
    create_database_name,
)
from tests.support.offline import SPARK
from tests.support.resume import Query, find_harms, generate_script, get_query_indexes, tune_script, use_home
from tests.support.stalls import TRUSTED, find_harm_of_driver_exit, find_harm_of_hang, find_harm_of_stall
from tests.support.tasks import execute_operator, promote_values

pytestmark = pytest.mark.spark

DERBY = "jdbc:derby:memory:external;create=true"
JDBC_CATALOG = {
    "spark.sql.catalog.other": "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog",
    "spark.sql.catalog.other.url": DERBY,
}
REPORT = Query("INSERT OVERWRITE TABLE report", "t")
SWAP_BY_RENAME = [
    "CREATE TABLE IF NOT EXISTS t (n int)",
    "DROP TABLE IF EXISTS t_new",
    "CREATE TABLE t_new AS SELECT n FROM t UNION ALL SELECT n FROM delta",
    "DROP TABLE IF EXISTS t_old",
    "ALTER TABLE t RENAME TO t_old",
    "ALTER TABLE t_new RENAME TO t",
    REPORT,
]
# Each one's last statement fails. Executing any of them again from its top would change t or fail.
HARM_CASES = {
    "swap-by-rename": SWAP_BY_RENAME,
    "rebuild-from-old": [
        "DROP TABLE IF EXISTS t_old",
        "ALTER TABLE t RENAME TO t_old",
        "CREATE TABLE t (n int)",
        Query("INSERT OVERWRITE TABLE t", "(SELECT n FROM t_old UNION ALL SELECT n FROM delta)"),
    ],
    "through-a-staging-table": ["INSERT OVERWRITE report SELECT n + 1 FROM t", Query("INSERT OVERWRITE t", "report")],
    "add-partition": ["ALTER TABLE p ADD PARTITION (d = '2027-01-01')", REPORT],
    "watermark-by-path": [
        "INSERT OVERWRITE TABLE t_old SELECT s.n FROM delta s JOIN t ON s.n > t.n",
        "INSERT OVERWRITE DIRECTORY '{warehouse}/{database}.db/t' USING parquet SELECT max(n) AS n FROM delta",
        "REFRESH TABLE t",
        Query("INSERT OVERWRITE TABLE report", "t_old"),
    ],
    "own-path": [
        "SET spark.sql.sources.partitionOverwriteMode=dynamic",
        "INSERT INTO p PARTITION (d = 'x') VALUES (0)",
        "INSERT OVERWRITE TABLE p PARTITION (d) SELECT n + 1, d FROM parquet.`{warehouse}/{database}.db/p`",
        REPORT,
    ],
}
HARM_TABLES = {"t": [1], "t_old": [], "delta": [9], "report": [], "p": None}


@pytest.fixture(scope="module")
def small_thrift(spark):
    with spark.start_thrift_server(SMALL_THRIFT_SERVER | JDBC_CATALOG) as thrift:
        yield thrift


@pytest.fixture(scope="module")
def on_thrift(small_thrift):
    return ThriftChannel(small_thrift)


@pytest.fixture(scope="module")
def on_spark_sql(spark, small_thrift):
    return SparkSqlChannel(spark, small_thrift)


@pytest.fixture
def database(on_thrift):
    on_thrift.create_databases([name := create_database_name()], HARM_TABLES)
    return name


@pytest.fixture
def run_on_thrift(on_thrift, database, tmp_path):
    """Runs a tuned task on one store, and returns its look-up's message."""

    def run_task(*statements):
        execute_operator(task := on_thrift.create_task([f"USE {database}", *statements]))
        host = AirflowHost()
        wait_until(
            lambda: not collect_metrics(host.store(), host.load_settings(), host.store().runs.find(metrics="pending")),
            60,
        )
        return task.logged.get_own_lines()[0]

    with use_home(on_thrift, tmp_path, scratch_database="dejavu_scratch", **TRUSTED):
        yield run_task


def execute_sql(channel, *statements):
    with channel.open_session() as session:
        return [session.execute(statement) for statement in statements][-1]


def profile_misses():
    host = AirflowHost()
    return [
        (outcome.verdict, outcome.reason)
        for outcome in TrialScheduler(host.store(), host.load_settings(), host.connect).profile_misses()
    ]


def promote_small_setup(store, channel):
    promote_values(store, SPARK, store.runs.find()[-1], channel.small_setup)


@pytest.mark.parametrize("seed", range(3))
def test_each_statement_of_a_generated_script_can_fail(on_thrift, seed):
    steps = [*generate_script(seed, "spark"), Query("", "b")]
    indexes = get_query_indexes(steps)

    assert find_harms(on_thrift, steps, indexes) == [None] * len(indexes)


@pytest.mark.parametrize("case", HARM_CASES)
def test_finished_statements_are_not_executed_again(on_thrift, spark, case):
    warehouse = str(spark.directory / "warehouse")
    steps = [step if isinstance(step, Query) else step.replace("{warehouse}", warehouse) for step in HARM_CASES[case]]

    assert find_harms(on_thrift, steps, [len(steps) - 1], HARM_TABLES) == [None]


def test_spark_sql_resumes_in_a_new_application_with_its_session_rebuilt(on_spark_sql):
    view = "CREATE TEMPORARY VIEW v AS SELECT n + ${step} AS n FROM delta"
    steps = ["SET hivevar:step=7", view, *SWAP_BY_RENAME[:-1], Query("CREATE TABLE made AS", "v"), "DROP VIEW v"]

    assert find_harms(on_spark_sql, steps, [len(steps) - 2], HARM_TABLES) == [None]


def test_an_append_that_stalls_in_garbage_collection_is_stopped_and_resumed(on_spark_sql, spark):
    assert find_harm_of_stall(on_spark_sql, build_faults_jar(spark)) is None


def test_an_overwrite_whose_driver_ends_within_its_commit_is_resumed(on_spark_sql, spark):
    assert find_harm_of_driver_exit(on_spark_sql, build_faults_jar(spark), "during") is None


def test_a_kill_in_the_web_ui_is_final(on_thrift, small_thrift, database):
    sleep = "java_method('java.lang.Thread', 'sleep', n * 60000L)"
    steps = [f"INSERT INTO report SELECT count(*) FROM (SELECT {sleep} AS slept FROM t) GROUP BY slept"]
    applications = f"{small_thrift.ui_url}/api/v1/applications"
    jobs = f"{applications}/{requests.get(applications).json()[0]['id']}/jobs?status=running"

    def kill_first_job():
        wait_until(lambda: requests.get(jobs).json(), 60)
        kill_job(small_thrift.ui_url, requests.get(jobs).json()[0]["jobId"])

    with tune_script(on_thrift, steps, HARM_TABLES, **TRUSTED) as script:
        threading.Thread(target=kill_first_job).start()
        outcome = script.run_statements(script.render_statements(database), **TRUSTED)

    assert ("cancelled" in str(outcome.error), outcome.warnings) == (True, [])
    assert [bool(run.settings) for run in outcome.runs] == [True]
    assert on_thrift.read_databases([database])[0]["report"] == []


def test_an_append_that_stalls_on_a_thrift_server_is_stopped_and_resumed(on_thrift, spark):
    assert find_harm_of_hang(on_thrift, build_faults_jar(spark)) is None


def test_a_run_far_longer_than_usual_is_not_stopped_while_its_tasks_complete(on_thrift, database):
    """Harm case large-mapped-instance. Its timeout is 3 s, and it takes 8 s."""
    sleep = "java_method('java.lang.Thread', 'sleep', 400L + 0 * id)"
    steps = [f"INSERT INTO report SELECT count(*) FROM (SELECT {sleep} AS s FROM range(0, 40, 1, 40)) GROUP BY s"]
    with tune_script(on_thrift, steps, HARM_TABLES, **TRUSTED) as script:
        outcome = script.run_statements(script.render_statements(database), stall_grace_seconds=3, **TRUSTED)

    assert [(bool(run.settings), run.succeeded, run.seconds > 6) for run in outcome.runs] == [(True, True, True)]


@pytest.mark.parametrize("target", ["external", "other.app.totals"])
def test_a_target_that_commits_by_partition_gets_no_setting_that_could_fail_it(
    on_thrift, run_on_thrift, database, store, target
):
    """Harm case target-that-commits-by-partition."""
    create = (
        f"CREATE TABLE {database}.external USING jdbc OPTIONS (url '{DERBY}', dbtable 'rows_of_spark') AS SELECT 0 AS n"
    )
    execute_sql(on_thrift, create if target == "external" else f"CREATE TABLE {target} AS SELECT 0 AS n")
    run_on_thrift(f"INSERT INTO report {on_thrift.build_query('t', False)}")
    promote_small_setup(store, on_thrift)

    decisions = [run_on_thrift(f"INSERT INTO {target} {on_thrift.build_query('t', heavy)}") for heavy in (False, True)]

    assert all(decision.endswith("running untuned") for decision in decisions), decisions
    assert sorted(execute_sql(on_thrift, f"USE {database}", f"SELECT * FROM {target}")) == [(0,), (1,), (1,)]


@pytest.mark.parametrize("source", ["t", "a_view"])
def test_an_approximate_aggregate_borrows_nothing(on_thrift, run_on_thrift, database, store, source):
    """Harm case approximate-aggregate, in the script and behind a view."""
    query = "SELECT percentile_approx(n, 0.95) AS n FROM t GROUP BY n % 2"
    execute_sql(on_thrift, f"USE {database}", f"CREATE VIEW a_view AS {query}")
    sql = f"INSERT OVERWRITE TABLE report {query if source == 't' else 'SELECT n FROM a_view'}"
    run_on_thrift(sql)
    promote_small_setup(store, on_thrift)

    assert "can depend on arrival order, so it needs its own trial; running untuned" in run_on_thrift(sql)


def test_a_function_behind_a_view_gets_no_setting_that_could_fail_it(on_thrift, run_on_thrift, database):
    function = f"CREATE FUNCTION {database}.f AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFAbs'"
    execute_sql(on_thrift, f"USE {database}", function, "CREATE VIEW a_view AS SELECT f(n) AS n FROM t")

    assert "GenericUDFAbs, which is not in" in run_on_thrift("SELECT n, count(*) FROM a_view GROUP BY n")


def test_a_trial_on_no_rows_promotes_nothing(on_thrift, run_on_thrift, database, store):
    """Harm case trial-on-no-rows."""
    run_on_thrift("INSERT OVERWRITE TABLE report SELECT n FROM delta WHERE n > (SELECT max(n) FROM t) GROUP BY n")
    execute_sql(on_thrift, f"INSERT INTO {database}.t VALUES (9)")

    [(verdict, reason)] = profile_misses()

    assert (verdict, "wrote no rows" in reason) == ("refused", True)
    assert {entry["state"] for entry in store.signatures.iterate_all()} == {"seen"}


def test_different_output_is_remembered(on_thrift, run_on_thrift, store):
    """Harm case different-output-is-forgotten. A trusted function hides that its rows depend on partitions."""
    partition = "cast(java_method('org.apache.spark.TaskContext', 'getPartitionId') AS int)"
    sql = f"INSERT OVERWRITE TABLE report SELECT {partition} FROM (SELECT id FROM t, range(50) DISTRIBUTE BY id)"
    run_on_thrift(sql)
    [(verdict, reason)] = profile_misses()
    assert (verdict, "its output differs" in reason) == ("nothing helps", True)

    promote_small_setup(store, on_thrift)
    store.cache.leave_untuned(store.runs.find()[0].cluster, store.runs.find()[0].template, 0, "")  # 30 days later

    assert "a trial of it gave other rows, so it needs its own trial; running untuned" in run_on_thrift(sql)
