"""The Hive settings we may change, and the ones that have to move with them."""

import math
import re
from collections.abc import Mapping

from airflow_dejavu.engines.hive import llap
from airflow_dejavu.engines.recovery import EXIT_ON_OUT_OF_MEMORY
from airflow_dejavu.model import GB, MB, Cluster, Effect, Knob

TEZ_OPTIONS = "hive.tez.java.opts"
TEZ_MASTER_OPTIONS = "tez.am.launch.cmd-opts"
TEZ_SORT_BUFFER = "tez.runtime.io.sort.mb"
TEZ_BROADCAST_BUFFER = "tez.runtime.unordered.output.buffer.size-mb"
TEZ_SORTER = "tez.runtime.sorter.class"
TEZ_LARGEST_SPLIT = "tez.grouping.max-size"
MAP_OPTIONS = "mapreduce.map.java.opts"
REDUCE_OPTIONS = "mapreduce.reduce.java.opts"
MR_MASTER_OPTIONS = "yarn.app.mapreduce.am.command-opts"
MR_SORT_BUFFER = "mapreduce.task.io.sort.mb"
SMALL_TABLE = "hive.mapjoin.smalltable.filesize"
AGGREGATED_KEYS = "hive.vectorized.groupby.maxentries"
ALLOCATION_STEP = "yarn.scheduler.minimum-allocation-mb"

TEZ_VERSION = "tez version"  # in a cluster's shape
BROKEN_SORTER_VERSION = "0.10.4"

# What a JVM running Hive needs beside its heap. YARN kills a container that goes over.
OFF_HEAP_MB = 128
MASTER_OFF_HEAP_MB = 160
_SMALLEST_CONTAINER_MB = 256

MAP_JOIN_SIZE = Knob("hive.auto.convert.join.noconditionaltask.size", Effect.SPLITS, floor=MB)
TEZ_CONTAINER = Knob(
    "hive.tez.container.size",
    Effect.WORKER_MEMORY,
    floor=208,
    grows=True,
    moves_rows=True,  # Tez makes as many splits as containers fit, and the map-join size goes with it
    # Without a container size of its own, Tez takes MapReduce's.
    rivals=(
        *(TEZ_OPTIONS, TEZ_SORTER, TEZ_SORT_BUFFER, TEZ_BROADCAST_BUFFER, MAP_JOIN_SIZE.name, AGGREGATED_KEYS),
        *("mapreduce.map.memory.mb", MAP_OPTIONS, "tez.task.resource.memory.mb", "tez.task.launch.cmd-opts"),
    ),
)
TEZ_MASTER = Knob(
    "tez.am.resource.memory.mb", Effect.COORDINATOR_MEMORY, floor=352, grows=True, rivals=(TEZ_MASTER_OPTIONS,)
)
TEZ_SPLIT = Knob(
    "tez.grouping.min-size",
    Effect.SPLITS,
    floor=16 * MB,
    ceiling=256 * MB,
    averaged=True,
    can_fail_job=True,
    role="map",
    rivals=(TEZ_LARGEST_SPLIT, TEZ_SORTER, "tez.grouping.split-count", "tez.grouping.split-waves"),
)
MAP_CONTAINER = Knob(
    "mapreduce.map.memory.mb",
    Effect.WORKER_MEMORY,
    floor=320,
    grows=True,
    moves_rows=True,  # the map-join size goes with it
    role="map",
    rivals=(
        MAP_OPTIONS,
        "mapred.child.java.opts",
        MR_SORT_BUFFER,
        "io.sort.mb",
        MAP_JOIN_SIZE.name,
        SMALL_TABLE,
        AGGREGATED_KEYS,
    ),
)
REDUCE_CONTAINER = Knob(
    "mapreduce.reduce.memory.mb",
    Effect.WORKER_MEMORY,
    floor=320,
    grows=True,
    role="reduce",
    rivals=(REDUCE_OPTIONS, "mapred.child.java.opts"),
)
MR_MASTER = Knob(
    "yarn.app.mapreduce.am.resource.mb", Effect.COORDINATOR_MEMORY, floor=352, grows=True, rivals=(MR_MASTER_OPTIONS,)
)
MR_SPLIT = Knob(
    "mapreduce.input.fileinputformat.split.maxsize",
    Effect.SPLITS,
    floor=16 * MB,
    ceiling=GB,
    averaged=True,
    can_fail_job=True,
    role="map",
    rivals=("mapred.max.split.size", "mapred.min.split.size", "mapreduce.input.fileinputformat.split.minsize"),
)
# A cap, because bytes per reducer divides an estimate that can be wrong a hundredfold.
REDUCERS = Knob(
    "hive.exec.reducers.max",
    Effect.SPLITS,
    floor=3,
    grows=True,
    role="reduce",
    can_fail_job=True,
    rivals=("hive.exec.reducers.bytes.per.reducer", "mapreduce.job.reduces", "mapred.reduce.tasks"),
)
CACHED_SCAN = "cached scan"  # the role of a vertex that reads a table through an LLAP daemon's cache
CACHE = Knob(llap.IO_ENABLED, Effect.SHARED_CACHE, floor=0, role=CACHED_SCAN)

