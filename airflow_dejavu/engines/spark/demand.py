"""Predicts what a Spark stage takes under some settings."""

from collections.abc import Mapping

from airflow_dejavu.engines.spark import knobs
from airflow_dejavu.engines.spark.model import estimate_working_mb
from airflow_dejavu.model import MB, Cluster, Profile, Stage, StageResourceEstimate

_TASK_START_SECONDS = 0.01
_SPILL_BYTES_PER_SECOND = 100 * MB


def estimate_stage_resources(
    stage: Stage, profile: Profile, settings: Mapping[str, str], cluster: Cluster
) -> StageResourceEstimate:
    values = cluster.usual | dict(settings)
    slots = knobs.count_slots(
        knobs.parse_core_count(settings.get(knobs.EXECUTOR_CORES, cluster.shape["cores"])), values
    )
    in_driver = cluster.shape["tasks run in"] == "driver"
    role = "driver" if in_driver else "executor"
    tasks = profile.tasks or 1
    if "reduce" in stage.roles:  # adaptive execution merges partitions, and never adds any
        tasks = min(tasks, int(values.get(knobs.PARTITIONS.name, tasks)))
    spilled = float(profile.spill_bytes or 0)
    if f"spark.{role}.memory" in values:
        room = (knobs.get_heap_mb(values, role) - knobs.RESERVED_MB) * float(cluster.shape["memory fraction"]) / slots
        spilled = max(0, estimate_working_mb(stage, profile, cluster) - room) * MB * tasks
    seconds = (profile.cpu_seconds or 0) + tasks * _TASK_START_SECONDS + spilled / _SPILL_BYTES_PER_SECOND
    slot_gb = knobs.compute_container_gb(values, role) / slots
    if not cluster.settings_at_launch:
        return StageResourceEstimate(seconds, slot_gb)
    executors = int(cluster.shape.get(knobs.EXECUTORS, 1))
    held_slots = knobs.count_slots(knobs.parse_core_count(cluster.shape["cores"]), values) * executors
    return StageResourceEstimate(
        seconds, slot_gb, 0 if in_driver else knobs.compute_container_gb(values, "driver"), held_slots
    )
