"""The edges of each check. tests/spark/test_advice.py provokes them with real runs."""

from dataclasses import replace

import pytest

from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import Hardware, InstanceType, Machine
from airflow_dejavu.engines.trino.node import get_heap_bytes
from airflow_dejavu.model import GB, MB, Cluster, ConfigOverrides, Profile
from airflow_dejavu.store import Store
from tests.advice.factories import (
    HEALTHY,
    MAP,
    REDUCE,
    SCAN,
    SPILLING,
    SQL,
    create_spark_cluster,
    create_tez_cluster,
    record_task,
)
from tests.support.stored import TEST_KEYS

MEMORY, PARTITIONS = "spark.executor.memory", "spark.sql.shuffle.partitions"
FINE = [(SCAN, HEALTHY), (REDUCE, HEALTHY)]
CROWDED = replace(HEALTHY, tasks=2000, cpu_seconds=4, task_seconds=12, shuffle_read_bytes=MB, largest_task_share=0.001)


def get_findings(store, kind=None, **hardware):
    findings = build_advice(store, store.open_reports(), Hardware(**hardware))["findings"]
    return [finding for finding in findings if kind in (None, finding["kind"])]


def get_missing_data_reasons(store, **hardware):
    return {
        finding["kind"]: finding["reason"]
        for finding in build_advice(store, store.open_reports(), Hardware(**hardware))["too_little_data"]
    }


def test_a_healthy_task_on_fitting_machines_gets_no_finding(store):
    record_task(store, "dag.fine", FINE)

    assert get_findings(store, machine=Machine(16, 19)) == []
    assert set(get_missing_data_reasons(store, machine=Machine(16, 19))) == {"instance type"}


def test_findings_are_ranked_by_saving_over_all_runs(store):
    crumbs = [(SCAN, replace(HEALTHY, input_files=20_000))]
    record_task(store, "dag.weekly", crumbs, runs=4)
    record_task(store, "dag.spills", [(REDUCE, replace(SPILLING, spill_bytes=GB, peak_task_bytes=900 * MB))])
    record_task(store, "dag.daily", [(replace(SCAN, tables=("db.clicks",)), crumbs[0][1])], runs=12)

    daily, weekly, spills = get_findings(store)

    assert (daily["title"], weekly["title"]) == ("Small files in db.clicks", "Small files in db.events")
    assert daily["saving_gb_s"] == pytest.approx(3 * weekly["saving_gb_s"])
    assert spills["saving_gb_s"] < 0 < spills["saving_seconds"]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_workload_is_the_costliest_recent_tasks_that_the_reader_may_see(request, store, database):
    store = store if database == "sqlite" else Store(request.getfixturevalue("postgres")(), TEST_KEYS)
    for name, runs, age_days in [("a.most", 4, 0), ("a.less", 2, 1), ("a.old", 9, 31), ("b.hidden", 5, 0)]:
        record_task(store, name, FINE, runs=runs, age_days=age_days)
    record_task(store, "a.unmeasured", [(SCAN, None)], runs=1)
    reports = store.open_reports(frozenset({"a"}))

    whole, limited = (build_advice(store, reports, Hardware(), count) for count in (10, 1))
    tasks, _ = reports.load_workload(0, 2)

    assert [whole[name] for name in ("tasks", "unmeasured_tasks", "runs", "is_limited")] == [2, 1, 6, False]
    assert [limited[name] for name in ("tasks", "runs", "cost_gb_s", "is_limited")] == [1, 4, 4800, True]
    assert [str(run.task) for run in reports.list_past_runs(tasks, 0)] == ["a.old"] * 9 + ["a.most"] * 4
    store.release()


def test_what_an_engine_did_not_report_is_too_little_data_and_no_finding(store):
    record_task(store, "dag.bare", [(SCAN, Profile(task_seconds=5))], create_spark_cluster(cores=1), runs=2)

    assert get_findings(store, machine=Machine(8, 500)) == []
    reasons = get_missing_data_reasons(store, machine=Machine(8, 500))
    assert set(reasons) == {
        "memory per core",
        "spills",
        "instance type",
        "parallelism",
        "thin executors",
        "skew",
        "small files",
    }
    assert "has had 2" in reasons["memory per core"]


def test_cores_that_do_not_divide_the_machines_are_stranded(store):
    record_task(store, "dag.five", FINE, create_spark_cluster(cores=5, memory="9g"))

    [finding] = get_findings(store, "memory per core", machine=Machine(8, 16))

    assert "3.0 cores (38%)" in finding["evidence"][1]
    assert finding["settings"] == {MEMORY: "7360m", "spark.executor.cores": "4"}


