import json
from dataclasses import replace

import pytest

from airflow_dejavu.advice.llap import check_workload
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.clients.beeline import BeelineRunner
from airflow_dejavu.clients.runner import ScriptRun
from airflow_dejavu.engines.hive import knobs, llap
from airflow_dejavu.engines.hive.cache_policy import CacheSimulator
from airflow_dejavu.engines.hive.cache_reads import CacheRead, Extent, Trace
from airflow_dejavu.model import GB, MB, ConfigOverrides, Endpoint, Profile, Request, Stage
from airflow_dejavu.model.metrics import compute_cached_share
from airflow_dejavu.script import parse_script
from airflow_dejavu.store.workload import PastRun, ProfiledTask
from tests.hive.test_metrics import MEMORY

# Four executors of 1 GB, and 4 GB of cache.
IN_LLAP = {llap.MODE: "llap", llap.VERTEX_MODE: "all", llap.CACHE_SIZE: "4Gb"}
DAEMON = llap.select_daemon_settings(IN_LLAP)
SCAN = Stage("Map 1", {"TableScan": 1}, GB, (knobs.CACHED_SCAN,))
# Written after the formats in MR3's source, with the total that its manual gives. No real MR3 printed it.
MR3 = """\
INFO  : Status: Running (Executing on MR3 DAGAppMaster): hive_20270102_1:1
INFO  :   VERTICES  TOTAL_TASKS  FAILED_ATTEMPTS KILLED_TASKS DURATION(ms) CPU_TIME(ms) GC_TIME(ms) INPUT_RECORDS OUTPUT_RECORDS
INFO  :      Map 2          400                0            0     61000.00      900,000       4,000    20,000,000         54,000
INFO  :  Reducer 3            9                0            0       700.00        3,000           0        54,000             10
INFO  : LLAP IO Summary
INFO  :   VERTICES ROWGROUPS  META_HIT  META_MISS  DATA_HIT  DATA_MISS  ALLOCATION     USED  TOTAL_IO
INFO  :      Map 2      2000       800          0   78.34GB     1.96GB      5.00GB   4.00GB   310.50s
INFO  : Scheme: HDFS
INFO  :   VERTICES      BYTES_READ      READ_OPS     LARGE_READ_OPS      BYTES_WRITTEN     WRITE_OPS
INFO  :      Map 2          1.96GB            90                  0                 0B             0
INFO  : Scheme: FILE
INFO  :   VERTICES      BYTES_READ      READ_OPS     LARGE_READ_OPS      BYTES_WRITTEN     WRITE_OPS
INFO  :      Map 2         12.00MB             0                  0            12.00MB             0
"""  # noqa: E501


@pytest.fixture
def measure(engine):
    def measure_log(log, **receipt):
        note = engine.summarize_statement("id", log.splitlines())
        stored = {"memory": MEMORY, "shared_masters": False, "daemon": DAEMON, "statements": {"0": note}} | receipt
        return engine.measure_run(json.loads(json.dumps(stored)), {}).statements[0]

    return measure_log


def test_the_summary_goes_into_each_map_vertex(measure, recorded):
    cold, warm = measure(recorded("llap-cold.log")), measure(recorded("llap-warm.log"))
    orc, text = cold.profiles["Map 1"], cold.profiles["Map 3"]

    assert (orc.cache_hit_bytes, orc.cache_miss_bytes, orc.storage_bytes, orc.io_seconds) == (0, 601540, 686680, 0.43)
    assert (orc.cache_taken_bytes, text.cache_taken_bytes, orc.cache_size_bytes) == (3932160, None, 4 * GB)
    assert (warm.profiles["Map 3"].cache_hit_bytes, warm.profiles["Map 3"].storage_bytes) == (1660000, 0)
    assert cold.profiles["Reducer 2"].cache_hit_bytes is None
    assert [compute_cached_share(run.profiles.values()) for run in (cold, warm)] == pytest.approx([0, 1], abs=0.001)


def test_a_server_that_writes_decimal_commas(measure, recorded):
    log = recorded("llap-cold.log")

    assert measure(log.replace("601.54KB     0.43s", "601,54KB     0,43s")) == measure(log)


def test_without_the_summary_the_counters_are_shared_out(measure, recorded):
    log = recorded("llap-warm.log")
    warm = measure(log[: log.index("INFO  : LLAP IO Summary")] + log[log.index("INFO  : org.apache.tez") :])
    bypassed = measure(recorded("llap-bypassed.log"))

    assert sum(profile.cache_hit_bytes or 0 for profile in warm.profiles.values()) == 2260680
    assert sum(profile.storage_bytes or 0 for profile in bypassed.profiles.values()) == 2347557
    assert [compute_cached_share(run.profiles.values()) for run in (warm, bypassed)] == pytest.approx([1, 0], abs=0.001)


def test_work_in_daemons_costs_task_time_by_memory_per_slot(measure, recorded):
    master, slot_gb = 1, 2

    assert measure(recorded("llap-cold.log")).cost_gb_s == pytest.approx(2.173 * slot_gb + 2.501 * master, abs=0.01)
    with_container = 0.475 * slot_gb + 3.671 * master + 1.217 * 1.1 + 3
    assert measure(recorded("llap-map-only.log")).cost_gb_s == pytest.approx(with_container, abs=0.01)


