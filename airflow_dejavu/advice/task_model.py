"""One task under the settings that it ran with, and what other settings would save."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from airflow_dejavu.advice.engine_rules import EngineAdviceRules
from airflow_dejavu.advice.finding import Saving
from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster, complete_profile
from airflow_dejavu.engines import Engine
from airflow_dejavu.model import ConfigOverrides, Profile, Stage, StageResourceEstimate
from airflow_dejavu.script import parse_script
from airflow_dejavu.store.workload import ProfiledTask

_MOST_SAVED = 0.9  # of a run, by a change that leaves its work to be done


class AuthorSetting(NamedTuple):
    """A setting of the task's author."""

    key: str
    value: str
    origin: str


class MeasuredStage(NamedTuple):
    statement: int
    stage: Stage
    profile: Profile


@dataclass(frozen=True)
class TaskModel:
    task: ProfiledTask
    engine: Engine
    advice_rules: EngineAdviceRules

    @cached_property
    def stages(self) -> list[MeasuredStage]:
        """Where an engine cannot tell some stages' counters apart, each has all of them, so only one is listed."""
        distinct: dict[object, MeasuredStage] = {}
        for index, stage, profile in self.task.iterate_measured_stages():
            distinct.setdefault(
                (index, profile, profile.task_seconds and stage.name), MeasuredStage(index, stage, profile)
            )
        return list(distinct.values())

    @cached_property
    def authored(self) -> dict[int, dict[str, AuthorSetting]]:
        """By statement, and by the lower-case key or the knob that it stands for."""
        request, released = self.task.request, {key.lower() for key in self.task.request.rules.released}
        current = {
            self._canonicalize_key(key): AuthorSetting(key, str(text), "the task's setting")
            for key, text in request.settings.items()
        }
        by_statement = dict.fromkeys(self.task.plans, current)
        if re.search(r"(?i)\b(re)?set\b", request.text):  # parsing takes longer than all else
            for statement in parse_script(
                request.sql, self.engine.name, request.variables, request.database
            ).statements:
                if statement.changed_key:
                    _, is_set, value = statement.sql.partition("=")
                    key = self._canonicalize_key(statement.changed_key)
                    location = (
                        f"on line {statement.line}"
                        if isinstance(request.sql, str)
                        else f"in statement {statement.index + 1}"
                    )
                    current = {other: setting for other, setting in current.items() if other != key}
                    current |= (
                        {key: AuthorSetting(statement.changed_key, value.strip(), f"the SET {location}")}
                        if is_set
                        else {}
                    )
                elif statement.index in by_statement:
                    by_statement[statement.index] = current
        overrides = self.task.overrides
        return {
            index: {
                key: setting
                for key, setting in own.items()
                if not (key in released and setting.key in {**overrides.launch, **overrides.statements.get(index, {})})
            }
            for index, own in by_statement.items()
        }

    @cached_property
    def settings(self) -> dict[int, dict[str, str]]:
        """By statement, where they differ from the cluster's: the author's, as far as the models use them, and ours."""
        known = {key.lower(): key for key in (*self._usual, *self.advice_rules.parallelism)}
        by_statement: dict[int, dict[str, str]] = {}
        for index, authored in self.authored.items():
            numbers = {
                known[key]: self.advice_rules.parse_number(key, author_setting.value)
                for key, author_setting in authored.items()
                if key in known
            }
            by_statement[index] = {key: str(number) for key, number in numbers.items() if number}
        for index, _, profile in self.stages:
            by_statement[index] |= self.advice_rules.get_granted_settings(profile)
        overrides = self.task.overrides
        return {
            index: {**own, **overrides.launch, **overrides.statements.get(index, {})}
            for index, own in by_statement.items()
        }

    def get_settings(self, statement: int) -> dict[str, str]:
        return self._usual | self.settings[statement]

    def estimate_resources(
        self, measured: MeasuredStage, changes: Mapping[str, str] | None = None
    ) -> StageResourceEstimate:
        index, stage, profile = measured
        settings = {**self.settings[index], **(changes or {})}
        return self.engine.estimate_stage_resources(
            stage, complete_profile(profile, stage), settings, self.advice_rules.cluster
        )

    def needs(self, name: str, margin: float = 1) -> int | None:
        """What the engine's model asks for the hungriest stage, and more than any size that has failed.

        None if the model cannot tell for one of the stages.
        """
        knob = self.engine.knobs[name]
        choices = [
            self.engine.compute_stage_setup(
                stage, profile, self.advice_rules.apply_to_cluster(self.settings[index])
            ).get(name)
            for index, stage, profile in self.stages
            if knob.applies_to_stage(stage)
        ]
        most = max((choice.value for choice in choices if choice), default=knob.floor)
        most = max(most, self.task.failed_sizes.get(name, 0) + 1)
        return None if None in choices else knob.floor + math.ceil(margin * (most - knob.floor))

    def has_run_with(self, settings: Mapping[str, str]) -> bool:
        """Whether every statement had all the sizes in `settings` in one successful run or promoted trial."""
        sizes = {key: size for key, text in settings.items() if (size := self.advice_rules.parse_number(key, text))}
        statements, shape = {stage.statement for stage in self.stages}, self.advice_rules.cluster.shape
        # The task's own sizes may have been edited since an earlier run, so only the injected ones are known of it.
        executions = [
            [{**shape, **overrides.launch, **overrides.statements.get(index, {})} for index in statements]
            for overrides in self.task.successful_injections
        ]
        return bool(sizes and statements) and any(
            all(
                self.advice_rules.parse_number(key, values.get(key, "")) == size
                for values in statement_settings
                for key, size in sizes.items()
            )
            for statement_settings in ([self.get_settings(index) for index in statements], *executions)
        )

    def estimate_saving(self, changes: Mapping[int, Mapping[str, str]]) -> Saving:
        """`changes` are by statement."""
        task, run = self.task, CostEstimate(self.task.cost_gb_s, self.task.seconds)
        in_force = ConfigOverrides(statements=self.settings)
        changed = ConfigOverrides(
            statements={index: {**own, **changes.get(index, {})} for index, own in self.settings.items()}
        )
        forecaster = Forecaster(self.advice_rules.cluster, task.plans, task.profiles, run, in_force)
        before, after = forecaster.predict_cost(in_force), forecaster.predict_cost(changed)
        return Saving(task.runs * (before.cost_gb_s - after.cost_gb_s), task.runs * (before.seconds - after.seconds))

    def estimate_script_saving(self, changes: Mapping[str, str]) -> Saving:
        return self.estimate_saving(dict.fromkeys(self.settings, changes))

    def estimate_stage_saving(self, measured: MeasuredStage, task_seconds: float) -> Saving:
        """If the tasks of this stage worked that much less."""
        task_seconds = min(task_seconds, _MOST_SAVED * (measured.profile.task_seconds or math.inf))
        demand = self.estimate_resources(measured)
        seconds = task_seconds / self.count_concurrent_tasks(measured)
        return self.cap_saving(task_seconds * demand.worker_gb + seconds * demand.coordinator_gb, seconds)

    def cap_saving(self, gb_s: float, seconds: float) -> Saving:
        """From one run's."""
        task = self.task
        return Saving(
            task.runs * min(gb_s, _MOST_SAVED * task.cost_gb_s), task.runs * min(seconds, _MOST_SAVED * task.seconds)
        )

    def count_concurrent_tasks(self, measured: MeasuredStage) -> float:
        """How many of its tasks run at once. Where the engine does not say, as many as the run's time requires."""
        busy = sum(stage.profile.task_seconds or 0 for stage in self.stages)
        slots = measured.profile.slots or max(1, busy / max(self.task.seconds, 1))
        return min(slots, measured.profile.tasks or slots)

    def describe_stage(self, measured: MeasuredStage) -> str:
        """A stage as evidence names it."""
        index, stage, profile = measured
        twins = [
            stage.name for at, stage, other in self.task.iterate_measured_stages() if (at, other) == (index, profile)
        ]
        name = " or ".join(twins) if profile.task_seconds is None else stage.name
        return f"{name} of statement {index + 1}" if len(self.task.plans) > 1 else name

    @cached_property
    def _usual(self) -> dict[str, str]:
        return self.advice_rules.cluster.usual

    def _canonicalize_key(self, key: str) -> str:
        return self.advice_rules.aliases.get(key.lower(), key.lower())
