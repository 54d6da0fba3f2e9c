"""Stages that spill, and the memory that would stop it."""

from collections.abc import Iterator

from airflow_dejavu.advice.finding import Finding, TooLittleData
from airflow_dejavu.advice.task_model import MeasuredStage, TaskModel
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.model import MB, Profile
from airflow_dejavu.reporting.formatting import format_size

_LEAST_BYTES = 16 * MB


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if workload.lacks_counter("spill_bytes"):
        yield TooLittleData("no profile says how much was spilled")
    for model in workload.models:
        if not (stages := find_spilling_stages(model)):
            continue
        title, evidence = f"{model.task} spills", [_describe_evidence(model, stage) for stage in stages]
        if settings := render_spill_fixes(model):
            action = (
                "Restart the server with this." if workload.advice_rules.server_sets_memory else "Set this on the task."
            )
            saving = model.estimate_script_saving(settings)
            yield Finding(title, evidence, action, saving, settings, tasks=[model.task], sizes_memory=True)
        elif action := workload.advice_rules.describe_heap_increase(
            max((stage.profile for stage in stages), key=_get_spill_bytes)
        ):
            yield Finding(title, evidence, action, None, tasks=[model.task], sizes_memory=True)


def find_spilling_stages(model: TaskModel) -> list[MeasuredStage]:
    return [stage for stage in model.stages if _get_spill_bytes(stage.profile) >= _LEAST_BYTES]


def render_spill_fixes(model: TaskModel) -> dict[str, str]:
    """The settings under which none of its stages would spill: each key as its hungriest stage needs it."""
    advice_rules = model.advice_rules
    cures = [
        advice_rules.render_spill_fix(stage, profile, model.get_settings(index), model.task.failed_sizes)
        for index, stage, profile in find_spilling_stages(model)
    ]
    cures.sort(
        key=lambda settings: max((advice_rules.parse_number(*item) or 0 for item in settings.items()), default=0)
    )
    return {key: value for settings in cures for key, value in settings.items()}


def _describe_evidence(model: TaskModel, measured: MeasuredStage) -> str:
    profile = measured.profile
    tasks = f" over {profile.tasks} tasks" if profile.tasks and profile.tasks > 1 else ""
    heap = f", in a heap of {profile.heap_mb} MB" if profile.heap_mb else ""
    return f"{model.describe_stage(measured)} spilled {format_size(profile.spill_bytes)}{tasks}{heap}."


def _get_spill_bytes(profile: Profile) -> int:
    return profile.spill_bytes or 0
