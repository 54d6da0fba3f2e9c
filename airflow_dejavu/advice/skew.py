"""Stages that wait for one task with most of the rows."""

from collections.abc import Iterator

from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.task_model import MeasuredStage, TaskModel
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.advisers.obstacles import is_skewed

_REWRITE = "No setting splits one key's rows. Filter out the key that most rows share, often NULL, or add a salt to it."


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if workload.lacks_counter("largest_task_share"):
        yield TooLittleData("no profile says how a stage's rows were divided among its tasks")
    for model in workload.models:
        for measured in model.stages:
            _, stage, profile = measured
            if "reduce" in stage.roles and is_skewed(profile):
                tasks, share = profile.reduce_tasks or profile.tasks or 1, profile.largest_task_share or 0
                settings = workload.advice_rules.render_skew_fix(stage, profile)
                yield Finding(
                    f"{model.task} waits for one task",
                    [
                        f"In {model.describe_stage(measured)}, one of {tasks:,} tasks got "
                        f"{share:.0%} of {profile.records_in:,} rows."
                    ],
                    "Set this on the task, so that the join's largest partitions are split." if settings else _REWRITE,
                    _estimate_saving(model, measured),
                    settings,
                    tasks=[model.task],
                )


def _estimate_saving(model: TaskModel, measured: MeasuredStage) -> Saving | None:
    """The work stays. What goes is the wait, and whatever is held idle during it."""
    profile = measured.profile
    if profile.task_seconds is None:
        return None
    demand, width = model.estimate_resources(measured), profile.slots or model.count_concurrent_tasks(measured)
    reducing = (profile.reduce_tasks or profile.tasks or 1) / (profile.tasks or 1)
    waited = max(0, reducing * profile.task_seconds * ((profile.largest_task_share or 0) - 1 / width))
    idle_gb = demand.coordinator_gb + (width * demand.worker_gb if demand.held_slots else 0)
    return model.cap_saving(waited * idle_gb, waited)
