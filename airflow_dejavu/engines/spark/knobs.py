"""The Spark settings we may change, and the values they have on a cluster."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction

from airflow_dejavu.engines.spark.units import parse_memory_mb
from airflow_dejavu.model import Cluster, Effect, Knob

RESERVED_MB = 300  # of every heap, by Spark
HEAP_STEP_MB = 64

EXECUTOR_MEMORY = Knob("spark.executor.memory", Effect.WORKER_MEMORY, floor=RESERVED_MB, grows=True)
DRIVER_MEMORY = Knob("spark.driver.memory", Effect.COORDINATOR_MEMORY, floor=450, grows=True)
PARTITIONS = Knob(
    "spark.sql.shuffle.partitions",
    Effect.SPLITS,
    floor=2,  # with one, Spark plans fewer exchanges
    ceiling=2000,  # above this, map statuses lose the sizes that adaptive execution needs
    grows=True,
    role="reduce",
    can_fail_job=True,  # each of fewer partitions needs more memory
    rivals=(
        "spark.sql.adaptive.coalescePartitions.initialPartitionNum",
        "mapred.reduce.tasks",
        "mapreduce.job.reduces",
    ),
)
KNOBS = {knob.name: knob for knob in (EXECUTOR_MEMORY, DRIVER_MEMORY, PARTITIONS)}

EXECUTOR_CORES = "spark.executor.cores"
TASK_CPUS = "spark.task.cpus"  # in a cluster's shape only if it is not 1, because the shape is part of its key
EXECUTORS = "executors"  # in a cluster's shape

_INSTANCES = "spark.executor.instances"
# What an executor gets whatever its cores.
_PER_EXECUTOR = re.compile(
    r"spark\.(kubernetes\.executor\.((limit|request)\.cores|podTemplateFile)|executor\.resource\..+)"
)
_MOST_CORES = "most cores"
_FAT_CORES = 4  # YARN grants no more by default
_UNKNOWN_CORES = 16
_SMALLEST_HEAP_MB = 512  # Spark refuses to start with less than 450 MB outside the survivor space
_MINIMUM_OVERHEAD = "384m"


def describe_cluster(
    properties: Mapping[str, str], address: str, version: str, at_launch: bool, may_merge: bool = True
) -> Cluster:
    master = properties.get("spark.master", "local[*]")
    local = re.fullmatch(r"local(?:\[(\d+|\*).*)?", master)
    worker = re.fullmatch(r"local-cluster\[\d+, *(\d+),.*", master)
    # Standalone executors take every core of a worker, however many that is.
    usual_cores = worker[1] if worker else "1" if master.startswith(("yarn", "k8s")) else "*"
    return Cluster(
        "spark",
        version,
        address,
        defaults=read_knob_values(properties, at_launch),
        shape={
            "cores": (local[1] or "1") if local else properties.get("spark.executor.cores", usual_cores),
            "tasks run in": "driver" if local else "executors",
            "memory fraction": properties.get("spark.memory.fraction", "0.6"),
            **({TASK_CPUS: properties[TASK_CPUS].strip()} if get_task_cpus(properties) != 1 else {}),
            **(_describe_thin_executors(properties) if at_launch and may_merge else {}),
        },
        settings_at_launch=at_launch,
        deletes_target_first=properties.get("spark.sql.sources.partitionOverwriteMode", "").lower() != "dynamic",
        atomic_writes=not any(_commits_by_task(key, value.strip().lower()) for key, value in properties.items()),
    )


def _commits_by_task(key: str, value: str) -> bool:
    """Such a committer moves a task's files into the target as soon as the task ends. EMR adds suffixes to the key."""
    version_2 = "fileoutputcommitter.algorithm.version" in key and value != "1"
    return version_2 or (".optimized.committer." in key and value == "true")


