"""Computes from the store alone the settings that a recorded task would get in its next run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.store import StageId, Store, TaskRecord, Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import Decision, look_up
from airflow_dejavu.tuning.lookup.matching import Match, load_cached_entries, match_stages

_MARKS = ("hit", "near", "miss")
_NO_SCRIPT = Request("", Endpoint("", ""))


class Setting(NamedTuple):
    scope: str
    key: str
    value: object
    reason: str


@dataclass(frozen=True)
class LookupPreview:
    outcome: str
    reason: str
    settings: list[Setting]
    template: Template
    marks: dict[StageId, str]  # a stage with no knob that may be set has none


def preview_lookup(store: Store, task: TaskRecord) -> LookupPreview:
    context = TuningContext.from_store(store, task.cluster, task.request or _NO_SCRIPT)
    template = store.cache.get_template(task.cluster, task.template)
    decision = look_up(store, context)
    marks = mark_stages(
        decision.matches or match_stages(context, template, load_cached_entries(store, context, template))
    )
    if context.template == task.template:
        return LookupPreview(decision.outcome, decision.reason, list(_list_settings(decision)), template, marks)
    # Its script is not stored, so its last look-up has to do.
    recorded = [
        Setting(_describe_scope(None if index == "launch" else int(index)), knob, choice["value"], choice["reason"])
        for index, setup in task.setups.items()
        for knob, choice in setup.items()
    ]
    return LookupPreview(task.lookup, f"at its last run, {task.reason}", recorded, template, marks)


def mark_stages(matches: Iterable[Match]) -> dict[StageId, str]:
    """Mark each stage as hit, near or miss, by the weakest match among its knobs."""
    marks: dict[StageId, str] = {}
    for match in matches:
        mark = "hit" if match.exact else "near" if match.entry else "miss"
        marks[match.stage_id] = max(mark, marks.get(match.stage_id, mark), key=_MARKS.index)
    return marks


def _list_settings(decision: Decision) -> Iterator[Setting]:
    overrides = decision.composition.overrides
    for index, setup in decision.composition.setups.items():
        for key, value in (overrides.launch if index is None else overrides.statements[index]).items():
            yield Setting(_describe_scope(index), key, value, setup[key].reason if key in setup else "")


def _describe_scope(index: int | None) -> str:
    return "whole script" if index is None else f"statement {index + 1}"
