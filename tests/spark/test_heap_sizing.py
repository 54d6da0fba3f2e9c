"""Heaps are sized from real runs, and the same tasks then run in them."""

import json
import math
from dataclasses import replace

import pytest

from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import Hardware
from airflow_dejavu.engines.spark.eventlog import _read_log_lines
from airflow_dejavu.engines.spark.launch import build_conf_arguments
from airflow_dejavu.errors import EngineError
from airflow_dejavu.model import Endpoint, Request, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.execution.adhoc import run_in_session
from airflow_dejavu.tuning.request import TuningRequest
from benchmarks.advice import create_server, measure_runs, run_untuned
from tests.support.offline import EXECUTOR, SPARK

pytestmark = pytest.mark.spark

POLLING = {"spark.executor.metrics.pollingInterval": "100ms"}
COLLECTING = """SELECT k, size(collect_list(s))
FROM (SELECT id % 2 k, repeat(md5(cast(id AS string)), 150) s FROM range(0, 60000, 1, 2)) GROUP BY k"""
# Eight tasks, each of which sorts 40 MB.
SORTING = """SELECT sum(n + octet_length(pad)) FROM (
    SELECT pad, row_number() OVER (PARTITION BY k ORDER BY id) AS n FROM (
        SELECT /*+ REPARTITION(8, k) */ id, id % 800 AS k, concat(id, repeat('x', 10000)) AS pad FROM range(32000)))"""


def compute_executor_memory(store, run):
    """The model's choice for the hungriest stage, with no margin."""
    cluster, [task] = store.cache.get_cluster(run.cluster), store.open_reports().load_workload(0, 1)[0]
    choices = [
        SPARK.compute_stage_setup(stage, profile, cluster)[EXECUTOR]
        for _, stage, profile in task.iterate_measured_stages()
    ]
    return max(choices, key=lambda choice: choice.value)


def run_with_heap(server, sql, heap):
    """With one attempt per task, so that a retry cannot hide lack of memory."""
    with server.open_session(math.inf, {EXECUTOR: heap, "spark.task.maxFailures": "1"}) as session:
        return sorted(session.run(0, sql, {})), session.receipt


def count_concurrent_tasks(receipt):
    """The most that ran at once, by Spark's event log."""
    events = map(json.loads, _read_log_lines(receipt["event_logs"], receipt["app_id"]))
    tasks = [event["Task Info"] for event in events if event["Event"] == "SparkListenerTaskEnd"]
    return max(
        sum(other["Launch Time"] <= task["Launch Time"] < other["Finish Time"] for other in tasks) for task in tasks
    )


def test_memory_that_spark_does_not_count(spark, store, tmp_path):
    server = create_server(spark, {EXECUTOR: "1g", **POLLING})
    generous = spark.create_spark_sql(*build_conf_arguments({EXECUTOR: "8g"}))
    generous.launch = replace(generous.launch, env=server.launch.env)
    request = Request(COLLECTING, Endpoint("spark-sql", "embedded"), {EXECUTOR: "8g"})
    job = TuningRequest(Task("sizing", "collects"), request, store, generous, None, mode="observe")
    rows = run_in_session(Settings(tmp_path), job, math.inf, lambda line: None)
    measure_runs(store, store.runs.find())

    modelled_mb = compute_executor_memory(store, store.runs.find()[0]).value
    [finding] = build_advice(store, store.open_reports(), Hardware())["findings"]

    assert modelled_mb <= int(finding["settings"][EXECUTOR].removesuffix("m")) < 8192
    assert finding["tried"] is False
    assert run_with_heap(server, COLLECTING, f"{modelled_mb}m")[0] == sorted(rows) == [["0", "30000"], ["1", "30000"]]
    with pytest.raises(EngineError, match=r"OutOfMemoryError|code (3|52)\b"):
        run_with_heap(server, COLLECTING, "1g")


def test_fractional_task_cpus(spark, store):
    """Harm case fractional-task-cpus."""
    server = create_server(spark, {EXECUTOR: "640m", "spark.executor.cores": "2", "spark.task.cpus": "0.25"})
    run, rows = run_untuned(store, server, "sorts", SORTING)
    measure_runs(store, [run])

    choice = compute_executor_memory(store, run)
    [finding] = build_advice(store, store.open_reports(), Hardware())["findings"]
    advised_rows, receipt = run_with_heap(server, SORTING, finding["settings"][EXECUTOR])

    profiles = SPARK.measure_run(receipt, {}).statements[0].profiles.values()
    assert count_concurrent_tasks(receipt) == 8
    assert choice.reason.startswith("8 tasks at once")
    assert choice.value > 300 + 8 * 38 / 0.6
    assert (finding["kind"], advised_rows) == ("spills", rows)
    assert {(profile.slots, profile.spill_bytes) for profile in profiles} == {(8, 0)}