BY_ENGINE = {
    "tez": (TEZ_CONTAINER, TEZ_MASTER, TEZ_SPLIT, REDUCERS, MAP_JOIN_SIZE),
    "mr": (MAP_CONTAINER, REDUCE_CONTAINER, MR_MASTER, MR_SPLIT, REDUCERS, MAP_JOIN_SIZE),
}
KNOBS = {knob.name: knob for knobs in BY_ENGINE.values() for knob in knobs} | {CACHE.name: CACHE}

# Where each container's heap is set.
JAVA_OPTIONS = {
    TEZ_CONTAINER: TEZ_OPTIONS,
    TEZ_MASTER: TEZ_MASTER_OPTIONS,
    MAP_CONTAINER: MAP_OPTIONS,
    REDUCE_CONTAINER: REDUCE_OPTIONS,
    MR_MASTER: MR_MASTER_OPTIONS,
}
# Vectorized aggregation keeps up to a million keys by default, whatever the heap.
_KEYS_PER_MB = 256
# The most that each setting may be, per MB of its container's heap.
PER_HEAP_MB: Mapping[Knob, Mapping[str, float]] = {
    TEZ_CONTAINER: {
        TEZ_SORT_BUFFER: 1 / 5,
        TEZ_BROADCAST_BUFFER: 1 / 16,
        MAP_JOIN_SIZE.name: MB / 3,
        AGGREGATED_KEYS: _KEYS_PER_MB,
    },
    # MapReduce compares these two with the size of files, which grow tenfold as a hash table.
    MAP_CONTAINER: {
        MR_SORT_BUFFER: 1 / 5,
        MAP_JOIN_SIZE.name: MB / 10,
        SMALL_TABLE: MB / 10,
        AGGREGATED_KEYS: _KEYS_PER_MB,
    },
}
_HEAP_SIZING = re.compile(r"-Xm[xsn]\S+|-XX:(?:(?:Max)?NewSize|(?:Max|Initial)HeapSize)=\S+")


def render_settings(values: Mapping[str, int], cluster: Cluster) -> dict[str, str]:
    settings = {name: str(value) for name, value in values.items() if KNOBS[name] not in JAVA_OPTIONS}
    if CACHE.name in values:
        settings[CACHE.name] = "true" if values[CACHE.name] else "false"
    if TEZ_SPLIT.name in values:  # Tez fails a query whose smallest split exceeds its largest
        settings[TEZ_LARGEST_SPLIT] = str(max(values[TEZ_SPLIT.name], int(cluster.shape[TEZ_LARGEST_SPLIT])))
    for knob, options in JAVA_OPTIONS.items():
        if knob.name not in values:
            continue
        container = round_allocation_mb(
            max(values[knob.name], knob.floor, _SMALLEST_CONTAINER_MB), int(cluster.shape[ALLOCATION_STEP])
        )
        if container >= cluster.defaults[knob.name]:
            continue  # the cluster's own heap and buffers suit its own container
        heap = compute_heap_mb(knob, container)
        settings[knob.name] = str(container)
        # Lack of memory must end the JVM: json_tuple, for one, catches the error and emits NULLs.
        own_options = [EXIT_ON_OUT_OF_MEMORY, f"-Xmx{heap}m"]
        settings[options] = " ".join([*_HEAP_SIZING.sub("", cluster.shape[options]).split(), *own_options])
        for key, per_heap_mb in PER_HEAP_MB.get(knob, {}).items():
            limit, current = int(heap * per_heap_mb), int(settings.get(key, cluster.shape[key]))
            # The server may not have the tez-site.xml that tasks read, so Tez's buffers are always set.
            if limit < current or key.startswith("tez."):
                settings[key] = str(min(limit, current))
    # A smaller buffer or a larger split makes a sort spill. After a spill, the pipelined sorter of one release can
    # fall to one record per span and never finish (TEZ-4577).
    spills_more = TEZ_SORT_BUFFER in settings or TEZ_SPLIT.name in settings
    if spills_more and cluster.shape[TEZ_VERSION] == BROKEN_SORTER_VERSION:
        settings[TEZ_SORTER] = "LEGACY"
    return settings


def round_allocation_mb(requested: int, step: int) -> int:
    return math.ceil(requested / step) * step


def compute_heap_mb(knob: Knob, container: int) -> int:
    off_heap = MASTER_OFF_HEAP_MB if knob.effect is Effect.COORDINATOR_MEMORY else OFF_HEAP_MB
    return min(container - off_heap, int(container * 0.8))
