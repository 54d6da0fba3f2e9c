"""Composes the setups of a script's stages into the settings that an engine takes."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from airflow_dejavu.model import MB, Choice, ConfigOverrides, Effect, Knob, Profile, Setup
from airflow_dejavu.model.masking import mask_jvm_options
from airflow_dejavu.store import Template
from airflow_dejavu.store.cache import ScopedValues, get_scope
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.matching import Match

# What a setup saves, which decides how it is judged.
Aim = Literal["memory", "time", "cache"]

# Margins multiply the memory above a knob's floor.
_MARGIN = 1.25  # the next run's input size is unknown until it has been read
_BORROWED_MARGIN = 1.5  # until this template has been measured itself, or where no trial can confirm it
_STRIKE_MARGIN = 2.0
_MOST_BORROWED_STRIKES = 2  # a common signature is part of many setups that fail for other reasons
_TOO_SMALL_TO_SCALE = 16 * MB  # what a stage needs below this is overhead


@dataclass(frozen=True)
class Composition:
    overrides: ConfigOverrides = field(default_factory=ConfigOverrides)
    setups: Mapping[int | None, Setup] = field(default_factory=dict)  # by statement; None for the launch
    aim: Aim = "time"

    @property
    def lowers_memory(self) -> bool:
        return self.aim == "memory"

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return {
            get_scope(index): {name: asdict(choice) for name, choice in setup.items()}
            for index, setup in self.setups.items()
        }

    def get_values(self) -> ScopedValues:
        return {
            get_scope(index): {name: choice.value for name, choice in setup.items()}
            for index, setup in self.setups.items()
        }

    def __str__(self) -> str:
        """Each knob as it is set, and why."""
        parts = []
        for index, setup in self.setups.items():
            settings = self.overrides.launch if index is None else self.overrides.statements[index]
            where = f"statement {index + 1}: " if index is not None and len(self.setups) > 1 else ""
            generator = (
                f"{key}={value} ({setup[key].reason})" if key in setup else f"{key}={value}"
                for key, value in mask_jvm_options(settings).items()
            )
            parts.append(where + ", ".join(generator))
        return "; ".join(parts)


def compose_settings(context: TuningContext, template: Template, matches: Sequence[Match]) -> Composition:
    cluster, rules = context.cluster, context.request.rules
    voters: dict[tuple[int | None, Knob], list[Match]] = defaultdict(list)
    for match in matches:
        voters[None if context.is_set_at_launch(match.knob) else match.statement, match.knob].append(match)

    setups: dict[int | None, dict[str, Choice]] = defaultdict(dict)
    for (index, knob), stages in voters.items():
        if index is None and len(template.plans) < len(context.script.tunable):
            continue  # it would also apply to statements of which nothing is known
        default = cluster.defaults[knob.name]
        if knob.name in rules.pinned and not template.strikes:
            choice = Choice(rules.pinned[knob.name], "pinned by the task")
        else:
            proposals = [
                (_compute_stage_value(context, template, stage), estimate_stage_weight(template, stage))
                for stage in stages
            ]
            choice = _merge_stage_values(knob, proposals, default)
        # Whatever the store holds, only whole numbers within the knob's range get this far.
        value = min(max(int(choice.value), knob.floor), knob.get_max_value(default))
        if _has_failed(context, template, knob, index, value):
            failed_mb = template.get_failed_size(knob.name, get_scope(index))
            value = min(math.ceil(_STRIKE_MARGIN * failed_mb), default)
            choice = Choice(value, f"it ran out of memory at {failed_mb} MB")
        if value != default and not _exceeds_ceiling(context, knob, value):
            setups[index][knob.name] = Choice(value, choice.reason)
    return _render_setups(context, setups)


def compose_verified(context: TuningContext, template: Template, needed: Composition) -> Composition | None:
    """The values that the template's own trial found equal. None unless they are still allowed, and large enough."""
    allowed = context.get_allowed_knobs(template)
    setups: dict[int | None, dict[str, Choice]] = defaultdict(dict)
    for scope, values in template.verified_values.items():
        index = int(scope) if scope.isdigit() else None
        knobs = {
            knob.name: knob for knob in allowed.get(context.script.tunable[0].index if index is None else index, ())
        }
        for name, value in values.items():
            if not (knob := knobs.get(name)) or context.request.rules.pinned.get(name, value) != value:
                return None
            default = context.cluster.defaults[name]
            choice = needed.setups.get(index, {}).get(name) or Choice(default, "")
            is_outgrown = knob.grows and value * _MARGIN < choice.value
            if (
                is_outgrown
                or _has_failed(context, template, knob, index, value)
                or _exceeds_ceiling(context, knob, value)
            ):
                return None
            value = min(max(int(value), knob.floor), knob.get_max_value(default))
            setups[index][name] = Choice(value, choice.reason if choice.value == value else "as in its own trial")
    return _render_setups(context, setups) if setups else None


