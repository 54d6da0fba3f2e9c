"""Answers an aggregate query from samples, with intervals."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from airflow_dejavu.errors import EngineError, ReplayNotAllowedError
from airflow_dejavu.model import Request
from airflow_dejavu.samples import access
from airflow_dejavu.samples.aggregate_query import AggregateQuery, Output
from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.samples.intervals import FEWEST_ROWS, Interval, read_interval
from airflow_dejavu.samples.links import Link, Links, get_warehouse_key
from airflow_dejavu.samples.measures import Arithmetic, Quantile, iterate_parts
from airflow_dejavu.samples.reading import Sample, parse_number
from airflow_dejavu.samples.search import Group, Probe, search_samples
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.samples.statistics import Statistics
from airflow_dejavu.samples.workload import record_query_shape
from airflow_dejavu.script.blocks import list_tables_read
from airflow_dejavu.store import Family

MOST_GROUPS = 100_000
_WHOLE_NUMBERS = ("tinyint", "smallint", "integer", "bigint")


@dataclass(frozen=True)
class Answer:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]  # keys as the engine gave them, and an Interval for each aggregate
    met: bool  # the error bound and the time bound
    error: float | None  # the largest of any figure; None if some figure has no bound
    confidence: float
    seconds: float
    sample: str
    sample_rows: int
    all_groups: bool  # no group can be missing
    stale: bool
    notes: Sequence[str]  # what falls short, in words


def estimate_query(links: Links, request: Request, bounds: Bounds, allow_stale: bool = False) -> Answer:
    started = time.monotonic()
    engine, cluster = links.identify(request.endpoint)
    question = AggregateQuery.read(request, engine.name, links.create_scratch_area(), links.settings.trusted)
    kept = links.store.families.list_ready(warehouse=get_warehouse_key(cluster))
    tables = list_tables_read(question.statement)
    if not any(family.source in tables for family in kept):
        for source in question.block.sources:
            record_query_shape(links.store, cluster, request, source, Shape.from_block(question.block, source))
        raise ReplayNotAllowedError(
            f"none of its tables has a sample. The query's columns have been noted; {access.REBUILD}"
        )
    source = question.find_sampled_source({family.source for family in kept})
    kept = [family for family in kept if family.source == source.table]
    keys = question.resolve_keys(kept[0].columns)
    outputs, shape = (
        question.resolve_outputs(keys),
        Shape.from_block(question.block, source, keys).restrict_to_columns(kept[0].columns),
    )
    record_query_shape(links.store, cluster, request, source, shape)
    if not (families := access.select_suitable_families(kept, shape)):
        raise ReplayNotAllowedError(f"{source.table} has no uniform sample; {access.REBUILD}")
    statistics = Statistics(
        keys=[str(key) for key in keys],
        measures=[output.content for output in outputs if not isinstance(output.content, int)],
        confidence=bounds.confidence,
        joins=len(question.block.sources) > 1,
        ordering=question.resolve_ordering(keys, outputs),
        limit=min(int(str(question.block.get_clause("limit")) or MOST_GROUPS + 1), MOST_GROUPS + 1),
    )

    link = links.open_shadow_link(families[0].endpoint)
    link.use_database(request.database)
    plain = _build_plain_query(question, statistics)
    access.check_functions(links, link, {name for name in question.functions - {"cast"} if name in plain.lower()})
    access.check_rights(links, request, families[0], plain, set(tables))
    _check_divisions(link, question, statistics)
    with ThreadPoolExecutor(1) as pool:
        # The table's files are listed while the first probe runs, unless that takes another application.
        checker = link if cluster.settings_at_launch else links.open_shadow_link(families[0].endpoint, lane=1)
        current = pool.submit(access.select_current_families, checker, families)
        if checker is link:
            current.result()
        run = partial(_run_probe, link, question, statistics, shape)
        probe = search_samples(families, bounds, started, partial(_run_if_current, run, current.result, allow_stale))
    access.check_still_kept(links, probe.sample.family)
    stale = probe.sample.family not in current.result()
    return _build_answer(probe, outputs, bounds, time.monotonic() - started, stale, bool(keys))


def _build_plain_query(question: AggregateQuery, statistics: Statistics) -> str:
    """All of the user's text that will run, over the table itself. Not every engine has every aggregate."""
    selected = ", ".join([*statistics.keys, *(leaf.value for leaf in statistics.leaves)])
    block = question.block
    return f"SELECT {selected} FROM {block.get_clause('from')} WHERE {block.get_clause('where') or '1 = 1'}"


