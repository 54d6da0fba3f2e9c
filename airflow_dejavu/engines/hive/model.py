"""Computes the memory and parallelism that a Hive stage needs from its profile."""

import math

from airflow_dejavu.engines.hive import knobs, llap
from airflow_dejavu.engines.hive.configuration import ENGINE
from airflow_dejavu.model import MB, Choice, Cluster, Knob, Profile, Setup, Stage

# Sorting, merging and partial aggregation shrink to the heap they are given, and spill.
# What cannot shrink is a map join's hash table, collected values, and the buffers of readers and writers.
_MULTIPLYING = {"UDTF", "Join", "MergeJoin"}  # may write far more rows than they are sent
_BUFFER_MB = 24  # what is worth giving to a large sort, and again to a large scan
_WRITER_MB = 192  # an ORC stripe or a Parquet row group, with its dictionaries
_WINDOW_ROWS = 25_600  # of a window's partition stay in memory; the rest go to disk
_USUAL_ROW_BYTES = 256
_OLD_GENERATION = 2 / 3  # of a heap: where a hash table has to fit
_FILE_EXPANSION = 10  # as Java objects
_THRASHING = 0.5  # share of CPU time in garbage collection
_SPLIT_CPU_SECONDS = 10  # starting a task costs about two
_REDUCER_MB = 64
_REDUCER_CPU_SECONDS = 30
_TASKS_PER_MASTER_MB = 10
_WELL_CACHED = 0.25  # of a scan's bytes
_SURELY_FITS = 0.02  # of the cache, whatever the data grows to in it
_FAST_STORAGE = 500 * MB  # a second, to one reader


def compute_stage_setup(stage: Stage, profile: Profile, cluster: Cluster) -> Setup:
    if llap.has_daemons(cluster):
        choice = (
            _choose_cache_use(profile)
            if knobs.CACHE.name in cluster.defaults and knobs.CACHE.applies_to_stage(stage)
            else None
        )
        return {knobs.CACHE.name: choice} if choice else {}
    on_tez = cluster.shape[ENGINE] == "tez"
    setup = {}
    for knob in knobs.BY_ENGINE[cluster.shape[ENGINE]]:
        if knob.name not in cluster.defaults or not knob.applies_to_stage(stage):
            continue
        default = cluster.defaults[knob.name]
        if knob in (knobs.TEZ_MASTER, knobs.MR_MASTER):
            choice = _size_master(knob, stage, profile)
        elif knob in (knobs.TEZ_SPLIT, knobs.MR_SPLIT):
            choice = _choose_split_size(knob, stage, profile, default)
        elif knob is knobs.REDUCERS:
            choice = _choose_reducer_count(profile)
        elif knob is knobs.MAP_JOIN_SIZE:
            choice = _choose_map_join_size(
                stage, profile, cluster, knobs.TEZ_CONTAINER if on_tez else knobs.MAP_CONTAINER
            )
        else:
            choice = _size_container(knob, stage, profile, cluster)
        if choice:
            setup[knob.name] = choice
    return setup


def _choose_cache_use(profile: Profile) -> Choice | None:
    """Whether a scan should use the daemons' cache. A run that bypassed it does not show the room it would take."""
    hit, missed, size = profile.cache_hit_bytes or 0, profile.cache_miss_bytes or 0, profile.cache_size_bytes
    read = hit + missed or profile.storage_bytes
    if not (read and size):
        return Choice(1, "what it takes of the cache has not been measured")
    if hit >= _WELL_CACHED * read:
        return Choice(1, f"finds {hit / read:.0%} of what it reads in the cache")
    room = read * (profile.cache_taken_bytes or missed) / missed if missed else read
    needs = f"needs {room / MB:.0f} MB of a {size / MB:.0f} MB cache"
    if room > size:
        return Choice(0, f"{needs}, so it would evict what others reuse and keep nothing for its next run")
    speed = missed / profile.storage_seconds if profile.storage_seconds else 0
    if room > size / 2 and speed > _FAST_STORAGE:
        return Choice(0, f"{needs}, and gains little from it: storage delivers {speed / MB:.0f} MB a second")
    if missed or read < _SURELY_FITS * size:
        return Choice(1, f"{needs}, and may find its data there next time")
    return None


