"""Computes the memory and partitions that a Spark stage needs from its profile."""

import math

from airflow_dejavu.engines.spark.knobs import (
    DRIVER_MEMORY,
    EXECUTOR_MEMORY,
    PARTITIONS,
    RESERVED_MB,
    count_slots,
    parse_core_count,
)
from airflow_dejavu.model import MB, Choice, Cluster, Profile, Setup, Stage

_PARTITION_MB = 32  # of compressed shuffle data
_EXPANSION = 6  # rows in memory with their index, against compressed
_RESULT_EXPANSION = 20  # rows as strings in the driver, against compressed
_INDEX_BYTES_PER_ROW = 32  # of a radix sort
_SMALLEST_ROW_BYTES = 20
_LARGEST_PAGE_MB = 64
_PAGE_TAKERS = ("Sort", "Window", "HashAggregate", "ShuffledHashJoin", "BroadcastHashJoin")
# Buffers that Spark's memory manager does not count, per running task.
_FILE_BUFFER_MB = 32
_ROW_GROUP_MB = 128
# These keep JVM objects, which the memory manager does not count.
_OBJECT_HOLDERS = frozenset({"ObjectHashAggregate", "MapGroups", "MapPartitions", "CoGroup"})
_GROUP_BUFFERS = frozenset({"SortAggregate", "Window"})  # likewise, if an aggregate collects values
_MAX_YOUNG_SHARE = 0.6  # of a heap, under G1; other collectors' young generation is smaller
_MIN_OLD_SHARE = 2 / 3  # of a heap, under the serial and the parallel collector


def compute_stage_setup(stage: Stage, profile: Profile, cluster: Cluster) -> Setup:
    setup = {}
    partitions = _choose_partition_count(profile) if "reduce" in stage.roles else None
    if partitions:
        setup[PARTITIONS.name] = partitions
    if profile.peak_task_bytes is None or profile.spill_bytes is None or profile.broadcast_bytes is None:
        return setup

    slots = count_slots(parse_core_count(cluster.shape["cores"]), cluster.shape)
    task_mb = estimate_working_mb(stage, profile, cluster)
    if partitions and profile.shuffle_read_bytes and partitions.value < (profile.tasks or 0):
        task_mb = max(task_mb, _EXPANSION * profile.shuffle_read_bytes / MB / partitions.value)
    # A profile has all of its statement's broadcasts. Only joins answer for them, as other stages lend their setups
    # to statements that have none. Adaptive execution can turn any join into a broadcast.
    joins = any(operator.endswith("Join") for operator in stage.operators)
    running_mb, broadcast_mb = slots * task_mb, profile.broadcast_bytes / MB if joins else 0
    # Tasks can evict broadcasts from the managed memory, but for a half of it. They stay in the heap all the same.
    managed_mb = (running_mb + min(broadcast_mb, running_mb)) / float(cluster.shape["memory fraction"])
    tasks_mb = max(managed_mb, running_mb + broadcast_mb + slots * _estimate_buffers_mb(stage, profile))
    tasks_reason = f"{slots} tasks at once of {task_mb:.0f} MB each, and {broadcast_mb:.0f} MB broadcast"
    setup[EXECUTOR_MEMORY.name] = Choice(EXECUTOR_MEMORY.floor + math.ceil(tasks_mb), tasks_reason)

    if profile.result_bytes is not None:
        result_mb = profile.result_bytes / MB
        if "BroadcastExchange" in stage.operators:  # as rows, and as the table that is built of them
            collected_mb = 2 * min(profile.broadcast_bytes / MB, _EXPANSION * result_mb)
        else:
            collected_mb = _RESULT_EXPANSION * result_mb
        driver_mb = broadcast_mb + collected_mb + (profile.tasks or 0) / 50
        reason = f"builds {broadcast_mb:.0f} MB of broadcasts and collects {result_mb:.0f} MB"
        if cluster.shape["tasks run in"] == "driver":
            driver_mb, reason = driver_mb + tasks_mb, f"runs {tasks_reason}"
        setup[DRIVER_MEMORY.name] = Choice(DRIVER_MEMORY.floor + math.ceil(driver_mb), reason)

    measured = _compute_measured_heap(stage, profile)
    in_driver = cluster.shape["tasks run in"] == "driver"
    for name in {EXECUTOR_MEMORY.name, *([DRIVER_MEMORY.name] if in_driver else [])} & setup.keys():
        if measured:
            setup[name] = max(setup[name], measured, key=lambda choice: choice.value)
        elif _has_uncounted_memory(stage, profile):
            del setup[name]
    return setup


