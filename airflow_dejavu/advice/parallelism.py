"""Stages with so many tasks that starting them outweighs their work."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_dejavu.advice.finding import Finding, TooLittleData
from airflow_dejavu.advice.task_model import MeasuredStage, TaskModel
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.reporting.formatting import format_amount, format_size

_LEAST_OVERHEAD_SECONDS = 1
_WORTH_A_TASK_SECONDS = 1


class ExcessParallelism(NamedTuple):
    statement: int
    knob: str
    settings: dict[str, str]
    evidence: list[str]


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if workload.advice_rules.parallelism and workload.lacks_counter("tasks"):
        yield TooLittleData("no profile says how many tasks a stage had")
    for model in workload.models:
        for index, knob, settings, evidence in find_excess_parallelism(model):
            if knob.lower() not in model.authored[index]:  # or else the author's setting is the finding
                where = f"for statement {index + 1} alone" if len(model.task.plans) > 1 else "on the task"
                saving = model.estimate_saving({index: settings})
                title = f"{model.task} starts more tasks than it has work for"
                yield Finding(title, evidence, f"Set this {where}.", saving, settings, tasks=[model.task])


def find_excess_parallelism(model: TaskModel) -> Iterator[ExcessParallelism]:
    statements: dict[int, list[MeasuredStage]] = defaultdict(list)
    for stage in model.stages:
        statements[stage.statement].append(stage)
    for index, stages in statements.items():
        for knob in sorted(model.advice_rules.parallelism & model.get_settings(index).keys()):
            concerned = [measured for measured in stages if model.engine.knobs[knob].applies_to_stage(measured.stage)]
            if (value := _choose_lower_parallelism(model, knob, concerned)) is None:
                continue
            settings = model.engine.render_settings({knob: value}, model.advice_rules.cluster)
            if evidence := [
                overhead for measured in concerned if (overhead := _describe_overhead(model, measured, settings))
            ]:
                yield ExcessParallelism(index, knob, settings, evidence)


def _choose_lower_parallelism(model: TaskModel, knob: str, stages: Sequence[MeasuredStage]) -> int | None:
    """The value that leaves every stage enough tasks. A knob that grows with the input is a count; others are sizes."""
    choices = [
        model.engine.compute_stage_setup(stage.stage, stage.profile, model.advice_rules.cluster).get(knob)
        for stage in stages
    ]
    if not choices or None in choices:
        return None
    values = [choice.value for choice in choices if choice]
    if not model.engine.knobs[knob].grows:
        return max(zip(stages, values, strict=True), key=lambda pair: pair[0].profile.tasks or 0)[1]
    worthwhile = (
        min(stage.profile.tasks or 0, math.ceil((stage.profile.cpu_seconds or 0) / _WORTH_A_TASK_SECONDS))
        for stage in stages
    )
    value = max(*values, *worthwhile)
    in_force = int(model.get_settings(stages[0].statement)[knob])
    # More tasks than the knob allows come from a hint, which it does not override.
    return (
        value if all((stage.profile.reduce_tasks or stage.profile.tasks or 0) <= in_force for stage in stages) else None
    )


def _describe_overhead(model: TaskModel, measured: MeasuredStage, settings: dict[str, str]) -> str:
    work = model.estimate_resources(measured, settings).task_seconds
    overhead = model.estimate_resources(measured).task_seconds - work
    profile = measured.profile
    if not profile.tasks or overhead < max(work, _LEAST_OVERHEAD_SECONDS):
        return ""
    read = (profile.shuffle_read_bytes or measured.stage.input_bytes or 0) / profile.tasks
    cpu = (
        f" and {format_amount(1000 * profile.cpu_seconds / profile.tasks)} ms of CPU time"
        if profile.cpu_seconds
        else ""
    )
    return f"{model.describe_stage(measured)} ran {profile.tasks:,} tasks, with {format_size(read)}{cpu} each."