def test_only_tasks_that_fit_are_given_smaller_containers(store):
    record_task(
        store, "dag.hungry", [(REDUCE, replace(HEALTHY, peak_task_bytes=2 * GB))], create_spark_cluster(memory="16g")
    )
    [alone] = get_findings(store, "memory per core", machine=Machine(16, 32))
    record_task(store, "dag.modest", FINE, create_spark_cluster(memory="16g"))
    [both] = get_findings(store, "memory per core", machine=Machine(16, 32))

    assert alone["settings"] == {"yarn.nodemanager.resource.memory-mb": str(71 * 1024)}
    assert (both["settings"], [task["task_id"] for task in both["tasks"]]) == ({MEMORY: "7424m"}, ["modest"])
    assert (
        "cannot have only 16 cores and 8 GB"
        in get_missing_data_reasons(store, machine=Machine(16, 8))["memory per core"]
    )


def test_the_cheapest_instance_type_has_room_for_what_spills(store):
    prices = (InstanceType("lean", 4, 8, 0.1), InstanceType("roomy", 4, 32, 0.2), InstanceType("dear", 4, 64, 0.5))
    record_task(store, "dag.fine", FINE)
    [before] = get_findings(store, "instance type", price_list=prices)
    record_task(store, "dag.spills", [(REDUCE, SPILLING)])
    [after] = get_findings(store, "instance type", price_list=prices, in_use="DEAR")

    assert (before["title"][-4:], before["saving_gb_s"], after["title"][-5:]) == ("lean", None, "roomy")
    assert "Moving saves 60%" in after["evidence"][-1]
    assert "largest container needs" in get_missing_data_reasons(store, price_list=prices[:1])["instance type"]


def test_a_skewed_spill_needs_memory_for_its_largest_task(store):
    record_task(store, "dag.even", [(REDUCE, SPILLING)])
    record_task(store, "dag.uneven", [(REDUCE, replace(SPILLING, largest_task_share=3 / 80))])

    memory = {
        finding["tasks"][0]["task_id"]: int(finding["settings"][MEMORY][:-1])
        for finding in get_findings(store, "spills")
    }

    assert 4 * 1524 / 0.6 < memory["even"] < 4 * 3572 / 0.6 < memory["uneven"]


def test_a_sort_of_narrow_rows_needs_room_for_its_index(store):
    """As measured: each task holds 40 MB of rows when its index doubles from 32 to 64 MB."""
    narrow = replace(HEALTHY, tasks=2, records_in=3_000_000, largest_task_share=0.5, shuffle_read_bytes=MB)
    profile = replace(narrow, spill_bytes=80 * MB, peak_task_bytes=36 * MB)
    record_task(
        store, "dag.sorts", [(replace(REDUCE, operators={"Sort": 1}), profile)], create_spark_cluster(2, "512m")
    )

    [finding] = get_findings(store, "spills")

    assert (int(finding["settings"][MEMORY][:-1]) - 300) * 0.6 / 2 > 1.2 * (40 + 32 + 64)


def test_hive_spills_only_if_its_sort_buffer_overflows(store):
    sorting = Profile(10, 400, 350, records_out=10**6, shuffle_write_bytes=4 * GB, spill_bytes=4 * GB)
    record_task(store, "dag.overflows", [(MAP, sorting)], create_tez_cluster())
    record_task(
        store,
        "dag.merges",
        [(MAP, replace(sorting, shuffle_write_bytes=100 * MB, spill_bytes=100 * MB))],
        create_tez_cluster(),
    )

    [finding] = get_findings(store, "spills")

    assert finding["title"] == "dag.overflows spills"
    assert finding["settings"]["tez.runtime.io.sort.mb"] == "514"
    assert (finding["settings"]["hive.tez.container.size"], finding["settings"]["hive.tez.java.opts"]) == (
        "1792",
        "-XX:+ExitOnOutOfMemoryError -Xmx1433m",
    )


def test_hive_maps_of_tiny_splits_are_too_many(store):
    crowded = Profile(600, 200, 20, shuffle_write_bytes=0)
    record_task(
        store, "dag.set", [(MAP, crowded)], create_tez_cluster(), f"SET tez.grouping.min-size={16 * MB};\n{SQL}"
    )

    [finding] = get_findings(store)

    assert (finding["kind"], finding["settings"]["tez.grouping.min-size"]) == ("author's setting", str(256 * MB))


def test_fewer_partitions_leave_a_busy_stage_its_tasks_and_do_not_override_a_hint(store):
    many = create_spark_cluster(**{PARTITIONS: "2000"})
    busy = replace(CROWDED, cpu_seconds=300, task_seconds=320)
    record_task(store, "dag.mixed", [(REDUCE, CROWDED), (replace(REDUCE, name="Stage 3"), busy)], many)
    record_task(store, "dag.hinted", [(REDUCE, CROWDED)])

    [finding] = get_findings(store, "parallelism")

    assert (finding["tasks"][0]["task_id"], finding["settings"]) == ("mixed", {PARTITIONS: "300"})


