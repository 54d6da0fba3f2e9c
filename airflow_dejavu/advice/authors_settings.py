"""An author's setting that does harm at today's input. The tuner never overrides one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from airflow_dejavu.advice.broadcasts import find_missed_broadcasts
from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.parallelism import find_excess_parallelism
from airflow_dejavu.advice.spills import find_spilling_stages
from airflow_dejavu.advice.task_model import AuthorSetting, TaskModel
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.model import MB
from airflow_dejavu.reporting.formatting import format_size

_MARGIN = 1.5
_WORTH_CHANGING = 0.1  # of the task's cost
_SPILL_BYTES_PER_SECOND = 100 * MB


class _HarmfulSetting(NamedTuple):
    setting: AuthorSetting
    statements: Collection[int]
    evidence: Sequence[str]
    better: Mapping[str, str]
    saving: Saving


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    for model in workload.models:
        if not any(model.authored.values()):
            continue
        harms: dict[AuthorSetting, list[_HarmfulSetting]] = {}
        for harm in (
            *_find_excess_memory(model),
            *_find_excess_tasks(model),
            *_find_too_few_tasks(model),
            *_find_disabled_broadcasts(model),
        ):
            harms.setdefault(harm.setting, []).append(harm)
        for setting, own in harms.items():
            key = setting.key
            # Of the statements that it harms, the hungriest decides.
            better = max(
                (harm.better for harm in own),
                key=lambda candidate: model.advice_rules.parse_number(key, candidate[key]) or 0,
            )
            yield Finding(
                f"{key}={setting.value} harms {model.task}",
                [line for harm in own for line in harm.evidence],
                _describe_action(model, setting, {index for harm in own for index in harm.statements}),
                Saving.from_parts(harm.saving for harm in own),
                better,
                tasks=[model.task],
                sizes_memory=key in model.engine.knobs and model.engine.knobs[key].is_memory,
            )


def _describe_action(model: TaskModel, setting: AuthorSetting, harmed: Collection[int]) -> str:
    tuned = ", or remove it so that it is tuned" if setting.key in model.engine.knobs else ""
    reached = {index for index, own in model.authored.items() if setting in own.values() and model.task.plans[index]}
    if reached.issubset(harmed):
        return f"Change {setting.origin} to this{tuned}."
    numbers = " and ".join(str(index + 1) for index in sorted(harmed))
    return f"Override {setting.origin} with this for statement {numbers} alone{tuned}."


def _find_excess_memory(model: TaskModel) -> Iterator[_HarmfulSetting]:
    cluster = model.advice_rules.cluster
    for knob in model.engine.knobs.values():
        reached = {index: own[knob.name.lower()] for index, own in model.authored.items() if knob.name.lower() in own}
        if not (knob.is_memory and knob.name in cluster.defaults and reached and (needed := model.needs(knob.name))):
            continue
        # Below the cluster's default, the tuner goes only after a trial.
        enough = max(cluster.defaults[knob.name], model.needs(knob.name, _MARGIN) or 0)
        for setting in dict.fromkeys(reached.values()):
            if (
                setting.key != knob.name
                or (author_value := model.advice_rules.parse_number(knob.name, setting.value) or 0) <= enough
            ):
                continue
            better = model.advice_rules.render_container({knob.name: enough})
            saving = model.estimate_saving(
                {index: better for index, author_setting in reached.items() if author_setting == setting}
            )
            if better and saving.gb_s >= _WORTH_CHANGING * model.task.runs * model.task.cost_gb_s:
                evidence = f"It reserves {author_value:,} MB, and the hungriest stage needs {needed:,}."
                if failed_mb := model.task.failed_sizes.get(knob.name):
                    evidence += f" It has run out of memory at {failed_mb:,} MB."
                yield _HarmfulSetting(setting, reached, [evidence], better, saving)


def _find_excess_tasks(model: TaskModel) -> Iterator[_HarmfulSetting]:
    for index, knob, settings, evidence in find_excess_parallelism(model):
        if setting := model.authored[index].get(knob.lower()):
            better = {setting.key if key == knob else key: value for key, value in settings.items()}
            yield _HarmfulSetting(setting, [index], evidence, better, model.estimate_saving({index: settings}))


def _find_too_few_tasks(model: TaskModel) -> Iterator[_HarmfulSetting]:
    for measured in find_spilling_stages(model):
        index, stage, profile = measured
        for knob, choice in model.engine.compute_stage_setup(stage, profile, model.advice_rules.cluster).items():
            setting = model.authored[index].get(knob.lower())
            if setting and knob in model.advice_rules.parallelism and model.engine.knobs[knob].grows:
                author_value = model.advice_rules.parse_number(knob, setting.value)
                if author_value and choice.value >= 2 * author_value:
                    spilled = format_size(profile.spill_bytes)
                    evidence = f"{model.describe_stage(measured)} spilled {spilled}, with {choice.reason}."
                    saving = model.estimate_stage_saving(measured, (profile.spill_bytes or 0) / _SPILL_BYTES_PER_SECOND)
                    yield _HarmfulSetting(setting, [index], [evidence], {setting.key: str(choice.value)}, saving)


def _find_disabled_broadcasts(model: TaskModel) -> Iterator[_HarmfulSetting]:
    for index, _, evidence, saving in find_missed_broadcasts(model):
        for key, (off, on) in model.advice_rules.broadcast_switches.items():
            setting = model.authored[index].get(key.lower())
            if setting and setting.value.strip("'").lower() == off:
                yield _HarmfulSetting(setting, [index], [evidence], {setting.key: on}, saving)
