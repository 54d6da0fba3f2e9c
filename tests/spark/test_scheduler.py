"""The whole loop under a real scheduler, where tasks cannot reach Airflow's database. It runs the example DAGs."""

import json
import shutil
from pathlib import Path

import pytest
import requests

from airflow_dejavu.embedded.spark import MASTER
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.spark.eventlog import read_event_log
from airflow_dejavu.store import Store
from tests.support.airflow_site import start_airflow
from tests.support.manual import extract_commands
from tests.support.stored import list_trials

pytestmark = [pytest.mark.spark, pytest.mark.scheduler]

MANUAL = {command[0]: command for command in extract_commands("docs/getting-started.md")}
NEWCOMERS = """
from airflow.sdk import DAG
from airflow_dejavu import RunMetricsSensor, TunedSparkSqlOperator

with DAG("planned"):
    TunedSparkSqlOperator(
        task_id="tax",
        sql="INSERT OVERWRITE tax_by_mode SELECT l_shipmode, sum(l_tax) FROM lineitem WHERE l_quantity > 5 GROUP BY 1",
        dejavu_planning_conn_id="spark_thrift",
    )

with DAG("unplanned"):
    TunedSparkSqlOperator(
        task_id="discount",
        sql=\"\"\"INSERT OVERWRITE discount_by_status
               SELECT l_linestatus, max(l_discount) FROM lineitem WHERE l_partkey < {{ ds_nodash }} GROUP BY 1\"\"\",
    ) >> RunMetricsSensor(task_id="measure", poke_interval=1)
"""


@pytest.fixture(scope="module")
def wasteful_thrift(spark):
    """With so many partitions that fewer are surely cheaper, and with no event log."""
    settings = {
        "spark.sql.shuffle.partitions": "300",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.ui.enabled": "true",
    }
    with spark.start_thrift_server(settings) as thrift:
        yield thrift


@pytest.fixture(scope="module")
def site(spark, wasteful_thrift, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(Path(__file__).parents[2] / "dags", home / "dags")
    (home / "dags" / "newcomers.py").write_text(NEWCOMERS)
    connections = {
        "AIRFLOW_CONN_SPARK_SQL_DEFAULT": json.dumps({"conn_type": "spark_sql", "host": MASTER}),
        "AIRFLOW_CONN_SPARK_THRIFT": f"hiveserver2://127.0.0.1:{wasteful_thrift.port}/default",
    }
    with start_airflow(home, spark.env | connections) as site:
        site.run_dejavu(*MANUAL["init"])
        yield site


@pytest.fixture(scope="module")
def site_store(site):
    return Store.from_directory(site.home / "dejavu")


@pytest.fixture(scope="module")
def first_night(site):
    site.run("example_spark_sql", "2026-06-01")
    site.run("example_thrift_server", "2026-06-01")
    return site.run("dejavu_profiling", "2026-06-01")


def test_a_new_task_misses_and_is_measured_and_promoted_by_the_nightly_dag(site, site_store, first_night):
    assert site.get_decision_line("example_spark_sql", "2026-06-01", "revenue_by_flag").startswith("dejavu miss")
    assert first_night["profile_misses"]["pool"] == "dejavu_shadow"
    assert site.get_xcom("dejavu_profiling", "2026-06-01", "profile_misses") == {"promoted": 2}, (
        site_store.queue.list_requests()
    )
    assert all(run.cost_gb_s > 0 for run in site_store.runs.find(dag_run_id="2026-06-01"))
    assert site_store.queue.list_requests() == []
    assert site_store.trials.list_leftovers() == []
    assert list((site.home / "dejavu" / "event-logs").glob("*/*")) == []
    assert "tuned" in {entry["state"] for entry in site.run_dejavu(*MANUAL["cache"])}


def test_the_next_night_is_a_hit_whose_settings_are_in_sparks_event_log(site, site_store, first_night):
    site.run("example_spark_sql", "2026-06-02")

    line = site.get_decision_line("example_spark_sql", "2026-06-02", "revenue_by_flag")
    first, second = site_store.runs.find(dag_id="example_spark_sql")
    logged = read_event_log(second.receipt["event_logs"], second.receipt["app_id"]).properties
    assert line.startswith("dejavu hit")
    assert set(second.settings["launch"]) == {
        "spark.executor.memory",
        "spark.driver.memory",
        "spark.sql.shuffle.partitions",
    }
    for key, value in second.settings["launch"].items():
        assert logged[key] == value
        assert f"{key}={value} (" in line
    assert load_engine("spark").measure_run(second.receipt, {}).cost_gb_s < first.cost_gb_s


def test_a_thrift_server_task_hits_with_the_same_xcom(site, site_store, wasteful_thrift, first_night):
    site.run("example_thrift_server", "2026-06-02")

    assert "set spark.sql.shuffle.partitions=2 " in site.get_decision_line(
        "example_thrift_server", "2026-06-02", "busiest_bucket"
    )
    untuned, tuned = (site.get_xcom("example_thrift_server", f"2026-06-0{day}", "busiest_bucket") for day in (1, 2))
    assert tuned == untuned
    assert "21" in str(tuned)

    def count_tasks(run):
        jobs = requests.get(f"{wasteful_thrift.ui_url}/api/v1/applications/{run.receipt['app_id']}/jobs").json()
        return sum(job["numCompletedTasks"] for job in jobs if job.get("jobGroup") == run.receipt["statements"]["0"])

    assert [count_tasks(run) for run in site_store.runs.find(dag_id="example_thrift_server")] == [304, 6]


def test_another_query_hits_on_its_first_run_with_a_planning_connection(site, site_store, first_night):
    site.run("planned", "2026-06-02")

    assert site.get_decision_line("planned", "2026-06-02", "tax").startswith(
        "dejavu hit: all 2 stages are cached; set spark."
    )
    assert len(list_trials(site_store)) == 2


def test_another_query_hits_on_its_second_run_without_one(site, site_store, first_night):
    site.run("unplanned", "2026-06-02")
    site.run("unplanned", "2026-06-03")

    assert site.get_decision_line("unplanned", "2026-06-02", "discount").startswith("dejavu miss")
    assert site.get_decision_line("unplanned", "2026-06-03", "discount").startswith(
        "dejavu hit: all 2 stages are cached; set"
    )
    assert [outcome["verdict"] for outcome in site.run_dejavu(*MANUAL["profile"])] == ["covered"]
    assert len(list_trials(site_store)) == 2


def test_the_manuals_checks_find_a_sound_set_up_and_a_saving(site, first_night):
    assert {finding["status"] for finding in site.run_dejavu(*MANUAL["doctor"])} == {"ok"}
    assert site.run_dejavu(*MANUAL["report"])["saved_gb_s"] > 0


def test_airflow_knows_the_provider_its_configuration_and_its_commands(site):
    assert "airflow-dejavu" in site.run_command("airflow", "providers", "list", "--output", "plain")
    documented = site.run_command("airflow", "config", "list", "--section", "dejavu", "--include-descriptions")
    assert "No trial runs until one is named" in documented
    assert json.loads(site.run_command("airflow", "dejavu", "cache", "list", "--json")) == site.run_dejavu(
        "cache", "list"
    )
