"""Each finding is provoked by one real run and not by another."""

import math
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import Hardware, Machine
from airflow_dejavu.advice.prices import read_prices
from airflow_dejavu.store import Store
from benchmarks.advice import THIN, create_server, measure_runs, run_untuned
from tests.web.recorded import copy_of

pytestmark = pytest.mark.spark

PARTITIONS = "spark.sql.shuffle.partitions"
UNMERGED = "SET spark.sql.adaptive.coalescePartitions.enabled=false"
GROUPED = "SELECT id % 1000, count(*) FROM advice.facts GROUP BY 1"
LOOKED_UP = "SELECT max(name) FROM advice.facts f LEFT JOIN advice.{} d ON f.id = d.id"
JOINED = "SELECT /*+ MERGE(f) */ max(f.id + d.id) FROM advice.facts f JOIN advice.names d ON f.{} = d.id"
TABLES = [
    "CREATE DATABASE advice",
    "CREATE TABLE advice.facts USING parquet AS SELECT id, if(id % 50 = 0, id, 1) AS hot FROM range(0, 120000, 1, 2)",
    "CREATE TABLE advice.names USING parquet AS SELECT id, string(id) AS name FROM range(0, 100, 1, 1)",
    # Spark sizes a partitioned table from its statistics alone.
    "CREATE TABLE advice.daily USING parquet PARTITIONED BY (day) AS SELECT *, 1 AS day FROM advice.names",
    "SET spark.sql.files.maxRecordsPerFile=1",
    "CREATE TABLE advice.crumbs USING parquet AS SELECT id FROM range(0, 100, 1, 2)",
]
TASKS = {
    "merged": [GROUPED],
    "unmerged": [UNMERGED, GROUPED],
    "set_many": [UNMERGED, f"SET {PARTITIONS}=120", GROUPED],
    "set_few": [UNMERGED, f"SET {PARTITIONS}=2", GROUPED],
    "even": [UNMERGED, f"SET {PARTITIONS}=8", JOINED.format("id")],
    "skewed": [UNMERGED, f"SET {PARTITIONS}=8", JOINED.format("hot")],
    "crumbs": ["SELECT max(id) FROM advice.crumbs"],
    "sized": [LOOKED_UP.format("names")],
    "unsized": [LOOKED_UP.format("daily")],
    "set_no_broadcast": ["SET spark.sql.autoBroadcastJoinThreshold=-1", LOOKED_UP.format("names")],
}
SORTED = """SELECT sum(n + octet_length(pad)) FROM (
    SELECT pad, row_number() OVER (PARTITION BY k ORDER BY id) AS n FROM (
        SELECT /*+ REPARTITION(2, k) */ id, id % 100 AS k, concat(id, repeat('x', 10000)) AS pad FROM range(30000)))"""
PRICES = read_prices((Path(__file__).parents[2] / "docs/example-prices.csv").read_text())


def get_findings(store, kind, **hardware):
    return [
        finding
        for finding in build_advice(store, store.open_reports(), Hardware(**hardware))["findings"]
        if finding["kind"] == kind
    ]


def get_findings_by_task(store, kind):
    return {task["task_id"]: finding for finding in get_findings(store, kind) for task in finding["tasks"]}


@pytest.fixture(scope="module")
def stores(thrift, tmp_path_factory):
    """The same runs, as each source of metrics tells of them."""
    with thrift.server.open_session(math.inf) as session:
        for statement in TABLES:
            session.execute(statement)
    directory = tmp_path_factory.mktemp("advice")
    by_api = Store.from_directory(directory)
    runs = [run_untuned(by_api, thrift.server, name, sql)[0] for name, sql in TASKS.items()]
    by_api.release()
    by_log = copy_of(by_api, directory / "copy")
    measure_runs(by_api, [replace(run, receipt=run.receipt | {"event_logs": None}) for run in runs])
    measure_runs(by_log, [replace(run, receipt=run.receipt | {"ui_url": None}) for run in runs])
    assert [build_advice(store, store.open_reports(), Hardware())["tasks"] for store in (by_api, by_log)] == [
        len(TASKS)
    ] * 2
    return {"REST API": by_api, "event log": by_log}


@pytest.fixture(params=["REST API", "event log"])
def observed(request, stores):
    return stores[request.param]