def test_a_daemons_time_that_is_not_logged_leaves_the_cost_unknown(measure, recorded):
    assert measure(recorded("llap-cold.log").replace("_RUNNING_NS", "")).cost_gb_s is None


def test_the_summary_of_hive_on_mr3(measure):
    statement = measure(MR3)
    scan = statement.profiles["Map 2"]

    assert (scan.cache_hit_bytes, scan.cache_miss_bytes, scan.storage_bytes) == (78_340e6, 1_960e6, 1_960e6)
    assert (scan.tasks, scan.cpu_seconds, scan.io_seconds, scan.cache_taken_bytes) == (400, 900, 310.5, 5e9)
    assert statement.cost_gb_s is None


def test_only_scans_through_the_cache_have_a_knob(engine, recorded, cluster_with):
    plan = {stage.name: stage for stage in engine.parse_plan(recorded("llap.json"))}
    cluster = cluster_with("tez", IN_LLAP)

    assert cluster.defaults == {llap.IO_ENABLED: 1}
    assert plan["Map 1"].cached_columns == ("tpch.li.l_comment", "tpch.li.l_orderkey", "tpch.li.l_quantity")
    assert [name for name, stage in plan.items() if knobs.CACHE.applies_to_stage(stage)] == ["Map 3", "Map 1"]
    for without_cache in ({llap.IO_ENABLED: "false"}, {llap.MEMORY_MODE: "none"}):
        assert cluster_with("tez", IN_LLAP | without_cache).defaults == {}


@pytest.mark.parametrize(("execution_engine", "key"), [("tez", "e5bde928631264f8"), ("mr", "e904a9c01e14dd03")])
def test_a_cluster_without_daemons_keeps_its_key(cluster_with, execution_engine, key):
    for settings in ({}, {llap.MODE: "container", llap.VERTEX_MODE: "all"}, IN_LLAP | {llap.VERTEX_MODE: "none"}):
        assert cluster_with(execution_engine, settings).key == key


def test_the_switch_is_set_and_put_back_in_words(engine, cluster_with):
    cluster, script = cluster_with("tez", IN_LLAP), parse_script("SELECT a FROM t; SELECT b FROM t", "hive")
    overrides = ConfigOverrides({}, {0: engine.render_settings({llap.IO_ENABLED: 0}, cluster)})

    text = BeelineRunner(None, None).build_tuned_text(ScriptRun(engine, cluster, script, overrides), has_summary=False)

    assert [line for line in text.splitlines() if "dejavu.done" not in line] == [
        f"SET {llap.IO_ENABLED}=false;",
        "SELECT a FROM t;",
        f"SET {llap.IO_ENABLED}=true; SELECT b FROM t;",
    ]
    assert engine.build_unset_statement(llap.IO_ENABLED) == f"SET {llap.IO_ENABLED}=true"


@pytest.mark.parametrize(("size", "mb"), [("1Gb", 1024), ("512mb", 512), (str(3 * GB), 3072), ("2048Kb", 2)])
def test_sizes_as_hive_writes_them(size, mb):
    assert llap.Daemon.from_settings(llap.select_daemon_settings(IN_LLAP | {llap.CACHE_SIZE: size})).cache_mb == mb


def create_scan_profile(hit=0, missed=0, taken=0, speed=100, stored=0):
    """In MB, with 1,000 of cache."""
    sizes = {"cache_hit": hit, "cache_miss": missed, "cache_taken": taken, "storage": stored, "cache_size": 1000}
    return Profile(storage_seconds=missed / speed, **{f"{name}_bytes": mb * MB for name, mb in sizes.items()})


@pytest.mark.parametrize(
    ("profile", "value", "reason"),
    [
        (create_scan_profile(hit=1500, missed=500), 1, "finds 75%"),
        (create_scan_profile(missed=400, taken=1200), 0, "needs 1200 MB of a 1000 MB cache, so it would evict"),
        (create_scan_profile(missed=400, taken=800), 1, "next time"),
        (create_scan_profile(missed=400, taken=800, speed=900), 0, "storage delivers 900 MB a second"),
        (create_scan_profile(missed=40, taken=80, speed=900), 1, "next time"),
        (create_scan_profile(stored=1500), 0, "evict"),
        (create_scan_profile(stored=5), 1, "next time"),
        (create_scan_profile(stored=400), None, ""),
        (Profile(), 1, "not been measured"),
    ],
)
def test_whether_a_scan_uses_the_cache(engine, cluster_with, profile, value, reason):
    setup = engine.compute_stage_setup(SCAN, profile, cluster_with("tez", IN_LLAP))

    assert [(choice.value, reason in choice.reason) for choice in setup.values()] == (
        [] if value is None else [(value, True)]
    )


