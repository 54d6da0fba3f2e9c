"""Reads a task's tuning options from its parameters, `params` and `default_args`."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import KnobRules, Task
from airflow_dejavu.settings import MODES, Settings, read_mode, split_names


@dataclass(frozen=True)
class TaskOptions:
    operator: Any  # None for a hook outside any task
    context: Mapping[str, Any]

    def get_option(self, name: str) -> Any:
        """Stock operators take no parameter of ours, but any `params` and `default_args`."""
        operator = self.operator
        sources = [{name: getattr(operator, name, None)}, self.context.get("params") or {}]
        group = getattr(operator, "task_group", None)
        while group is not None:
            sources.append(group.default_args or {})
            group = group.parent_group
        if operator is not None and operator.has_dag():
            sources.append(operator.dag.default_args)
        return next((source[name] for source in sources if source.get(name) is not None), None)

    def get_mode(self, settings: Settings) -> str:
        if (own := self.get_option("dejavu_mode")) is not None:
            return read_mode("off" if own is False else own, "dejavu_mode")  # YAML reads a bare off as false
        covered = getattr(self.operator, "dejavu_covered", False)
        return min(settings.mode, settings.stock_mode, key=MODES.index) if covered else settings.mode

    def get_rules(self) -> KnobRules:
        pinned = self.get_option("dejavu_pin") or {}
        if not isinstance(pinned, Mapping) or any(type(value) is not int for value in pinned.values()):
            raise DejavuError(f"dejavu_pin must map knobs to whole numbers, with memory in MB, not {pinned!r}")
        return KnobRules(dict(pinned), self._get_keys("dejavu_exclude"), self._get_keys("dejavu_release"))

    def get_task(self) -> Task:
        if (instance := self.context.get("ti")) is None:
            return Task("", "hook")
        map_index = -1 if instance.map_index is None else instance.map_index
        return Task(instance.dag_id, instance.task_id, instance.run_id, map_index, instance.try_number)

    def get_seconds_left(self, started: float) -> float | None:
        if not (timeout := getattr(self.operator, "execution_timeout", None)):
            return None
        began = getattr(self.context.get("ti"), "start_date", None)
        return float(timeout.total_seconds()) - (time.time() - (began.timestamp() if began else started))

    def _get_keys(self, name: str) -> tuple[str, ...]:
        option_value = self.get_option(name) or ()
        return tuple(split_names(option_value) if isinstance(option_value, str) else map(str, option_value))
