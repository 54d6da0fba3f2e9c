"""script -> plan -> signatures -> cache -> setup."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

from airflow_dejavu.advisers.model import ModelAdviser
from airflow_dejavu.engines import Server
from airflow_dejavu.model import ConfigOverrides, Task
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry, StageId, Store, Template
from airflow_dejavu.tuning.candidate import propose_candidate
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.composition import (
    Composition,
    compose_settings,
    compose_verified,
    estimate_stage_weight,
)
from airflow_dejavu.tuning.lookup.matching import Match, find_unfamiliar_stages, load_cached_entries, match_stages
from airflow_dejavu.tuning.metrics.drift import record_changed_plans
from airflow_dejavu.tuning.planning import explain_script, save_plans, select_valid_profiles

_REPLAN_SECONDS = 7 * 86400
# A measured template needs no trial if familiar stages do this share of its work. The model sizes those not cached.
_COVERED = 0.75


@dataclass(frozen=True)
class Decision:
    outcome: Literal["hit", "miss", "skip"]
    reason: str
    composition: Composition = field(default_factory=Composition)
    matches: Sequence[Match] = ()
    unproven: bool = False  # a hit that a trial could still improve
    modelled: Sequence[Entry] = ()  # for its stages that have no setup; cached once a run has succeeded with them
    template: Template = field(default_factory=Template)  # as the look-up saw it
    trouble: str = ""  # why a statement could not be planned
    withheld: str = ""  # why this run does not get the setup

    @property
    def wants_trial(self) -> bool:
        return self.outcome == "miss" or self.unproven

    @property
    def overrides(self) -> ConfigOverrides:
        return ConfigOverrides() if self.withheld else self.composition.overrides

    def get_signatures(self, applied: ConfigOverrides) -> list[str]:
        """Those whose setups were composed into the `applied` settings."""
        reached = (match for match in self.matches if applied.launch or applied.statements.get(match.statement))
        return sorted({match.entry.signature for match in reached if match.entry})

    def __str__(self) -> str:
        action = f"set {self.composition}" if self.overrides else "running untuned"
        if self.withheld:
            action += f", as {self.withheld}; would set {self.composition}"
        return f"dejavu {self.outcome}: {self.reason}{f' ({self.trouble})' if self.trouble else ''}; {action}"


def look_up(
    store: Store,
    context: TuningContext,
    planner: Callable[[], Server] | None = None,
    planning_seconds: float = 10,
    task: Task | None = None,
) -> Decision:
    if not context.script.tunable:
        return Decision("skip", "the script runs no query")
    template = store.cache.get_template(context.cluster.key, context.template)
    if template.untuned_until > time.time():
        return Decision("hit", template.untuned_reason)
    # A plan from before schema 0003 does not show its target, which decides the knobs that it may get.
    is_outdated = any(stage.sink is None for plan in template.plans.values() for stage in plan)
    is_due = is_outdated or template.planned_at < time.time() - _REPLAN_SECONDS
    if not any(context.get_allowed_knobs(replace(template, plans={})).values()):
        return _skip_without_knobs(context, replace(template, plans={}))

    trouble = ""
    if planner and is_due:
        explained, trouble = explain_script(context, planner, planning_seconds)
        if explained:
            plans = {**template.plans, **explained}
            record_changed_plans(store, context.cluster.key, context.template, template.plans, plans, task)
            template = replace(template, plans=plans, profiles=select_valid_profiles(template, plans))
            save_plans(store, context, template)
    if not any(template.plans.values()):
        return Decision("miss", "it could not be planned" if trouble else "its plan is not known yet", trouble=trouble)
    if not any(context.get_allowed_knobs(template).values()):
        return _skip_without_knobs(context, template)
    decision = replace(_decide_from_cache(store, context, template), template=template)
    return (
        _restrict_to_verified(context, decision)
        if decision.overrides and context.needs_own_trial(template)
        else decision
    )


def _skip_without_knobs(context: TuningContext, template: Template) -> Decision:
    obstacle = context.find_resume_obstacle(template)
    return Decision("skip", obstacle or "every knob is the task's own, excluded, or could change this script's rows")


def _restrict_to_verified(context: TuningContext, decision: Decision) -> Decision:
    if composition := compose_verified(context, decision.template, decision.composition):
        return replace(decision, composition=composition, modelled=())
    cause = (
        "a trial of it gave other rows" if decision.template.output_differed else "its rows can depend on arrival order"
    )
    return Decision("miss", f"{cause}, so it needs its own trial", matches=decision.matches, template=decision.template)


def _decide_from_cache(store: Store, context: TuningContext, template: Template) -> Decision:
    matches = list(match_stages(context, template, load_cached_entries(store, context, template)))
    stages = {match.stage_id: estimate_stage_weight(template, match) for match in matches}
    missing = {match.stage_id for match in matches if match.entry is None}
    unplanned = len(context.script.tunable) - len(template.plans)
    if unplanned and context.cluster.settings_at_launch:
        return Decision("miss", "the plans of some statements are not known yet", matches=matches)
    if not matches and not unplanned:
        return Decision("skip", "no stage of it has a knob that may be changed")
    if (missing or template.suspended) and template.refused and template.profiles:
        # No trial can compare its output, so it gets only memory.
        advised = propose_candidate(store, context, replace(template, memory_only=True), ModelAdviser()).composition
        if advised.overrides:
            return Decision("hit", "it cannot be replayed, so it is sized from its own runs", advised, unproven=True)
    if template.suspended:
        return Decision("miss", "its last setup was revoked", matches=matches)
    measured = {index for index, _ in missing} <= {index for index, _ in template.profiles}

    def is_minor(stage_ids: Iterable[StageId]) -> bool:
        """Returns early, as each stage id may cost a query to the store."""
        most = (1 - _COVERED) * sum(stages.values())
        return all(total <= most for total in accumulate(map(stages.__getitem__, stage_ids)))

    modellable = measured and not any(match.knob.needs_own_profile for match in matches if match.entry is None)
    if missing and not (
        modellable and (is_minor(missing) or is_minor(find_unfamiliar_stages(store, context, matches)))
    ):
        return Decision("miss", f"{len(missing)} of {len(stages)} stages have no setup", matches=matches)

    near = {match.stage_id for match in matches if not match.exact} - missing
    reason = f"{len(stages) - len(missing)} of {len(stages)}" if missing else f"all {len(stages)}"
    reason += " stages are cached" + (f", {len(near)} by a near signature" if near else "")
    reason += ", and the rest are sized from its own runs" if missing else ""
    reason += f", but {unplanned} of its statements could not be planned" if unplanned else ""
    lacking = {(compute_signature(match.stage).key, match.knob.name) for match in matches if match.entry is None}
    entries = propose_candidate(store, context, template, ModelAdviser()).entries if lacking else []
    modelled = [entry for entry in entries if (entry.signature, entry.knob) in lacking]
    return Decision("hit", reason, compose_settings(context, template, matches), matches, bool(unplanned), modelled)