def _has_uncounted_memory(stage: Stage, profile: Profile) -> bool:
    operators = _OBJECT_HOLDERS | _GROUP_BUFFERS if profile.collecting_calls else _OBJECT_HOLDERS
    return bool(stage.user_functions) or not operators.isdisjoint(stage.operators)


def _compute_measured_heap(stage: Stage, profile: Profile) -> Choice | None:
    """The heap that the JVM's own metrics call for. At most `profile.heap_mb`, in which the stage has succeeded.

    The peak includes garbage. Where Spark's counters miss what the stage holds, all of it is taken to be live.
    Elsewhere only the part that cannot have been in the young generation is.
    """
    if not profile.heap_mb:
        return None
    is_uncounted = _has_uncounted_memory(stage, profile)
    if profile.peak_heap_bytes is None:
        reason = "holds objects that Spark does not count, and its executor metrics are unknown"
        return Choice(profile.heap_mb, reason) if is_uncounted else None
    peak_mb = profile.peak_heap_bytes / MB
    if is_uncounted:
        reason = f"holds objects that Spark does not count; the JVM's heap peaked at {peak_mb:.0f} MB"
        return Choice(min(profile.heap_mb, math.ceil(peak_mb / _MIN_OLD_SHARE)), reason)
    old_mb = max(0, min(peak_mb, profile.heap_mb) - _MAX_YOUNG_SHARE * profile.heap_mb)
    return Choice(math.ceil(old_mb / _MIN_OLD_SHARE), f"the JVM's old generation held at least {old_mb:.0f} MB")


def estimate_working_mb(stage: Stage, profile: Profile, cluster: Cluster) -> float:
    """What its hungriest task needs so as not to spill.

    Spark's peak also counts the broadcasts that a task reads, and a whole page for each sort or hash table, however
    empty. Pages shrink with the heap. So what passed through the task says how much of that it needs.
    """
    peak_mb, tasks = (profile.peak_task_bytes or 0) / MB, max(profile.tasks or 1, 1)
    share = max(profile.largest_task_share or 0, 1 / tasks)
    if profile.spill_bytes:
        held_mb = peak_mb + share * profile.spill_bytes / MB
        return held_mb + (
            _sort_index_mb(share * (profile.records_in or 0), held_mb) if "Sort" in stage.operators else 0
        )
    if not profile.heap_mb:
        return peak_mb
    room_mb = max(1, profile.heap_mb - RESERVED_MB) * float(cluster.shape["memory fraction"]) / 2
    page_mb = min(
        _LARGEST_PAGE_MB, 2.0 ** math.ceil(math.log2(room_mb / parse_core_count(cluster.shape["cores"]) / 16))
    )
    pages = max(1, sum(stage.operators.get(operator, 0) for operator in _PAGE_TAKERS))
    surely_mb = peak_mb - (profile.broadcast_bytes or 0) / MB - pages * page_mb
    passed = sum(filter(None, (profile.shuffle_read_bytes, profile.shuffle_write_bytes, profile.written_bytes)))
    return max(surely_mb, min(peak_mb, _EXPANSION * share * passed / MB))


def _sort_index_mb(received_rows: float, held_mb: float) -> float:
    """Spark does not count it as spilled. It grows by doubling, with the old one still held."""
    rows = min(received_rows, held_mb * MB / _SMALLEST_ROW_BYTES)
    return 1.5 * 2.0 ** int(rows * _INDEX_BYTES_PER_ROW).bit_length() / MB


def _estimate_buffers_mb(stage: Stage, profile: Profile) -> float:
    if "Write" not in stage.operators:
        return _FILE_BUFFER_MB
    # Some kinds of target do not report what they are sent.
    return min(_ROW_GROUP_MB, _FILE_BUFFER_MB + (profile.written_bytes or math.inf) / MB)


def _choose_partition_count(profile: Profile) -> Choice | None:
    if profile.shuffle_read_bytes is None or profile.tasks is None:
        return None
    shuffled_mb = profile.shuffle_read_bytes / MB
    # Keep the parallelism that the stage had, as long as each task gets a megabyte to work on.
    count = max(PARTITIONS.floor, math.ceil(shuffled_mb / _PARTITION_MB), min(profile.tasks, math.ceil(shuffled_mb)))
    return Choice(count, f"{shuffled_mb:.1f} MB shuffled")
