"""Joins that shuffle both sides, though one is small enough to broadcast."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from airflow_dejavu.advice.finding import Saving
from airflow_dejavu.advice.task_model import MeasuredStage, TaskModel
from airflow_dejavu.model import MB, Stage
from airflow_dejavu.reporting.formatting import format_size

_SHUFFLE_BYTES_PER_SECOND = 20 * MB  # compressed: partitioned, written and read back by one core


class MissedBroadcast(NamedTuple):
    statement: int
    side: Stage
    evidence: str
    saving: Saving


def find_missed_broadcasts(model: TaskModel) -> Iterator[MissedBroadcast]:
    for index, stage, profile in model.task.iterate_measured_stages():
        if not model.advice_rules.has_shuffle_join(stage.operators):
            continue
        sides = (
            source for source in model.task.plans[index] if source.name in stage.upstream and _is_small(model, source)
        )
        # One without statistics first, as that is a cause.
        if side := min(sides, key=lambda side: (not side.unestimated, side.input_bytes), default=None):
            shuffled, stage_label = (
                profile.shuffle_read_bytes,
                model.describe_stage(MeasuredStage(index, stage, profile)),
            )
            evidence = (
                f"{model.task} shuffles {format_size(shuffled)} for {stage_label} to join {side.tables[0]}, "
                f"whose {format_size(side.input_bytes)} could have been broadcast."
            )
            # The stages that write the shuffle save too, so the join's own time is no limit.
            untimed = MeasuredStage(index, stage, replace(profile, task_seconds=None))
            saving = model.estimate_stage_saving(untimed, (shuffled or 0) / _SHUFFLE_BYTES_PER_SECOND)
            yield MissedBroadcast(index, side, evidence, saving)


def _is_small(model: TaskModel, scan: Stage) -> bool:
    is_one_table = len(scan.tables) == 1 and not scan.upstream
    return is_one_table and scan.input_bytes is not None and scan.input_bytes <= model.advice_rules.broadcast_bytes