def _describe_thin_executors(properties: Mapping[str, str]) -> dict[str, str]:
    """Where their number is fixed, and it is known that larger ones would be granted."""
    master = properties.get("spark.master", "")
    switches = (properties.get(f"spark.{name}.enabled", "").lower() for name in ("dynamicAllocation", "memory.offHeap"))
    if "true" in switches or any(map(_PER_EXECUTOR.fullmatch, properties)):
        return {}
    if (workers := re.fullmatch(r"local-cluster\[(\d+), *(\d+),.*", master)) and "spark.cores.max" not in properties:
        most = int(workers[2])
        count = int(workers[1]) * (most // parse_core_count(properties.get(EXECUTOR_CORES, workers[2])))
    elif master.startswith(("yarn", "k8s")) and properties.get(_INSTANCES, "").isdigit():
        count, most = int(properties[_INSTANCES]), _FAT_CORES
    else:
        return {}
    cores = parse_core_count(properties.get(EXECUTOR_CORES, workers[2] if workers else "1"))
    # Leftover fractions of cores would add up to more task slots than the merged heap was sized for.
    thin = count > 1 and 2 * cores <= most and cores % get_task_cpus(properties) == 0
    return {EXECUTORS: str(count), _MOST_CORES: str(min(most, _FAT_CORES))} if thin else {}


def read_knob_values(properties: Mapping[str, str], at_launch: bool) -> dict[str, int]:
    values = {}
    if PARTITIONS.rivals[0] not in properties:  # it would override ours
        values[PARTITIONS.name] = int(properties.get(PARTITIONS.name, 200))
    if at_launch:
        values[DRIVER_MEMORY.name] = get_heap_mb(properties, "driver")
        if not re.fullmatch(r"local(\[.*)?", properties.get("spark.master", "local")):
            values[EXECUTOR_MEMORY.name] = get_heap_mb(properties, "executor")
    # A JVM does not start if its initial heap or young generation exceeds its maximum.
    for role in ("driver", "executor"):
        options = (properties.get(f"spark.{role}.{kind}JavaOptions", "") for kind in ("default", "extra"))
        if re.search(r"-Xm[sn]|NewSize|InitialHeapSize", " ".join(options)):
            values.pop(f"spark.{role}.memory", None)
    return values


def render_settings(values: Mapping[str, int], cluster: Cluster) -> dict[str, str]:
    settings = {}
    if (merged := _count_merged_executors(values, cluster)) > 1:
        values = {**values, EXECUTOR_MEMORY.name: compute_merged_heap(values[EXECUTOR_MEMORY.name], merged)}
        settings[EXECUTOR_CORES] = str(merged * int(cluster.shape["cores"]))
        settings[_INSTANCES] = str(int(cluster.shape[EXECUTORS]) // merged)
    for name, value in values.items():
        if KNOBS[name].effect is Effect.SPLITS:
            settings[name] = str(value)
        else:
            settings[name] = f"{min(round_heap_mb(value), cluster.defaults[name])}m"
    return settings


def round_heap_mb(mb: int) -> int:
    return max(_SMALLEST_HEAP_MB, math.ceil(mb / HEAP_STEP_MB) * HEAP_STEP_MB)


def _count_merged_executors(values: Mapping[str, int], cluster: Cluster) -> int:
    """Into one with all their cores, which pays once for a JVM and for each broadcast."""
    if EXECUTORS not in cluster.shape or EXECUTOR_MEMORY.name not in values:
        return 1
    possible = (
        count
        for count in range(2, int(cluster.shape[_MOST_CORES]) // int(cluster.shape["cores"]) + 1)
        if int(cluster.shape[EXECUTORS]) % count == 0
        and compute_merged_heap(values[EXECUTOR_MEMORY.name], count) <= cluster.defaults[EXECUTOR_MEMORY.name]
    )
    return max(possible, default=1)


def compute_merged_heap(heap: int, executors: int) -> int:
    return RESERVED_MB + executors * max(0, heap - RESERVED_MB)


def parse_core_count(configured: str) -> int:
    return int(configured) if configured.isdigit() else _UNKNOWN_CORES


def get_task_cpus(properties: Mapping[str, str]) -> Fraction:
    """1 for a value that is not a positive number, with which Spark does not start."""
    try:
        cpus = Fraction(properties.get(TASK_CPUS, "1"))
    except ValueError, ZeroDivisionError:
        return Fraction(1)
    return cpus if cpus > 0 else Fraction(1)


def count_slots(cores: int, properties: Mapping[str, str]) -> int:
    """How many tasks an executor with `cores` runs at once, under the `spark.task.cpus` of `properties`."""
    return max(1, cores // get_task_cpus(properties))


def compute_container_gb(properties: Mapping[str, str], role: str) -> float:
    """Heap, overhead and off-heap memory of the "driver" or an "executor", as a cluster manager would reserve it."""
    heap = get_heap_mb(properties, role)
    if explicit := properties.get(f"spark.{role}.memoryOverhead"):
        overhead = parse_memory_mb(explicit)
    else:
        minimum = parse_memory_mb(properties.get(f"spark.{role}.minMemoryOverhead", _MINIMUM_OVERHEAD))
        overhead = max(minimum, int(heap * float(properties.get(f"spark.{role}.memoryOverheadFactor", 0.1))))
    if role == "executor" and properties.get("spark.memory.offHeap.enabled") == "true":
        size = properties.get("spark.memory.offHeap.size", "0")
        overhead += parse_memory_mb(f"{size}b" if size.isdigit() else size)
    return (heap + overhead) / 1024


def get_heap_mb(properties: Mapping[str, str], role: str) -> int:
    return parse_memory_mb(properties.get(f"spark.{role}.memory", "1g"))
