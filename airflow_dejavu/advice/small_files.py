"""Tables whose files take longer to open than to read."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.task_model import MeasuredStage, TaskModel
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.advisers.obstacles import has_small_files
from airflow_dejavu.reporting.formatting import format_size


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    if workload.lacks_counter("input_files"):
        yield TooLittleData("no profile says how many files were read")
    readers: dict[str, list[tuple[TaskModel, MeasuredStage]]] = defaultdict(list)
    for model in workload.models:
        for stage in model.stages:
            if has_small_files(stage.stage, stage.profile):
                readers[_describe_scanned_tables(model, stage)].append((model, stage))
    remedy, settings = workload.advice_rules.suggest_file_merging()
    for tables, scans in readers.items():
        seconds = workload.advice_rules.file_seconds
        yield Finding(
            f"Small files in {tables}",
            [_describe_evidence(model, measured) for model, measured in scans],
            f"Have the job that writes them {remedy}{', with these settings' if settings else ''}.",
            Saving.from_parts(
                model.estimate_stage_saving(measured, (measured.profile.input_files or 0) * seconds)
                for model, measured in scans
            ),
            settings,
            tasks=list(dict.fromkeys(model.task for model, _ in scans)),
        )


def _describe_scanned_tables(model: TaskModel, measured: MeasuredStage) -> str:
    stage = measured.stage
    earlier = {
        table
        for source in model.task.plans[measured.statement]
        if source.name in stage.upstream
        for table in source.tables
    }
    return " or ".join(sorted(filter(None, set(stage.tables) - earlier or stage.tables))) or f"what {model.task} reads"


def _describe_evidence(model: TaskModel, measured: MeasuredStage) -> str:
    files, stage = measured.profile.input_files or 1, measured.stage
    mean = format_size(((stage.input_bytes or 0) - stage.held_bytes) / files)
    return f"{model.task} opens {files:,} files of {mean} on average, in {model.describe_stage(measured)}."
