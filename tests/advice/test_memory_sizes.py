"""Advised sizes: above every one that has failed, marked as tried or not, and for every task slot."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import Hardware, Machine
from airflow_dejavu.model import GB, MB, ConfigOverrides, Profile
from airflow_dejavu.store import Store, tables
from tests.advice.factories import (
    HEALTHY,
    MAP,
    REDUCE,
    SCAN,
    SPILLING,
    create_spark_cluster,
    create_tez_cluster,
    record_task,
    record_trial,
)
from tests.support.stored import TEST_KEYS

MEMORY, CORES, TASK_CPUS = "spark.executor.memory", "spark.executor.cores", "spark.task.cpus"
CONTAINER = "hive.tez.container.size"
LIGHT = [(SCAN, HEALTHY)]


def get_findings(store, kind, **hardware):
    return [
        finding
        for finding in build_advice(store, store.open_reports(), Hardware(**hardware))["findings"]
        if finding["kind"] == kind
    ]


def get_settings(store, kind, **hardware):
    return [finding["settings"] for finding in get_findings(store, kind, **hardware)]


def test_an_authors_memory_is_lowered_only_to_above_the_largest_failed_size(store):
    key = record_task(store, "dag.task", LIGHT, settings={MEMORY: "16g"})
    assert get_settings(store, "author's setting") == [{MEMORY: "4096m"}]

    store.cache.record_failed_sizes(*key, {"launch": {MEMORY: 4096}, "0": {MEMORY: 512}})
    [finding] = get_findings(store, "author's setting")
    assert finding["settings"] == {MEMORY: "6016m"}
    assert finding["evidence"][0].endswith("needs 4,097. It has run out of memory at 4,096 MB.")

    store.cache.record_failed_sizes(*key, {"0": {MEMORY: 12_000}})
    assert get_settings(store, "author's setting") == []


def test_a_task_does_not_fit_in_a_container_that_it_has_failed_in(store):
    record_task(store, "dag.modest", LIGHT, create_spark_cluster(memory="16g"))
    key = record_task(store, "dag.failed", LIGHT, create_spark_cluster(memory="16g"))
    store.cache.record_failed_sizes(*key, {"launch": {MEMORY: 7424}})

    [finding] = get_findings(store, "memory per core", machine=Machine(16, 32))

    assert (finding["settings"], finding["tried"]) == ({MEMORY: "7424m"}, False)
    assert [task["task_id"] for task in finding["tasks"]] == ["modest"]


@pytest.mark.parametrize(
    ("stage", "profile", "cluster", "knob"),
    [
        (REDUCE, SPILLING, create_spark_cluster(), MEMORY),
        (
            MAP,
            Profile(10, 400, 350, records_out=10**6, shuffle_write_bytes=4 * GB, spill_bytes=GB),
            create_tez_cluster(),
            CONTAINER,
        ),
    ],
)
def test_the_size_that_ends_a_spill_is_above_a_failed_size(store, stage, profile, cluster, knob):
    def get_advised_mb():
        [settings] = get_settings(store, "spills")
        return int(settings[knob].removesuffix("m"))

    key = record_task(store, "dag.spills", [(stage, profile)], cluster)
    failed_mb = get_advised_mb()
    store.cache.record_failed_sizes(*key, {"0": {knob: failed_mb}})

    assert get_advised_mb() > failed_mb


def test_executors_are_not_merged_at_a_failed_size(store):
    key = record_task(store, "dag.thin", LIGHT, create_spark_cluster(1, "1g"))
    store.cache.record_failed_sizes(*key, {"launch": {MEMORY: 512}})
    assert get_settings(store, "thin executors") == [{MEMORY: "3200m", CORES: "4"}]

    store.cache.record_failed_sizes(*key, {"launch": {MEMORY: 1024}})
    assert get_settings(store, "thin executors") == []


@pytest.mark.parametrize(
    ("settings", "verdict", "expected"),
    [
        ({MEMORY: "3200m", CORES: "4"}, "promoted", True),
        ({MEMORY: "3200m", CORES: "4"}, "retry", False),
        ({MEMORY: "3200m"}, "promoted", False),
        ({MEMORY: "4096m", CORES: "4"}, "promoted", False),
    ],
)
def test_only_a_promoted_trial_of_the_same_memory_and_cores_counts_as_tried(store, settings, verdict, expected):
    record_trial(
        store, *record_task(store, "dag.thin", LIGHT, create_spark_cluster(1, "1g")), ConfigOverrides(settings), verdict
    )

    assert [finding["tried"] for finding in get_findings(store, "thin executors")] == [expected]


def test_advice_for_several_tasks_is_tried_only_if_each_has_tried_it(store):
    keys = [record_task(store, name, LIGHT, create_spark_cluster(1, "1g")) for name in ("dag.first", "dag.second")]
    tried = []
    for key in keys:
        record_trial(store, *key, ConfigOverrides({MEMORY: "3200m", CORES: "4"}))
        tried += [finding["tried"] for finding in get_findings(store, "thin executors")]

    assert tried == [False, True]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_an_earlier_run_counts_as_tried_only_if_it_succeeded(request, store, database):
    store = store if database == "sqlite" else Store(request.getfixturevalue("postgres")(), TEST_KEYS)
    record_task(store, "dag.task", LIGHT, settings={MEMORY: "16g"})
    latest, tried = store.runs.find()[-1], []
    for succeeded in (False, True):
        changes = {"settings": {"launch": {MEMORY: "4g"}}, "succeeded": succeeded, "ended_at": latest.ended_at - 60}
        store.runs.add(replace(latest, id=str(succeeded), **changes))
        tried += [finding["tried"] for finding in get_findings(store, "author's setting")]

    assert tried == [False, True]
    store.release()


def test_a_stored_profile_without_heap_metrics_loads_and_keeps_a_collecting_stages_memory(store):
    collecting = replace(REDUCE, operators={"ObjectHashAggregate": 1})
    profile = replace(HEALTHY, heap_mb=16_384, peak_heap_bytes=4000 * MB)
    record_task(store, "dag.collects", [(collecting, profile)], settings={MEMORY: "16g"})
    assert get_settings(store, "author's setting") == [{MEMORY: "8896m"}]

    old_counters = {key: value for key, value in vars(profile).items() if key != "peak_heap_bytes"}
    del old_counters["collecting_calls"]
    database = sa.create_engine(store.url)
    with database.begin() as connection:
        connection.execute(sa.update(tables.profiles).values(counters=old_counters))
    database.dispose()

    assert store.open_reports().load_workload(0, 1)[0][0].profiles[0, collecting.name].peak_heap_bytes is None
    assert get_settings(store, "author's setting") == []


@pytest.mark.parametrize(("cores", "cpus"), [(1, "0.25"), (8, "2")])
def test_a_spill_gets_memory_for_every_task_slot(store, cores, cpus):
    record_task(store, "dag.four_cores", [(REDUCE, SPILLING)], create_spark_cluster(4))
    record_task(store, "dag.four_slots", [(REDUCE, SPILLING)], create_spark_cluster(cores, **{TASK_CPUS: cpus}))

    first, second = get_settings(store, "spills")

    assert first == second


@pytest.mark.parametrize("cpus", ["0.25", "2"])
def test_task_cpus_do_not_change_a_containers_memory_per_core(store, cpus):
    record_task(store, "dag.task", LIGHT, create_spark_cluster(4, "16g", **{TASK_CPUS: cpus}))

    [finding] = get_findings(store, "memory per core", machine=Machine(16, 32))

    assert finding["evidence"][0].startswith("Containers take 4.40 GB a core.")


def test_no_executor_gets_fewer_cores_than_a_task_needs(store):
    record_task(store, "dag.task", LIGHT, create_spark_cluster(5, "9g", **{TASK_CPUS: "5"}))

    [settings] = get_settings(store, "memory per core", machine=Machine(8, 16))

    assert CORES not in settings


@pytest.mark.parametrize(("slots", "expected"), [(8, [{MEMORY: "1792m", CORES: "2"}]), (4, [])])
def test_thin_executors_are_counted_from_their_task_slots(store, slots, expected):
    record_task(
        store, "dag.thin", [(SCAN, replace(HEALTHY, slots=slots))], create_spark_cluster(1, "1g", **{TASK_CPUS: "0.25"})
    )

    assert get_settings(store, "thin executors") == expected