def _render_setups(context: TuningContext, setups: Mapping[int | None, Setup]) -> Composition:
    rendered = {
        index: context.engine.render_settings({name: choice.value for name, choice in setup.items()}, context.cluster)
        for index, setup in setups.items()
    }
    statements = {index: settings for index, settings in rendered.items() if index is not None}
    aim = _choose_aim([context.engine.knobs[name] for setup in setups.values() for name in setup])
    return Composition(ConfigOverrides(rendered.get(None, {}), statements), dict(setups), aim)


def _exceeds_ceiling(context: TuningContext, knob: Knob, value: int) -> bool:
    ceiling = context.request.rules.max_memory_mb
    return knob.is_memory and ceiling is not None and _render_mb(context, knob, value) > ceiling


def _has_failed(context: TuningContext, template: Template, knob: Knob, index: int | None, value: int) -> bool:
    failed_mb = template.get_failed_size(knob.name, get_scope(index))
    return bool(failed_mb) and _render_mb(context, knob, value) <= failed_mb


def _render_mb(context: TuningContext, knob: Knob, value: int) -> int:
    return int(
        context.engine.render_settings({knob.name: value}, context.cluster).get(knob.name, str(value)).removesuffix("m")
    )


def _choose_aim(knobs: Sequence[Knob]) -> Aim:
    if any(knob.is_memory for knob in knobs):
        return "memory"
    return "cache" if knobs and all(knob.effect is Effect.SHARED_CACHE for knob in knobs) else "time"


def estimate_stage_weight(template: Template, match: Match) -> float:
    """About the seconds that its stage's tasks take."""
    profile = template.profiles.get(match.stage_id)
    return profile.task_seconds if profile and profile.task_seconds else 1 + (match.stage.input_bytes or 0) / (50 * MB)


def _compute_stage_value(context: TuningContext, template: Template, match: Match) -> Choice:
    """Return the cached value rescaled to this stage's input, or the model's value if there is none."""
    knob, stage, entry = match.knob, match.stage, match.entry
    default, profile = context.cluster.defaults[knob.name], template.profiles.get(match.stage_id)
    # Rescaling the hash tables measured for `entry` is far more accurate than estimating them from file sizes.
    modelled = replace(stage, held_bytes=0) if entry and not profile else stage
    own = context.engine.compute_stage_setup(modelled, profile or Profile(), context.cluster).get(knob.name)
    choice = entry or own or Choice(default, "the cluster's default")
    if knob.effect is Effect.SHARED_CACHE and own and own.value > choice.value:
        return own  # a signature does not say which table is read, or whether it fits
    if knob.needs_own_profile:  # what suits one query can fail another of the same signatures
        return own if own and own.value == choice.value else Choice(default, "the cluster's default")
    if not knob.grows or choice.value == default:
        return Choice(choice.value, choice.reason)
    excess, reason = float(max(0, choice.value - knob.floor)), choice.reason
    if entry and not (profile and own):  # a measured profile is preferred to an extrapolation
        growth = max(
            1,
            _compute_size_ratio(stage.input_bytes or 0, entry.input_bytes),
            _compute_size_ratio(stage.held_bytes, entry.held_bytes),
        )
        excess *= growth
        reason += f", for {growth:.1f} times the input" if growth > 1.1 else ""
    if profile and own and own.value - knob.floor > excess:
        excess, reason = own.value - knob.floor, own.reason
    if knob.is_memory:
        excess *= _MARGIN if entry and template.profiles and not template.refused else _BORROWED_MARGIN
        if entry and not template.strikes:
            excess *= _STRIKE_MARGIN ** min(entry.strikes, _MOST_BORROWED_STRIKES)
        excess = (knob.floor + excess) * _STRIKE_MARGIN**template.strikes - knob.floor
        if own and own.value - knob.floor > excess:  # the lender may have written far less
            return own
    return Choice(knob.floor + math.ceil(excess), reason)


def _compute_size_ratio(today: int, then: int) -> float:
    return max(today, _TOO_SMALL_TO_SCALE) / max(then, _TOO_SMALL_TO_SCALE)


def _merge_stage_values(knob: Knob, proposals: Sequence[tuple[Choice, float]], default: int) -> Choice:
    if knob.effect is Effect.SHARED_CACHE:  # a scan that floods it evicts what the statement's others cached, too
        return min((choice for choice, _ in proposals), key=lambda choice: choice.value)
    if not knob.averaged:
        return max((choice for choice, _ in proposals), key=lambda choice: choice.value)
    total = sum(weight for _, weight in proposals)
    doublings = sum(weight * math.log2(max(choice.value, 1) / default) for choice, weight in proposals) / total
    # A finer step is below the noise, and would change the value every night.
    return Choice(round(default * 2.0 ** round(doublings)), max(proposals, key=lambda proposal: proposal[1])[0].reason)
