"""The SQL that draws a family of samples.

Each row gets one random draw from 0 to 1, and belongs to every sample in which draw * weight < 1. Its weight there is
its value's rows over that sample's cap, or 1 if that is more. So the samples are nested, rows are drawn independently,
and a family can be thinned, or take in new partitions, without a look at the table's other rows.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from airflow_dejavu.engines.quoting import parse_partition_path
from airflow_dejavu.engines.sampling import Sampling
from airflow_dejavu.store import Family

DRAW, LEVEL = "dejavu_draw", "dejavu_level"
_WEIGHT, _VALUE_ROWS = "dejavu_weight", "dejavu_value_rows"  # the former in the largest sample
_PLAIN_VALUE = re.compile(r"(?!__HIVE_DEFAULT)[\w .:+/@-]+")
_MOST_PARTITIONS = 500  # named in one statement
ALL, NONE = "1 = 1", "1 = 0"


def build_weight_expression(cap: int) -> str:
    return f"greatest({_WEIGHT}, {_VALUE_ROWS} / {cap}e0)"


def get_partition_columns(paths: Iterable[str]) -> set[str]:
    return {column for path in paths for column, _ in _parse_path(path)}


def _parse_path(path: str) -> list[tuple[str, str]]:
    return [(column.lower(), value) for column, value in parse_partition_path(path)]


@dataclass(frozen=True)
class SampleQueryBuilder:
    sampling: Sampling
    family: Family

    @property
    def columns(self) -> dict[str, str]:
        """The level is text, because not every metastore can prune partitions by a number."""
        own = dict.fromkeys((DRAW, _WEIGHT, _VALUE_ROWS), "double")
        return {**self.family.columns, **own, LEVEL: self.sampling.text_type}

    def build_sample_query(self, changed: str = ALL, predecessor: Family | None = None) -> str:
        """Draws anew the rows that meet `changed`, and takes the others from its predecessor."""
        family, columns = self.family, ", ".join(map(self.sampling.quote_identifier, self.family.columns))
        parts = []  # where rows come from, their draw and their weight
        if changed != NONE:
            parts.append((f"{self.sampling.quote_table_name(family.source)} WHERE {changed}", "rand()", "1e0"))
        if predecessor:
            parts.append((f"{predecessor.name} WHERE CASE WHEN {changed} THEN 0 ELSE 1 END = 1", DRAW, _WEIGHT))
        rows = " UNION ALL ".join(
            f"SELECT {columns}, {draw} AS {DRAW}, {weight} AS {_WEIGHT} FROM {source}" for source, draw, weight in parts
        )
        counted = " UNION ALL ".join(
            self._build_per_value_query(f"sum({weight}) AS n", source) for source, _, weight in parts
        )
        names, same = self._format_names(), self._build_join_condition("r", "s")
        if family.strata:  # values that every sample keeps whole are left out, so that the rest fit in memory
            sizes = f"SELECT {names}, sum(n) AS dejavu_n FROM ({counted}) c GROUP BY {names}"
            join = f"LEFT JOIN ({sizes} HAVING sum(n) > {family.caps[0]}) s ON {same}"
        else:
            join = f"CROSS JOIN (SELECT sum(n) AS dejavu_n FROM ({counted}) c) s"
        sized = (
            f"SELECT /*+ MAPJOIN(s) */ {columns}, {DRAW}, {_WEIGHT}, coalesce(dejavu_n, 1e0) AS {_VALUE_ROWS} "
            f"FROM ({rows}) r {join}"
        )
        weight = build_weight_expression(family.caps[-1])
        return (
            f"SELECT {columns}, {DRAW}, {weight} AS {_WEIGHT}, {_VALUE_ROWS}, "
            f"{self._build_level_expression()} AS {LEVEL} "
            f"FROM ({sized}) sized WHERE {DRAW} * {weight} < 1"
        )

    def build_count_query(self) -> str:
        """The rows that each sample adds, and how many are not where their draw puts them."""
        misplaced = (
            f"CASE WHEN {DRAW} * {_WEIGHT} < 1.000001 AND {LEVEL} = {self._build_level_expression()} THEN 0 ELSE 1 END"
        )
        return f"SELECT {LEVEL}, count(*), sum({misplaced}) FROM {self.family.name} GROUP BY {LEVEL}"

    def build_depletion_query(self, predecessor: Family) -> str:
        """Counts the values that have lost half their rows. Too few of the remaining ones were ever drawn."""
        before = self._build_per_value_query(f"max({_WEIGHT}) AS weight", predecessor.name)
        after = self._build_per_value_query(f"max({_VALUE_ROWS}) AS n", self.family.name)
        same = " AND ".join(f"a.dejavu_{n} = b.dejavu_{n}" for n in range(len(self.family.strata)))
        return (
            f"SELECT count(*) FROM ({before}) b {f'LEFT JOIN ({after}) a ON {same}' if same else f', ({after}) a'} "
            f"WHERE b.weight > 1 AND b.weight * {self.family.caps[-1]} > 2 * coalesce(a.n, 0)"
        )

    def build_partition_filter(self, partitions: Collection[str]) -> str:
        """A condition that these partitions' rows meet. ALL where they are too many, or hard to name safely."""
        conditions = []
        for path in sorted(partitions):
            pairs = _parse_path(path)
            if len(partitions) > _MOST_PARTITIONS or not all(_PLAIN_VALUE.fullmatch(value) for _, value in pairs):
                return ALL
            equal = (
                f"{self.sampling.quote_identifier(name)} = {self._format_literal(name, value)}" for name, value in pairs
            )
            conditions.append(f"({' AND '.join(equal)})")
        return f"({' OR '.join(conditions)})" if conditions else NONE

    def _format_literal(self, column: str, value: str) -> str:
        kind = self.family.columns[column]
        return f"'{value}'" if kind.startswith(("string", "varchar")) else f"cast('{value}' AS {kind})"

    def _build_level_expression(self) -> str:
        caps = self.family.caps
        tests = (f"WHEN {DRAW} * {_VALUE_ROWS} < {cap} THEN '{level}'" for level, cap in enumerate(caps))
        return f"CASE {' '.join(tests)} ELSE '{len(caps) - 1}' END"

    def _build_per_value_query(self, aggregate: str, source: str) -> str:
        values = [f"{value} AS dejavu_{number}" for number, value in enumerate(self._build_value_expressions(""))]
        columns = ", ".join(map(self.sampling.quote_identifier, self.family.strata))
        return f"SELECT {', '.join([*values, aggregate])} FROM {source}" + (f" GROUP BY {columns}" if columns else "")

    def _build_value_expressions(self, table: str) -> Sequence[str]:
        """As text that is never NULL, because not every engine can hash a join in which NULLs are equal."""
        columns = map(self.sampling.quote_identifier, self.family.strata)
        return [f"coalesce(cast({table}{column} AS {self.sampling.text_type}), 'dejavu null')" for column in columns]

    def _format_names(self) -> str:
        return ", ".join(f"dejavu_{number}" for number in range(len(self.family.strata)))

    def _build_join_condition(self, rows: str, sizes: str) -> str:
        return " AND ".join(
            f"{value} = {sizes}.dejavu_{n}" for n, value in enumerate(self._build_value_expressions(f"{rows}."))
        )