def test_parallelism(observed):
    findings = get_findings_by_task(observed, "parallelism")

    assert set(findings) == {"unmerged"}
    assert int(findings["unmerged"]["settings"][PARTITIONS]) < 10
    assert "ran 200 tasks" in findings["unmerged"]["evidence"][0]
    assert findings["unmerged"]["saving_gb_s"] > 0


def test_an_authors_setting(observed):
    findings = get_findings_by_task(observed, "author's setting")

    assert set(findings) == {"set_many", "set_no_broadcast"}
    assert findings["set_many"]["title"] == f"{PARTITIONS}=120 harms advice.set_many"
    assert "the SET in statement 2" in findings["set_many"]["action"]
    assert findings["set_no_broadcast"]["settings"] == {"spark.sql.autoBroadcastJoinThreshold": "10m"}


def test_skew(observed):
    findings = get_findings_by_task(observed, "skew")

    assert set(findings) == {"skewed"}
    assert "one of 8 tasks got 98% of 120,1" in findings["skewed"]["evidence"][0]


def test_small_files(observed):
    [finding] = get_findings(observed, "small files")

    assert finding["title"] == "Small files in advice.crumbs"
    assert [task["task_id"] for task in finding["tasks"]] == ["crumbs"]
    assert "opens 100 files" in finding["evidence"][0]
    assert finding["saving_gb_s"] > 0


def test_missing_statistics(observed):
    [finding] = get_findings(observed, "missing statistics")

    assert [task["task_id"] for task in finding["tasks"]] == ["unsized"]
    assert finding["statements"] == ["ANALYZE TABLE `advice`.`daily` COMPUTE STATISTICS"]
    assert finding["saving_gb_s"] > 0


def test_following_the_advice_ends_the_skew_and_gives_the_planner_its_statistics(stores, thrift, session, store):
    [skew], [statistics] = (get_findings(stores["event log"], kind) for kind in ("skew", "missing statistics"))
    session.execute(*statistics["statements"])
    settings = [f"SET {key}={value}" for key, value in skew["settings"].items()]
    scripts = {"skewed": [*settings, *TASKS["skewed"]], "unsized": TASKS["unsized"]}

    measure_runs(store, [run_untuned(store, thrift.server, name, sql)[0] for name, sql in scripts.items()])

    advice = build_advice(store, store.open_reports(), Hardware())
    assert (advice["tasks"], advice["findings"]) == (2, [])


def test_memory_per_core(observed):
    """The server has two cores, and 2 GB of heap with 384 MB beside it."""
    [cores], none, [memory] = (get_findings(observed, "memory per core", machine=Machine(8, gb)) for gb in (7, 10, 64))

    assert none == []
    assert "1.19 GB a core" in cores["evidence"][0] and "4.0 cores (50%)" in cores["evidence"][1]
    assert cores["settings"] == {"spark.driver.memory": "1408m"}
    assert "54.5 GB (85%) stranded" in memory["evidence"][1]
    assert "8 cores and 10 GB" in memory["action"]


def test_instance_type(observed):
    [finding] = get_findings(observed, "instance type", price_list=PRICES, in_use="example-memory-8")

    assert finding["title"] == "The cheapest instance type is example-compute-32"
    assert "Moving saves 38%" in finding["evidence"][-1]
    assert get_findings(observed, "instance type", price_list=PRICES, in_use="example-compute-8") == []


def test_spills_and_thin_executors(spark, tmp_path):
    def run_and_advise(name, settings):
        store = Store.from_directory(tmp_path / name)
        run, _ = run_untuned(store, create_server(spark, settings), name, SORTED)
        measure_runs(store, [run])
        spilled = sum(
            profile.spill_bytes for profile in store.cache.get_template(run.cluster, run.template).profiles.values()
        )
        return spilled, {
            finding["kind"]: finding for finding in build_advice(store, store.open_reports(), Hardware())["findings"]
        }

    spilled, starved = run_and_advise("starved", THIN | {"spark.executor.memory": "512m"})

    assert spilled and set(starved) == {"spills", "thin executors"}
    assert starved["thin executors"]["settings"] == {"spark.executor.memory": "768m", "spark.executor.cores": "2"}
    assert starved["thin executors"]["saving_gb_s"] > 0 < starved["spills"]["saving_seconds"]

    thin_mb = int(starved["spills"]["settings"]["spark.executor.memory"].removesuffix("m"))
    assert run_and_advise("fed", {"spark.executor.cores": "2", "spark.executor.memory": f"{2 * thin_mb - 300}m"}) == (
        0,
        {},
    )