def _size_container(knob: Knob, stage: Stage, profile: Profile, cluster: Cluster) -> Choice:
    """Where the profile is silent, as for an alternative that Hive did not take, the plan's sizes stand in."""
    default = cluster.defaults[knob.name]
    if (profile.gc_seconds or 0) > max(10, _THRASHING * (profile.cpu_seconds or 0)):
        return Choice(default, f"already spends {profile.gc_seconds:.0f} s collecting garbage")
    maps = "map" in stage.roles and knob is not knobs.REDUCE_CONTAINER
    input_mb = (stage.input_bytes or 0) / MB
    needs = {}
    # Counts do not say on which side of a MapReduce job a writer is, so both make room for it.
    if writers := stage.operators.get("ColumnarWriter"):
        if "DynamicPartition" in stage.operators:
            return Choice(default, "keeps a columnar file open for every partition it writes")
        # A reducer writes about what it is sent, which after an aggregate is far less than the tables hold.
        sent = None if "map" in stage.roles or _MULTIPLYING & stage.operators.keys() else profile.shuffle_read_bytes
        written_mb = math.inf if sent is None else (sent + (profile.broadcast_bytes or 0)) / MB
        needs["writers"] = writers * min(_WRITER_MB, _BUFFER_MB + min(2 * input_mb, written_mb))
    if "CollectingAggregate" in stage.operators:
        # Hive flushes a hash aggregate by an estimate that leaves these values out, and never spills one group.
        collected = profile.shuffle_write_bytes if maps else profile.shuffle_read_bytes
        if collected is None:
            return Choice(default, "an aggregate collects values, and their size has not been measured")
        needs["collected values"] = collected / MB * _FILE_EXPANSION / _OLD_GENERATION
    if "PTF" in stage.operators and "reduce" in stage.roles:
        needs["windows"] = stage.operators["PTF"] * _estimate_window_bytes(stage, profile) * _FILE_EXPANSION / MB
    if knob is not knobs.REDUCE_CONTAINER:
        needs["hash tables"] = _hash_table_mb(stage, profile, cluster) / _OLD_GENERATION
    if maps:
        needs["reading"] = min(_BUFFER_MB, input_mb / 8)
    shuffled = (profile.shuffle_write_bytes, profile.shuffle_read_bytes)
    needs["sorting"] = min(
        _BUFFER_MB, input_mb if None in shuffled else max(filter(None, shuffled), default=0) / MB / 4
    )
    reason = ", ".join(f"{size:.0f} MB for {purpose}" for purpose, size in needs.items() if size >= 1)
    return Choice(knob.floor + math.ceil(sum(needs.values())), reason or "holds next to nothing")


def _estimate_window_bytes(stage: Stage, profile: Profile) -> float:
    if profile.records_in and profile.shuffle_read_bytes:
        return profile.shuffle_read_bytes * min(1, _WINDOW_ROWS / profile.records_in)
    return min(_WINDOW_ROWS * _USUAL_ROW_BYTES, stage.input_bytes or 0)


def _hash_table_mb(stage: Stage, profile: Profile, cluster: Cluster) -> float:
    if "MapJoin" not in stage.operators:
        return 0
    if profile.broadcast_bytes is not None:
        return profile.broadcast_bytes / MB
    held = stage.held_bytes
    if cluster.shape[ENGINE] == "mr":  # it loads no more files than this, however much went into making them
        held = min(held, max(int(cluster.shape[knobs.SMALL_TABLE]), cluster.defaults.get(knobs.MAP_JOIN_SIZE.name, 0)))
    # The whole process was no larger than its peak.
    return min(held * _FILE_EXPANSION, profile.peak_task_bytes or math.inf) / MB


def _choose_map_join_size(stage: Stage, profile: Profile, cluster: Cluster, container: Knob) -> Choice | None:
    """Lowered only for a hash table that crowds even the cluster's own container."""
    if container.name not in cluster.defaults:
        return None
    default = cluster.defaults[knobs.MAP_JOIN_SIZE.name]
    table_mb = _hash_table_mb(stage, profile, cluster)
    room_mb = knobs.compute_heap_mb(container, cluster.defaults[container.name]) * _OLD_GENERATION
    if profile.broadcast_bytes is None or table_mb <= room_mb:
        return Choice(default, "its joins fit in memory")
    size = max(knobs.MAP_JOIN_SIZE.floor, int(default * room_mb / table_mb))
    return Choice(size, f"{table_mb:.0f} MB of hash tables, with room for {room_mb:.0f}")


def _size_master(knob: Knob, stage: Stage, profile: Profile) -> Choice:
    # Tez does not log a reducer's tasks; it has about one for every 256 MB.
    tasks = profile.tasks or 1 + (stage.input_bytes or 0) // (256 * MB)
    return Choice(knob.floor + math.ceil(tasks / _TASKS_PER_MASTER_MB), f"tasks to keep track of: {tasks}")


def _choose_split_size(knob: Knob, stage: Stage, profile: Profile, default: int) -> Choice | None:
    if profile.cpu_seconds is None or stage.input_bytes is None:
        return None
    scanned = stage.input_bytes - stage.held_bytes
    if scanned <= default or not profile.cpu_seconds:
        return Choice(default, "reads a single split")
    per_second = scanned / profile.cpu_seconds
    size = min(max(default, int(per_second * _SPLIT_CPU_SECONDS) // MB * MB), knob.get_max_value(default))
    return Choice(size, f"a task reads {per_second / MB:.0f} MB a second, and should work for {_SPLIT_CPU_SECONDS} s")


def _choose_reducer_count(profile: Profile) -> Choice | None:
    if profile.shuffle_read_bytes is None or profile.cpu_seconds is None:
        return None
    shuffled_mb = profile.shuffle_read_bytes / MB
    count = math.ceil(max(knobs.REDUCERS.floor, shuffled_mb / _REDUCER_MB, profile.cpu_seconds / _REDUCER_CPU_SECONDS))
    return Choice(count, f"{shuffled_mb:.0f} MB shuffled, {profile.cpu_seconds:.0f} s of CPU time")