@pytest.mark.parametrize(
    ("memory", "slots", "machine", "expected"),
    [
        ("1g", 8, None, {MEMORY: "3200m", "spark.executor.cores": "4"}),
        ("1g", 6, Machine(6, 64), {MEMORY: "2496m", "spark.executor.cores": "3"}),
        ("1g", 1, None, None),
        ("16g", 8, None, None),  # the overhead is a share of the heap by then
    ],
)
def test_thin_executors_are_merged_where_that_saves_memory(store, memory, slots, machine, expected):
    record_task(store, "dag.thin", [(SCAN, replace(HEALTHY, slots=slots))], create_spark_cluster(1, memory))

    assert [finding["settings"] for finding in get_findings(store, "thin executors", machine=machine)] == [
        expected
    ] * bool(expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"settings": {MEMORY: "16G"}}, {MEMORY: "4096m"}),
        ({"settings": {MEMORY: "4g"}}, None),
        ({"settings": {MEMORY: "16g"}, "released": [MEMORY], "tuned": ConfigOverrides({MEMORY: "2g"})}, None),
        ({"settings": {MEMORY: "lots", PARTITIONS: "auto"}}, None),
    ],
)
def test_an_authors_memory_harms_only_if_it_is_in_force_and_far_too_much(store, options, expected):
    record_task(store, "dag.task", FINE, **options)

    assert [finding["settings"] for finding in get_findings(store, "author's setting")] == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("sets", "profile", "expected"),
    [
        (f"set {PARTITIONS} = 2000;", CROWDED, {PARTITIONS: "4"}),
        ("SET mapred.reduce.tasks=2000;", CROWDED, {"mapred.reduce.tasks": "4"}),
        (f"SET {PARTITIONS}=2000; RESET {PARTITIONS};", CROWDED, None),
        (f"SET {PARTITIONS}=4;", replace(SPILLING, tasks=4, shuffle_read_bytes=10 * GB), {PARTITIONS: "320"}),
    ],
)
def test_an_authors_partitions(store, sets, profile, expected):
    record_task(store, "dag.task", [(REDUCE, profile)], sql=f"{sets}\n{SQL}")

    assert [finding["settings"] for finding in get_findings(store, "author's setting")] == [expected] * bool(expected)


def test_a_set_that_suits_another_statement_is_overridden_and_not_changed(store):
    record_task(store, "dag.task", [(REDUCE, CROWDED)], sql=f"SET {PARTITIONS}=2000;\n{SQL};\n{SQL}")
    [task] = store.tasks.find()
    profiles = {(1, REDUCE.name): replace(HEALTHY, tasks=2000, cpu_seconds=9000), (2, REDUCE.name): CROWDED}
    store.cache.save_plans(task.cluster, task.template, {1: (REDUCE,), 2: (REDUCE,)}, profiles, (), 0)

    [finding] = get_findings(store, "author's setting")

    assert finding["action"].startswith("Override the SET on line 1 with this for statement 3 alone")


def test_a_tables_name_stays_a_name_and_only_joins_need_statistics(store):
    bare = replace(SCAN, tables=("db.a`; drop",), unestimated=("db.a`; drop",))
    record_task(store, "dag.scan", [(bare, HEALTHY)])
    assert get_findings(store) == []

    record_task(store, "dag.join", [(bare, HEALTHY), (replace(REDUCE, operators={"SortMergeJoin": 1}), HEALTHY)])

    [finding] = get_findings(store)
    assert (finding["statements"], finding["saving_gb_s"]) == (
        ["ANALYZE TABLE `db`.`a``; drop` COMPUTE STATISTICS"],
        None,
    )


def test_trino_is_told_of_its_heap_its_statistics_and_a_forced_shuffle(store):
    cluster = Cluster("trino", "434", "trino:8080", {"join_distribution_type": 1}, {"cores": "8"})
    small = replace(SCAN, input_bytes=MB, unestimated=("db.events",))
    stages = [(small, HEALTHY), (replace(REDUCE, operators={"InnerJoin": 1}), SPILLING)]
    record_task(
        store, "dag.join", stages, cluster, "SET SESSION join_distribution_type = 'PARTITIONED';\nSELECT 1 FROM t"
    )

    findings = {finding["kind"]: finding for finding in get_findings(store)}

    assert set(findings) == {"spills", "missing statistics", "author's setting"}
    assert f"-Xmx{get_heap_bytes(cluster.shape) // GB + 2}G" in findings["spills"]["action"]
    assert findings["missing statistics"]["statements"] == ['ANALYZE "db"."events"']
    assert findings["author's setting"]["settings"] == {"join_distribution_type": "AUTOMATIC"}
