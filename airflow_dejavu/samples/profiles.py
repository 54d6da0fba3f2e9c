"""Profiles for the stages of a statement that has never run. Memory comes from the upper ends of the intervals."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_dejavu.engines.sampling import Sampling
from airflow_dejavu.errors import DejavuError, describe_error
from airflow_dejavu.model import MB, Plan, Profile, Request, Stage
from airflow_dejavu.samples import access
from airflow_dejavu.samples.figures import Amount, Figures, count_block
from airflow_dejavu.samples.links import Links, get_warehouse_key
from airflow_dejavu.script import Script, Statement
from airflow_dejavu.script.blocks import Block, get_called_functions, list_tables_read, parse_blocks
from airflow_dejavu.store import StageId

_SPLIT_BYTES = 128 * MB
_PARTITION_BYTES = 32 * MB
_ENTRY_BYTES = 64  # what a hash table or a sorter adds to each row
_AGGREGATE_BYTES = 16


@dataclass
class Sizing:
    profiles: dict[StageId, Profile] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # which samples were read, or why they could not be


class _Flow(NamedTuple):
    """What a stage passes on."""

    rows: Amount
    row_bytes: float
    largest_share: float = 0  # that one key sends to one task
    grouped: bool = False

    @property
    def bytes(self) -> int:
        return round(self.rows.likely * self.row_bytes)

    def estimate_held_bytes(self, share: float = 1) -> int:
        return math.ceil(share * self.rows.most * (self.row_bytes + _ENTRY_BYTES))


def size_stages(links: Links, request: Request, script: Script, plans: Mapping[int, Plan]) -> Sizing:
    """A stage that samples say nothing of gets no profile. Only SELECTs of our own making are run."""
    engine, cluster = links.identify(request.endpoint)
    kept, sizing = links.store.families.list_ready(warehouse=get_warehouse_key(cluster)), Sizing()
    written = {table for statement in script.statements for table in statement.writes}
    for index, plan in plans.items():
        statement = script.statements[index]
        for block in _find_countable_blocks(statement, script.dialect, written):
            if families := [
                family for family in kept if any(source.table == family.source for source in block.sources)
            ]:
                try:
                    link = links.open_shadow_link(endpoint := families[0].endpoint)
                    link.use_database(request.database)
                    access.check_functions(links, link, get_called_functions(statement))
                    figures = count_block(
                        links, request, block, [family for family in families if family.endpoint == endpoint]
                    )
                except DejavuError as error:
                    sizing.notes.append(f"Statement {index + 1} got nothing from samples: {describe_error(error)}")
                    continue
                sizing.notes += [f"Statement {index + 1} was counted in {sample}." for sample in figures.samples]
                sizing.profiles |= {
                    (index, name): profile for name, profile in estimate_profiles(plan, figures, engine.sampling)
                }
    return sizing


def _find_countable_blocks(statement: Statement, dialect: str, written: set[str]) -> Iterator[Block]:
    """Blocks whose stages can be told by their tables, and whose input the script does not change first."""
    reads = Counter(list_tables_read(statement))
    for block in parse_blocks(statement, dialect):
        tables = [source.table for source in block.sources]
        if block.whole.words.count("select") == 1 and all(
            reads[table] == 1 and table not in written for table in tables
        ):
            yield block


def estimate_profiles(plan: Plan, figures: Figures, sampling: Sampling) -> Iterator[tuple[str, Profile]]:
    """Follows the rows through the stages that read only the block's tables."""
    stages, flows = {stage.name: stage for stage in plan}, dict[str, _Flow]()
    for stage in plan:
        feeders = [stages[name] for name in stage.upstream]
        known = stage.tables and set(stage.tables) <= set(figures.tables) and set(stage.upstream) <= set(flows)
        if not known or not stage.operators.keys().isdisjoint(sampling.opaque):
            continue
        scanned = set(stage.tables).difference(*(feeder.tables for feeder in feeders))
        held = _find_held_stages(stage, feeders, bool(scanned))
        shuffled = [flows[feeder.name] for feeder in feeders if feeder not in held]
        entering = next((flow for flow in shuffled if flow.grouped), None) or _estimate_join(stage, figures)
        aggregates = not stage.operators.keys().isdisjoint(sampling.aggregates)
        if entering is None or (aggregates and (figures.aggregates is None or len(stage.tables) < len(figures.tables))):
            continue
        read = sum(flow.bytes for flow in shuffled)
        own_bytes = (stage.input_bytes or 0) - sum(feeder.input_bytes or 0 for feeder in feeders)
        tasks = 1 + (max(own_bytes, 0) // _SPLIT_BYTES if scanned else read // _PARTITION_BYTES)
        share = max([1 / tasks, *(flow.largest_share for flow in shuffled)])
        leaving, peak = entering, 0
        if not stage.operators.keys().isdisjoint(sampling.sorts):
            peak = sum(flow.estimate_held_bytes(share) for flow in shuffled or [entering])
        if aggregates:
            is_final = entering.grouped or {"map", "reduce"} <= set(stage.roles)
            leaving = _estimate_grouping(entering, figures, 1 if is_final else tasks)
            peak += leaving.estimate_held_bytes(1 / tasks)
        flows[stage.name] = leaving
        is_last = not any(stage.name in other.upstream for other in plan)
        is_held = any(stage in _find_held_stages(other, [stages[n] for n in other.upstream], True) for other in plan)
        rows_in = sum(figures.tables[source].scanned for source in scanned) + sum(flow.rows.likely for flow in shuffled)
        profile = Profile(
            tasks=tasks,
            records_in=round(rows_in),
            records_out=round(leaving.rows.likely),
            shuffle_read_bytes=read,
            shuffle_write_bytes=0 if is_last or is_held else leaving.bytes,
            spill_bytes=0,
            peak_task_bytes=peak,
            broadcast_bytes=sum(flows[stage.name].estimate_held_bytes() for stage in held),
            result_bytes=round(min(leaving.rows.most, figures.limit) * leaving.row_bytes) if is_last else 0,
            largest_task_share=share,
        )
        yield stage.name, profile


def _find_held_stages(stage: Stage, feeders: Sequence[Stage], scans: bool) -> list[Stage]:
    """The small sides of its joins, which every task holds whole."""
    by_size = sorted(feeders, key=lambda feeder: feeder.input_bytes or 0)
    small = by_size if scans else by_size[:-1]
    return [side for side in small if stage.held_bytes and (side.input_bytes or 0) <= stage.held_bytes]


def _estimate_join(stage: Stage, figures: Figures) -> _Flow | None:
    counts = sorted((figures.tables[table] for table in stage.tables), key=lambda count: -count.scanned)
    row_bytes, largest = sum(count.row_bytes for count in counts), counts[0]
    if len(counts) == 1:
        return _Flow(largest.rows, row_bytes, largest.largest_share)
    if figures.joined is None:
        return None
    if len(counts) == len(figures.tables):
        return _Flow(figures.joined.rows, row_bytes, figures.joined.largest_share)
    likely = largest.rows.likely * math.prod(count.rows.likely / (count.scanned or 1) for count in counts[1:])
    return _Flow(Amount(likely, max(largest.rows.most, figures.joined.rows.most)), row_bytes, largest.largest_share)


def _estimate_grouping(entering: _Flow, figures: Figures, tasks: int) -> _Flow:
    """Each task passes on the groups that it has met."""
    assert figures.joined and figures.aggregates is not None
    groups, rows = figures.joined.groups, entering.rows
    slots = max(groups.likely * tasks, 1)
    met = slots * -math.expm1(-rows.likely / slots) if tasks > 1 else groups.likely
    row_bytes = figures.joined.row_bytes + figures.aggregates * _AGGREGATE_BYTES
    return _Flow(Amount(max(met, groups.likely), min(rows.most, groups.most * tasks)), row_bytes, grouped=True)
