"""workload -> survey -> choice -> build, within a storage budget."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from airflow_dejavu.errors import DejavuError, describe_error
from airflow_dejavu.model import GB
from airflow_dejavu.samples.building import FamilyBuilder
from airflow_dejavu.samples.choice import Option, choose_families
from airflow_dejavu.samples.links import Links
from airflow_dejavu.samples.survey import inspect_table
from airflow_dejavu.samples.workload import collect_recent_demands
from airflow_dejavu.store import Family


@dataclass(frozen=True)
class UpkeepOutcome:
    table: str
    strata: Sequence[str]
    verdict: str  # planned, built, updated, fresh, dropped or failed
    rows: int = 0
    bytes: int = 0
    reason: str = ""


@dataclass(frozen=True)
class UpkeepPlan:
    chosen: Sequence[Option]
    unwanted: Sequence[Family]
    failures: Sequence[UpkeepOutcome]  # tables that could not be looked at; their samples stay
    budget_bytes: float

    def list_outcomes(self) -> list[UpkeepOutcome]:
        planned = (
            UpkeepOutcome(it.table.name, it.strata, "planned", round(it.rows), round(it.bytes)) for it in self.chosen
        )
        return [*planned, *(_build_outcome(family, "unwanted") for family in self.unwanted), *self.failures]


def plan_samples(links: Links) -> UpkeepPlan:
    """It writes nothing to the engine."""
    links.create_scratch_area()
    if links.settings.sample_budget_gb is None:
        raise DejavuError("samples need a storage budget; set [dejavu] sample_budget_gb, or pass --budget")
    kept, tables, failures, unseen = links.store.families.list_ready(), [], [], []
    for demand in collect_recent_demands(links.store):
        own = [family for family in kept if (family.warehouse, family.source) == (demand.warehouse, demand.table)]
        # Another login could see other rows, so a change of endpoint means a rebuild.
        endpoint = next((family.endpoint for family in own if family.endpoint in demand.endpoints), demand.endpoints[0])
        try:
            if table := inspect_table(links, demand, endpoint):
                tables.append(table)
        except DejavuError as error:
            failures.append(UpkeepOutcome(demand.table, (), "failed", reason=describe_error(error)))
            unseen += own
    budget = links.settings.sample_budget_gb * GB
    chosen = choose_families(tables, kept, budget - sum(family.bytes for family in unseen))
    unwanted = [
        family for family in kept if family not in unseen and not any(_is_for(family, option) for option in chosen)
    ]
    return UpkeepPlan(chosen, unwanted, failures, budget)


def build_samples(links: Links, planned: UpkeepPlan) -> Iterator[UpkeepOutcome]:
    yield from planned.failures
    yield from drop_samples(links, planned.unwanted)
    # Those that shrink go first, and make room.
    for option in sorted(planned.chosen, key=lambda option: not _is_smaller(links, option)):
        kept = links.store.families.list_ready()
        old = next((family for family in kept if _is_for(family, option)), None)
        room = planned.budget_bytes - sum(family.bytes for family in kept if family is not old)
        try:
            yield _build_outcome(*FamilyBuilder(links, option).keep(old, room))
        except DejavuError as error:
            yield UpkeepOutcome(option.table.name, option.strata, "failed", reason=describe_error(error))
        yield from (leftover for leftover in _drop_leftovers(links) if leftover.verdict == "failed")


def drop_samples(links: Links, families: Iterable[Family]) -> Iterator[UpkeepOutcome]:
    """Also what earlier builds have left."""
    for family in families:
        links.store.families.retire_family(family)
    return _drop_leftovers(links)


def _drop_leftovers(links: Links) -> Iterator[UpkeepOutcome]:
    """Only tables that the store says are ours."""
    for family in links.store.families.list_leftovers():
        try:
            link = links.open_shadow_link(family.endpoint)
            link.engine.drop_table(link.session, family.name)
        except DejavuError as error:
            yield UpkeepOutcome(
                family.source, family.strata, "failed", reason=f"{family.name} was not dropped: {describe_error(error)}"
            )
        else:
            links.store.families.delete_family(family)
            yield _build_outcome(family, "dropped")


def _is_smaller(links: Links, option: Option) -> bool:
    kept = links.store.families.list_ready(source=option.table.name)
    return any(_is_for(family, option) and family.caps[-1] > option.cap for family in kept)


def _is_for(family: Family, option: Option) -> bool:
    table = option.table
    return (family.warehouse, family.source, tuple(family.strata)) == (table.warehouse, table.name, option.strata)


def _build_outcome(family: Family, verdict: str) -> UpkeepOutcome:
    return UpkeepOutcome(family.source, tuple(family.strata), verdict, max(family.rows, default=0), family.bytes)