def _run_if_current(
    run: Callable[[Sample], Probe], current: Callable[[], Collection[Family]], allow_stale: bool, sample: Sample
) -> Probe:
    try:
        return run(sample)
    finally:  # also hides an error, which could quote a row
        if sample.family not in current() and not allow_stale:
            table = sample.family.source
            raise ReplayNotAllowedError(
                f"{table} has changed since it was sampled; {access.REBUILD}, or pass --allow-stale"
            ) from None


def _check_divisions(link: Link, question: AggregateQuery, statistics: Statistics) -> None:
    divisions = [
        part.text
        for measure in statistics.measures
        for part in iterate_parts(measure)
        if isinstance(part, Arithmetic) and part.operator == "/" and part.text
        if not any(isinstance(component, Quantile) and component.interpolated for component in iterate_parts(part))
    ]
    if divisions and link.engine.sampling.divides_whole_numbers:
        types = ", ".join(f"typeof({division})" for division in divisions)
        [row] = link.session.execute(f"SELECT {types}, count(*) FROM {question.block.get_clause('from')} WHERE false")
        for division, kind in zip(divisions, row, strict=False):
            if kind in _WHOLE_NUMBERS:
                raise ReplayNotAllowedError(
                    f"{division} drops its fraction, and cannot be estimated; cast one side AS DOUBLE"
                )


def _run_probe(link: Link, question: AggregateQuery, statistics: Statistics, shape: Shape, sample: Sample) -> Probe:
    started, names = time.monotonic(), list(statistics.columns)
    hint = sample.get_hint(link.engine.sampling)
    rows = link.session.execute(statistics.build_query(sample.build_from_clause(question.block), sample.weight, hint))
    if len(rows) > MOST_GROUPS:
        raise ReplayNotAllowedError(f"the query has more groups than the limit of {MOST_GROUPS:,}")
    complete, groups = shape.covers_every_group(sample.family.strata), []
    for row in rows:
        if len(row) != len(names) + len(statistics.keys):
            raise EngineError.with_summary(
                "a key holds a tab or a line break, which a command-line client cannot return"
            )
        gathered = dict(zip(names, map(parse_number, row), strict=False))
        readings = [read_interval(measure, gathered, statistics, complete) for measure in statistics.measures]
        groups.append(Group(row[len(names) :], readings, gathered["heaviest"] or math.inf))
    return Probe(sample, groups, time.monotonic() - started, complete)


def _build_answer(
    probe: Probe, outputs: Sequence[Output], bounds: Bounds, seconds: float, stale: bool, grouped: bool
) -> Answer:
    misses = []
    if bounds.error is not None and probe.error > bounds.error:
        reached = f"it reached {probe.error:.1%}" if probe.error < math.inf else _describe_unbounded(probe)
        misses.append(f"The error bound of {bounds.error * 100:g}% was not met: {reached}.")
    if bounds.seconds is not None and seconds > bounds.seconds:
        misses.append(f"The time bound of {bounds.seconds:g} s was not met: it took {seconds:.2f} s.")
    all_groups = probe.complete or not grouped
    caveats = {
        "A group may be missing if none of its rows was drawn.": not all_groups,
        f"The sample is stale: {probe.sample.family.source} has changed since.": stale,
    }
    return Answer(
        columns=[output.name for output in outputs],
        rows=[_build_row(group, outputs) for group in probe.groups],
        met=not misses,
        error=probe.error if probe.error < math.inf else None,
        confidence=bounds.confidence,
        seconds=seconds,
        sample=str(probe.sample),
        sample_rows=probe.sample.rows,
        all_groups=all_groups,
        stale=stale,
        notes=[*misses, *(note for note, holds in caveats.items() if holds)],
    )


def _describe_unbounded(probe: Probe) -> str:
    errors = [reading.error for group in probe.groups for reading in group.readings]
    if not errors:
        return "no row that it asks for was drawn"
    bounded = [error for error in errors if error < math.inf]
    rest = f"; the others reached {max(bounded):.1%}" if bounded else ""
    return (
        f"{len(errors) - len(bounded)} of {len(errors)} figures have no bound, as they are near zero "
        f"or rest on under {FEWEST_ROWS} drawn rows that differ{rest}"
    )


def _build_row(group: Group, outputs: Sequence[Output]) -> list[object]:
    readings = iter(group.readings)
    return [
        group.keys[output.content]
        if isinstance(output.content, int)
        else _round_interval(next(readings).interval, output.digits)
        for output in outputs
    ]


def _round_interval(interval: Interval, digits: int | None) -> Interval:
    def round_like_sql(value: float | None) -> float | None:
        if value is None or not math.isfinite(value):
            return None
        return value if digits is None else math.copysign(math.floor(abs(value) * 10**digits + 0.5) / 10**digits, value)

    return Interval(*map(round_like_sql, (interval.value, interval.low, interval.high)))
