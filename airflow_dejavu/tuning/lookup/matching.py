"""Finds each stage's setup among cached ones: of its own signature, or else of a near one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from airflow_dejavu.model import Knob, Stage
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry, StageId, Store, Template
from airflow_dejavu.tuning.context import TuningContext

_ADJACENT = (-1, 0, 1)


@dataclass(frozen=True)
class Match:
    """What the cache has for one knob of one stage."""

    statement: int
    stage: Stage
    knob: Knob
    entry: Entry | None

    @property
    def stage_id(self) -> StageId:
        return self.statement, self.stage.name

    @property
    def exact(self) -> bool:
        return self.entry is not None and self.entry.signature == compute_signature(self.stage).key


def load_cached_entries(store: Store, context: TuningContext, template: Template) -> list[Entry]:
    signatures = {compute_signature(stage) for plan in template.plans.values() for stage in plan}
    families = {signature.compute_family(context.engine.heavy_operators) for signature in signatures}
    return store.setups.find_candidates(context.cluster.key, {signature.key for signature in signatures}, families)


def match_stages(context: TuningContext, template: Template, entries: Iterable[Entry]) -> Iterator[Match]:
    relatives = defaultdict(list)
    for entry in entries:
        relatives[entry.family, entry.knob].append(entry)
    knobs = context.get_allowed_knobs(template)
    for index, plan in template.plans.items():
        for stage in plan:
            family = compute_signature(stage).compute_family(context.engine.heavy_operators)
            for knob in knobs.get(index, ()):
                if knob.applies_to_stage(stage):
                    yield Match(index, stage, knob, _find_nearest_entry(stage, relatives[family, knob.name]))


def find_unfamiliar_stages(store: Store, context: TuningContext, matches: Iterable[Match]) -> Iterator[StageId]:
    """The stages without a setup, unless one of about their size has a setup and all their kinds of operator."""
    has_lender, yielded = cache(store.setups.has_lender), set[StageId]()
    for match in matches:
        if match.entry is None and match.stage_id not in yielded:
            signature = compute_signature(match.stage)
            magnitudes = tuple((signature.magnitude or 0) + step for step in _ADJACENT)
            kinds = signature.get_operator_kinds(context.engine.heavy_operators)
            if not has_lender(context.cluster.key, match.knob.name, magnitudes, kinds):
                yielded.add(match.stage_id)
                yield match.stage_id


def _find_nearest_entry(stage: Stage, relatives: Sequence[Entry]) -> Entry | None:
    signature = compute_signature(stage)
    key, magnitude = signature.key, signature.magnitude or 0
    # Among equally near entries, the one with the largest value is the safest.
    return min(
        (entry for entry in relatives if entry.magnitude - magnitude in _ADJACENT),
        key=lambda entry: (entry.signature != key, abs(entry.magnitude - magnitude), -entry.value, entry.signature),
        default=None,
    )