@pytest.mark.parametrize(
    ("policy", "evicted"), [({}, 1), ({llap.LRFU_LAMBDA: "1e-6"}, 2), ({llap.USES_LRFU: "false"}, 0)]
)
def test_each_policy_evicts_the_stalest_the_rarest_or_the_oldest(policy, evicted):
    cache = CacheSimulator(300 * MB, DAEMON | policy)
    for piece in (0, 1, 1, 1, 2, 0, 3):
        cache.access_buffer(piece, 100 * MB)

    assert [piece for piece in range(4) if piece not in cache] == [evicted]


def create_read(table="t", columns="a", rows=1, hit=0, missed=100, files=10):
    profile = Profile(cache_hit_bytes=hit * MB, cache_miss_bytes=missed * MB, cache_taken_bytes=2 * missed * MB)
    return CacheRead(0, Extent(table, files, rows), tuple(f"{table}.{column}" for column in columns), profile)


@pytest.mark.parametrize(
    ("reads", "recorded_mb", "rates"),
    [
        pytest.param([create_read(), create_read()], 100, {190: 0, 210: 0.5}, id="a scan must fit once decompressed"),
        pytest.param([create_read(missed=50, files=1)] * 2, 10, {65: 0.3}, id="a stripe keeps what is cached of it"),
        pytest.param(
            [create_read(), create_read("u"), create_read()], 100, {210: 0, 410: 1 / 3}, id="another evicts it"
        ),
        pytest.param([create_read(columns="ab", missed=300), create_read()], 100, {1000: 0.25}, id="shared columns"),
        pytest.param([create_read(), create_read(columns="b")], 100, {1000: 0}, id="other columns"),
        pytest.param([create_read(), create_read(rows=2)], 100, {1000: 0}, id="another partition"),
        pytest.param(
            [create_read(), create_read(rows=2, hit=80, missed=20)], 1000, {100: 0, 2000: 0.4}, id="a grown table"
        ),
        pytest.param([create_read(), create_read()], 1000, {2000: 0}, id="a table that was written anew"),
    ],
)
def test_predicted_hit_rates(reads, recorded_mb, rates):
    trace = Trace(reads, recorded_mb * MB, DAEMON)

    assert {mb: trace.simulate_hit_rate(mb * MB) for mb in rates} == pytest.approx(rates)


@pytest.fixture
def advice(cluster_with):
    """For ten runs that each read the same GB in ten seconds of task time."""

    def get_findings(hits, gb=1.0, storage_seconds=5, daemons=1):
        stage = replace(SCAN, cached_columns=("db.t.a",))
        request = Request("", Endpoint("hiveserver2", ""))
        task = ProfiledTask("dag", "task", "", "", request, {0: (stage,)}, {}, len(hits), 1, 1, ConfigOverrides())

        def create_run(hit):
            counters = {"NODE_USED_COUNT": daemons, "SPECULATIVE_RUNNING_NS": 10e9, "RECORDS_IN_Map_1": 1}
            counters |= {"CACHE_HIT_BYTES" if hit else "CACHE_MISS_BYTES": gb * GB}
            counters |= {"HDFS_TIME_NS": 0 if hit else storage_seconds * 1e9}
            vertex = dict.fromkeys(("cpu_ms", "gc_ms", "records_in", "records_out"), 0)
            dag = {"application": "a", "vertices": {"Map 1": vertex}, "counters": counters}
            return PastRun(task, 0, {"daemon": DAEMON, "statements": {"0": {"dags": [dag]}}})

        return list(check_workload(Workload(cluster_with("tez", IN_LLAP), [task], lambda: list(map(create_run, hits)))))

    return get_findings


ONCE_COLD = [False] + [True] * 9


def test_memory_that_the_cache_does_not_need_goes_to_executors(advice):
    [finding] = advice(ONCE_COLD, gb=0.9)

    assert finding.settings == {llap.CACHE_SIZE: "1024Mb", llap.EXECUTORS: "7", llap.EXECUTORS_MB: "7168"}
    assert finding.saving.gb_s == pytest.approx(100 * (8 / 4 - 8 / 7))


def test_fast_storage_needs_no_cache(advice):
    [finding] = advice(ONCE_COLD, storage_seconds=0.1)

    assert finding.settings == {llap.IO_ENABLED: "false", llap.EXECUTORS: "8", llap.EXECUTORS_MB: "8192"}


def test_a_cache_that_just_holds_the_data_stays(advice):
    assert advice(ONCE_COLD, gb=7, daemons=2) == []


@pytest.mark.parametrize(
    ("hits", "options", "reason"),
    [
        ([False, True], {}, "2 scans"),
        ([True] * 9, {}, "speed of storage"),
        (ONCE_COLD, {"daemons": 0}, "how many LLAP daemons"),
        (ONCE_COLD, {"gb": 9}, "hit rate of 0% in LLAP's cache, but it was 90%"),
    ],
)
def test_too_little_data(advice, hits, options, reason):
    [answer] = advice(hits, **options)

    assert reason in answer.reason


def test_no_advice_without_daemons(cluster_with):
    assert list(check_workload(Workload(cluster_with("tez"), []))) == []
