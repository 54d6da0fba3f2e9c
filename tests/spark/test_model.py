from dataclasses import replace

import pytest

from airflow_dejavu.advisers.forecast import Forecaster
from airflow_dejavu.engines.spark.model import estimate_working_mb
from airflow_dejavu.model import MB, ConfigOverrides, Profile, Stage
from tests.support.offline import DRIVER, EXECUTOR, SPARK, OfflineSpark

CLUSTER = OfflineSpark(properties={"spark.executor.cores": "2"}).identify()[1]
SORT = Stage("Stage 2", {"Sort": 2, "Exchange": 1}, 100 * MB, ("worker", "reduce"))
JOIN = Stage("Stage 2", {"Scan": 1, "BroadcastHashJoin": 3}, 100 * MB, ("worker",))
WRITE = Stage("Stage 1", {"Scan": 1, "Write": 1}, 100 * MB, ("worker",))
IDLE = Profile(2, spill_bytes=0, peak_task_bytes=0, broadcast_bytes=0, result_bytes=0, heap_mb=4096)


def compute_values(stage, **counters):
    return {
        name: choice.value
        for name, choice in SPARK.compute_stage_setup(stage, replace(IDLE, **counters), CLUSTER).items()
    }


@pytest.mark.parametrize(
    ("heap", "peak", "shuffled", "expected"),
    [
        (4096, 128, 0, 0),  # two empty pages of 64 MB
        (4096, 164, 16, 48),
        (4096, 1500, 16, 1372),  # more than pages explain
        (512, 100, 2, 96),  # pages of 2 MB
        (None, 164, 16, 164),
    ],
)
def test_the_empty_part_of_a_page_is_not_needed(heap, peak, shuffled, expected):
    profile = replace(IDLE, heap_mb=heap, peak_task_bytes=peak * MB, shuffle_read_bytes=shuffled * MB)

    assert estimate_working_mb(SORT, profile, CLUSTER) == expected


def test_a_spill_is_needed_whole_by_the_largest_task_and_so_is_its_index():
    spilled = replace(IDLE, peak_task_bytes=50 * MB, spill_bytes=100 * MB, largest_task_share=0.9, records_in=10**6)

    assert estimate_working_mb(JOIN, spilled, CLUSTER) == 140
    assert estimate_working_mb(SORT, spilled, CLUSTER) == 140 + 48


def test_broadcasts_are_held_once_by_each_process_and_only_joins_answer_for_them():
    counters = {"broadcast_bytes": 192 * MB, "peak_task_bytes": 192 * MB}

    assert {name: size - compute_values(JOIN)[name] for name, size in compute_values(JOIN, **counters).items()} == {
        EXECUTOR: 192,
        DRIVER: 192,
    }
    assert compute_values(SORT, **counters) == compute_values(SORT)


@pytest.mark.parametrize(("written", "buffer"), [(MB, 33), (900 * MB, 128), (0, 128), (None, 128)])
def test_a_writer_holds_at_most_a_row_group(written, buffer):
    assert compute_values(WRITE, written_bytes=written)[EXECUTOR] == 300 + 2 * buffer


def test_no_heap_is_smaller_than_spark_accepts():
    floors = {name: SPARK.knobs[name].floor for name in (EXECUTOR, DRIVER)}

    assert SPARK.render_settings(floors, CLUSTER) == {EXECUTOR: "512m", DRIVER: "512m"}


COLLECT = Stage("Stage 2", {"ObjectHashAggregate": 1}, 100 * MB, ("worker",))
TASK_CPUS = "spark.task.cpus"


def describe_cluster(**properties):
    return OfflineSpark(properties={"spark.executor.cores": "2"} | properties).identify()[1]


@pytest.mark.parametrize(
    ("stage", "counters", "expected"),
    [
        (COLLECT, {"peak_heap_bytes": 1000 * MB}, 1500),
        (COLLECT, {"peak_heap_bytes": 3500 * MB}, 4096),  # no more than it has succeeded in
        (COLLECT, {}, 4096),
        (replace(JOIN, user_functions=("com.example.Lookup",)), {"peak_heap_bytes": 1000 * MB}, 1500),
        (replace(JOIN, operators={"Window": 1}), {"peak_heap_bytes": 1000 * MB, "collecting_calls": 1}, 1500),
        (replace(JOIN, operators={"SortAggregate": 1}), {"peak_heap_bytes": 1000 * MB, "collecting_calls": 0}, 364),
        (JOIN, {}, 364),
        (JOIN, {"peak_heap_bytes": 2400 * MB}, 364),  # all of it may be garbage in the young generation
        (JOIN, {"peak_heap_bytes": 4000 * MB}, 2314),
    ],
)
def test_the_heap_covers_what_the_jvm_held(stage, counters, expected):
    assert compute_values(stage, **counters)[EXECUTOR] == expected


def test_uncounted_memory_that_was_never_measured_gets_no_size():
    assert set(compute_values(COLLECT, heap_mb=None)) == {DRIVER}


def test_the_drivers_heap_covers_what_the_jvm_held_only_if_it_runs_the_tasks():
    profile = replace(IDLE, peak_heap_bytes=1000 * MB)

    assert (
        SPARK.compute_stage_setup(COLLECT, profile, describe_cluster(**{"spark.master": "local[2]"}))[DRIVER].value
        == 1500
    )
    assert SPARK.compute_stage_setup(COLLECT, profile, CLUSTER)[DRIVER].value == 451


@pytest.mark.parametrize(("cores", "cpus", "slots"), [(2, "0.25", 8), (3, "0.1", 30), (4, "2", 2), (5, "2", 2)])
def test_memory_and_cost_are_for_every_task_slot(cores, cpus, slots):
    cluster = describe_cluster(**{"spark.executor.cores": str(cores), TASK_CPUS: cpus})
    equivalent = describe_cluster(**{"spark.executor.cores": str(slots)})
    profile = replace(IDLE, tasks=80, cpu_seconds=90, peak_task_bytes=60 * MB, heap_mb=None)

    def predict_cost(target):
        return Forecaster(target, {0: (JOIN,)}, {(0, JOIN.name): profile}).predict_cost(
            ConfigOverrides({EXECUTOR: "512m"})
        )

    assert SPARK.compute_stage_setup(JOIN, profile, cluster)[EXECUTOR].value == 300 + slots * 100
    assert SPARK.estimate_stage_resources(JOIN, profile, {}, cluster).held_slots == slots
    assert predict_cost(cluster) == predict_cost(equivalent)


@pytest.mark.parametrize("cpus", ["1", "1.0", "0", "many"])
def test_only_task_cpus_other_than_one_change_the_cluster_key(cpus):
    assert set(CLUSTER.shape) == {"cores", "tasks run in", "memory fraction"}
    assert describe_cluster(**{TASK_CPUS: cpus}).key == CLUSTER.key != describe_cluster(**{TASK_CPUS: "0.5"}).key


@pytest.mark.parametrize(("cpus", "merged_cores"), [("0.5", "4"), ("0.75", None)])
def test_executors_are_merged_only_if_that_adds_no_task_slot(cpus, merged_cores):
    cluster = describe_cluster(**{"spark.executor.instances": "4", TASK_CPUS: cpus})

    assert SPARK.render_settings({EXECUTOR: 800}, cluster).get("spark.executor.cores") == merged_cores
