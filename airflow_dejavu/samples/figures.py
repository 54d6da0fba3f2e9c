"""Selectivity, group counts and skew of one SELECT block, counted in samples."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model import GB, Request
from airflow_dejavu.samples import access
from airflow_dejavu.samples.aggregate_query import scales_with
from airflow_dejavu.samples.links import Link, Links
from airflow_dejavu.samples.reading import Sample, parse_number
from airflow_dejavu.samples.sample_queries import get_partition_columns
from airflow_dejavu.samples.shapes import Shape, resolve_columns
from airflow_dejavu.script.blocks import Block, Phrase, Source
from airflow_dejavu.store import Family

_Z = 1.96
_UNSEEN_ROWS = 3  # times a row's weight: the most, at 95%, of which none would have been drawn
_MOST_ROWS = 600_000  # of a sample, so that counting takes seconds
_VALUE_BYTES = 8
_NESTED_BYTES = 128
_AGGREGATES = frozenset({"count", "sum", "avg", "min", "max"})
_COLLECTS = re.compile(r"median|percentile|collect|agg$|^mode$|histogram")  # their state grows with a group's rows


class Amount(NamedTuple):
    likely: float
    most: float  # the upper end of its interval


@dataclass(frozen=True)
class Count:
    """Of the rows that pass a filter, by some keys."""

    scanned: float
    rows: Amount
    groups: Amount
    largest_share: float  # of one group
    row_bytes: float


@dataclass(frozen=True)
class Figures:
    tables: Mapping[str, Count]  # under each one's own conditions, by its join key, with the columns that go on
    joined: Count | None  # under all conditions, by GROUP BY's keys; unknown for a join of two samples
    aggregates: int | None  # how many it computes; None if it does not group, or its groups can grow
    limit: float
    samples: Sequence[Sample]


def count_block(links: Links, request: Request, block: Block, kept: Sequence[Family]) -> Figures:
    """For a block of plain tables, some of which have these samples, all of one endpoint. Raises DejavuError."""
    keys = _find_grouping_keys(block)
    samples = {
        source.table: sample for source in block.sources if (sample := _choose_sample(block, source, keys, kept))
    }
    if not samples:
        raise ReplayNotAllowedError(f"{kept[0].source} has no uniform sample; {access.REBUILD}")
    link = links.open_shadow_link(kept[0].endpoint)
    link.use_database(request.database)
    columns = {source.table: _get_column_types(links, link, source.table, samples) for source in block.sources}
    counter = _Counter(link, block, columns, samples)
    for table, sample in samples.items():
        access.check_rights(links, request, sample.family, counter.build_plain_query(), columns)
        if not access.select_current_families(link, [sample.family]):
            raise ReplayNotAllowedError(f"{table} has changed since it was sampled; {access.REBUILD}")
    tables = {source.table: counter.count_source(source) for source in block.sources}
    fact, *others = (source for source in block.sources if source.table in samples)
    joined = counter.count_join(samples[fact.table], keys) if not others and scales_with(block, fact) else None
    for sample in samples.values():
        access.check_still_kept(links, sample.family)
    words = block.get_clause("select").words
    calls = sum(word in _AGGREGATES for word in words)
    collects = any(_COLLECTS.search(word) for word, after in pairwise(block.whole.words) if after == "(")
    aggregates = calls if (keys or calls) and not collects else None
    limit = str(block.get_clause("limit"))
    return Figures(tables, joined, aggregates, int(limit) if limit.isdecimal() else math.inf, [*samples.values()])


def _find_grouping_keys(block: Block) -> list[Phrase]:
    """What its first aggregation groups by, which includes the argument of COUNT(DISTINCT …)."""
    selected = block.get_clause("select")
    if selected.words[:1] == ["distinct"] and not block.get_clause("group"):
        return [item.split_alias()[0] for item in selected[1:].split_items()]
    aliases = {(alias.lower(),): phrase for phrase, alias in map(Phrase.split_alias, selected.split_items()) if alias}
    keys = [aliases.get(key.name, key) for key in block.get_grouping_keys()]  # type: ignore[arg-type]
    for at, word in enumerate(selected.words):
        if word == "distinct" and selected.words[at - 1] == "(":
            keys += selected[
                at + 1 : selected.tokens.find_group_end(selected.first + at - 1) - selected.first - 1
            ].split_items()
    return keys


def _choose_sample(block: Block, source: Source, keys: Sequence[Phrase], kept: Sequence[Family]) -> Sample | None:
    own = [family for family in kept if family.source == source.table]
    for family in own and access.select_suitable_families(
        own, Shape.from_block(block, source, keys).restrict_to_columns(own[0].columns)
    ):
        return Sample(family, max(0, sum(rows <= _MOST_ROWS for rows in family.rows) - 1))
    return None


def _get_column_types(links: Links, link: Link, table: str, samples: Mapping[str, Sample]) -> Mapping[str, str]:
    if table in samples:
        return samples[table].family.columns
    facts = link.engine.describe_table(link.session, table)
    if facts is None or facts.foreign:
        raise ReplayNotAllowedError(f"{table} is not a plain table")
    size = sum(partition.bytes for partition in link.engine.sampling.list_partitions(link.session, table).values())
    if size >= links.settings.sample_from_gb * GB:
        raise ReplayNotAllowedError(f"{table} is large and has no sample")
    return {column.name.lower(): column.type for column in facts.columns}


@dataclass(frozen=True)
class _Counter:
    link: Link
    block: Block
    columns: Mapping[str, Mapping[str, str]]
    samples: Mapping[str, Sample]

    def build_plain_query(self) -> str:
        """It reads, in the tables themselves, all that the counts depend on."""
        names = [
            self._qualify_column(source, name)
            for source in self.block.sources
            for name in self._find_used_columns(source, [self.block.whole])
        ]
        return f"SELECT {', '.join(names) or 1} FROM {self._build_join(None)} WHERE {self._get_filter()}"

    def count_source(self, source: Source) -> Count:
        block, sample = self.block, self.samples.get(source.table)
        conditions = block.get_clause("where").split_conjuncts()
        own = [
            condition
            for condition in conditions
            if self._find_sources(condition) == [source] and scales_with(block, source)
        ]
        joins = [
            *(source.condition for source in block.sources),
            *(condition for condition in conditions if condition not in own),
        ]
        later = [clause for name, clause in block.clauses.items() if name not in ("from", "where")]
        carried = self._find_used_columns(source, [*joins, *later])
        keys = next(filter(None, (self._find_used_columns(source, [join]) for join in joins)), []) if sample else []
        table = sample.family.name if sample else self.link.engine.sampling.quote_table_name(source.table)
        alias = self.link.engine.sampling.quote_identifier(source.alias)
        rows = f"{table} {alias} WHERE {sample.condition if sample else '1 = 1'}"
        passes = " AND ".join(f"({phrase})" for phrase in own) or "1 = 1"
        if sample:  # partitions that are pruned are not scanned
            partitioned_by = get_partition_columns(sample.family.partitions)
            rows += "".join(
                f" AND ({phrase})"
                for phrase in own
                if partitioned_by.issuperset(self._find_used_columns(source, [phrase]))
            )
        return self._count(
            rows,
            sample,
            passes,
            [self._qualify_column(source, key) for key in keys],
            self._build_width_expression(source, carried),
        )

    def count_join(self, sample: Sample, keys: Sequence[Phrase]) -> Count:
        rows = f"{self._build_join(sample)} WHERE {sample.condition} AND ({self._get_filter()})"
        wide = keys or [self.block.get_clause("select")]
        width = " + ".join(
            self._build_width_expression(source, self._find_used_columns(source, wide)) for source in self.block.sources
        )
        return self._count(rows, sample, "1 = 1", list(map(str, keys)), width)

    def _count(self, rows: str, sample: Sample | None, passes: str, keys: Sequence[str], width: str) -> Count:
        weight, hint = (sample.weight, sample.get_hint(self.link.engine.sampling)) if sample else ("1e0", "")
        named = "".join(f", {key} AS k{n}" for n, key in enumerate(keys))
        parts = (
            f"SELECT {hint} {weight} AS w, CASE WHEN {passes} THEN 1 ELSE 0 END AS p, {width} AS b{named} FROM {rows}"
        )
        grouped = f" GROUP BY {', '.join(f'k{n}' for n in range(len(keys)))}" if keys else ""
        groups = (
            "SELECT sum(w) AS a, sum(p) AS n, sum(p * w) AS s, sum(p * w * (w - 1)) AS v, sum(p * w * b) AS b, "
            f"max(w) AS w FROM ({parts}) t{grouped}"
        )
        [row] = self.link.session.execute(
            "SELECT sum(a), sum(s), sum(v), sum(b), max(s), max(w), count(CASE WHEN n > 0 THEN 1 END), "
            "count(CASE WHEN n = 1 AND s > 1 THEN 1 END), count(CASE WHEN n = 2 AND s > 2 THEN 1 END), "
            f"sum(CASE WHEN n = 1 THEN s - 1 END) FROM ({groups}) t"
        )
        scanned, total, variance, size, largest, heaviest, seen, once, twice, behind = (
            parse_number(x) or 0 for x in row
        )
        if sample and not heaviest:  # no row passed, so none showed its weight
            [[result]] = self.link.session.execute(f"SELECT max({weight}) FROM {sample.family.name}")
            heaviest = parse_number(result) or 1
        unseen = _UNSEEN_ROWS * max(0, heaviest - 1)
        passed = Amount(total, total + _Z * math.sqrt(variance) + unseen)
        # Likely: Chao and Lin's estimate. At most: each group drawn once stands for as many as its weight.
        missed = once**2 / (2 * twice + once**2 / behind) if once else 0
        at_most = seen + behind * (1 + _Z / math.sqrt(once or 1)) + unseen
        distinct = Amount(min(seen + missed, total), min(at_most, passed.most)) if keys else Amount(1, 1)
        share = largest / total if total and keys else 0
        return Count(scanned, passed, distinct, share, size / total if total else _NESTED_BYTES)

    def _build_join(self, sample: Sample | None) -> str:
        """With full names, as the script may have changed its database."""
        tables = {table: self.link.engine.sampling.quote_table_name(table) for table in self.columns}
        return self.block.replace_sources(tables | ({sample.family.source: sample.family.name} if sample else {}))

    def _get_filter(self) -> str:
        return str(self.block.get_clause("where")) or "1 = 1"

    def _find_used_columns(self, source: Source, phrases: Sequence[Phrase]) -> list[str]:
        known = self.columns[source.table]
        if any(
            item.words[-2:] in (["*"], [".", "*"], ["select", "*"])
            for phrase in phrases
            for item in phrase.split_items()
        ):
            return list(known)
        return sorted(
            resolve_columns(source, (name for phrase in phrases for name in phrase.iterate_names())) & known.keys()
        )

    def _find_sources(self, condition: Phrase) -> list[Source]:
        return [source for source in self.block.sources if self._find_used_columns(source, [condition])]

    def _qualify_column(self, source: Source, column: str) -> str:
        return ".".join(map(self.link.engine.sampling.quote_identifier, (source.alias, column)))

    def _build_width_expression(self, source: Source, columns: Sequence[str]) -> str:
        """SQL for the bytes of these columns in one row."""
        fixed, lengths = 0, []
        for column in columns:
            kind = self.columns[source.table][column]
            fixed += _NESTED_BYTES if kind.startswith(("array", "map", "struct", "row")) else _VALUE_BYTES
            if kind.startswith(("string", "varchar", "char", "binary", "varbinary")):
                lengths.append(f"coalesce(length({self._qualify_column(source, column)}), 0)")
        return " + ".join([str(fixed), *lengths])
