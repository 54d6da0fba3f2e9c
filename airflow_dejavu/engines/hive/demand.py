"""Predicts what a Hive stage takes under some settings."""

import math
from collections.abc import Mapping

from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.engines.hive.configuration import ENGINE
from airflow_dejavu.model import MB, Cluster, Knob, Profile, Stage, StageResourceEstimate

# Tez reuses containers; MapReduce starts a JVM for each task.
_TASK_START_SECONDS = {"tez": 0.3, "mr": 2.0}
_SPILL_BYTES_PER_SECOND = 50 * MB  # written, and read back for the merge
_USUAL_SPLIT = 128 * MB
_SHUFFLED_PER_REDUCER = 32 * MB  # Hive gives each 256 MB of an estimate that is about eight times too large


def estimate_stage_resources(
    stage: Stage, profile: Profile, settings: Mapping[str, str], cluster: Cluster
) -> StageResourceEstimate:
    values, engine = cluster.usual | dict(settings), cluster.shape[ENGINE]
    on_tez, maps = engine == "tez", "map" in stage.roles

    def get_container_gb(knob: Knob) -> float:
        # A size that may not be set is not recorded. Leaving it out changes no difference between two setups.
        return knobs.round_allocation_mb(int(values.get(knob.name, 0)), int(values[knobs.ALLOCATION_STEP])) / 1024

    tasks = 0
    if maps:
        scanned = (stage.input_bytes or 0) - stage.held_bytes
        split = int(values.get((knobs.TEZ_SPLIT if on_tez else knobs.MR_SPLIT).name, _USUAL_SPLIT))
        tasks = max(1, min(math.ceil(scanned / split), profile.tasks or math.ceil(scanned / _USUAL_SPLIT)))
    buffer = int(values.get(knobs.TEZ_SORT_BUFFER if on_tez else knobs.MR_SORT_BUFFER, 100)) * MB
    sent = profile.shuffle_write_bytes or 0
    spilled = sent if sent > buffer * max(tasks, 1) else 0
    if "reduce" in stage.roles:
        expected = 1 + (profile.shuffle_read_bytes or 0) // _SHUFFLED_PER_REDUCER
        tasks += min(expected, int(values.get(knobs.REDUCERS.name, expected)))
    seconds = (profile.cpu_seconds or 0) + tasks * _TASK_START_SECONDS[engine] + spilled / _SPILL_BYTES_PER_SECOND
    if on_tez:
        return StageResourceEstimate(seconds, get_container_gb(knobs.TEZ_CONTAINER), get_container_gb(knobs.TEZ_MASTER))
    return StageResourceEstimate(
        seconds,
        get_container_gb(knobs.MAP_CONTAINER if maps else knobs.REDUCE_CONTAINER),
        get_container_gb(knobs.MR_MASTER),
    )
