"""What choosing and building need to know of a table: its files, and how unevenly its values are spread."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airflow_dejavu.engines.sampling import Partition
from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model import GB, MB, Endpoint
from airflow_dejavu.samples.links import Link, Links
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.samples.workload import TableDemand

Strata = tuple[str, ...]
Spread = Sequence[tuple[float, float]]  # so many values with about so many rows each

_CANDIDATES = 8  # each takes a scan of its columns
_MOST_COLUMNS = 4
_GLANCE_ROWS = 100_000
_GLANCE_FROM_BYTES = 64 * MB  # a smaller table is quickly counted whole
_MEMO_SECONDS = 30 * 86400
_DISCRETE = re.compile(r"(string|(var)?char|(tiny|small|big)?int|integer|boolean|date|decimal)(\(.*\))?")


@dataclass(frozen=True)
class Table:
    warehouse: str
    name: str
    endpoint: Endpoint
    columns: Mapping[str, str]
    sight: str
    fingerprint: str
    partitions: Mapping[str, Partition]
    shapes: Mapping[Shape, int]
    spreads: Mapping[Strata, Spread]  # that of no columns is one value with all the rows

    @property
    def bytes(self) -> int:
        return sum(partition.bytes for partition in self.partitions.values())

    @property
    def rows(self) -> float:
        return self.spreads[()][0][1]


def inspect_table(links: Links, demand: TableDemand, endpoint: Endpoint) -> Table | None:
    """None for what is not a large table of files."""
    link, name = links.open_shadow_link(endpoint), demand.table
    facts = link.engine.describe_table(link.session, name)
    if facts is None or facts.foreign or name.startswith(f"{links.create_scratch_area().database.lower()}."):
        return None
    # In this order, a change in the meantime makes the sample look stale, never fresh.
    sight, fingerprint = link.describe_visibility(name), link.engine.sampling.compute_fingerprint(link.session, name)
    partitions = link.engine.sampling.list_partitions(link.session, name)
    size = sum(partition.bytes for partition in partitions.values())
    if size < links.settings.sample_from_gb * GB:
        return None
    columns = {column.name.lower(): column.type for column in facts.columns}
    if any(column.startswith("dejavu_") for column in columns):
        raise ReplayNotAllowedError("it has a column whose name starts with dejavu_, as those of a sample do")
    shapes: Counter[Shape] = Counter()
    for shape, times in demand.shapes.items():
        shapes[shape.restrict_to_columns(columns)] += times
    spreads = {}
    for strata in [(), *_list_candidate_strata(shapes, columns)]:
        question = repr(("spread", demand.warehouse, name, strata))
        known = links.store.memos.get_value(question, _MEMO_SECONDS)
        if known is None or abs(math.log2(size / known["bytes"])) > 1:
            known = {"bytes": size, "spread": _measure_spread(link, name, size, strata)}
            links.store.memos.set_value(question, known)
        if known["spread"]:
            spreads[strata] = [(values, rows * size / known["bytes"]) for values, rows in known["spread"]]
    if () not in spreads:
        return None
    return Table(demand.warehouse, name, endpoint, columns, sight, fingerprint, partitions, shapes, spreads)


def _list_candidate_strata(shapes: Mapping[Shape, int], columns: Mapping[str, str]) -> list[Strata]:
    asked: Counter[Strata] = Counter()
    for shape, times in shapes.items():
        for names in {shape.fixed, shape.grouped, *(frozenset({name}) for name in shape.fixed)}:
            if 0 < len(names) <= _MOST_COLUMNS and all(_DISCRETE.fullmatch(columns[name]) for name in names):
                asked[tuple(sorted(names))] += times
    return sorted(asked, key=lambda strata: (-asked[strata], strata))[:_CANDIDATES]


def _measure_spread(link: Link, name: str, size: int, strata: Strata) -> Spread:
    """Empty if a glance shows nearly as many values as rows."""
    sampling, execute = link.engine.sampling, link.session.execute
    table, columns = sampling.quote_table_name(name), ", ".join(map(sampling.quote_identifier, strata))
    if not strata:
        return [(1, int(rows)) for (rows,) in execute(f"SELECT count(*) FROM {table}") if int(rows)]
    glance = f"SELECT DISTINCT {columns} FROM (SELECT {columns} FROM {table} LIMIT {_GLANCE_ROWS}) t"
    if size > _GLANCE_FROM_BYTES and int(execute(f"SELECT count(*) FROM ({glance}) t")[0][0]) > _GLANCE_ROWS / 2:
        return []
    counts = f"SELECT count(*) AS n FROM {table} GROUP BY {columns}"
    bands = execute(f"SELECT count(*), sum(n) FROM ({counts}) t GROUP BY floor(2 * log2(n))")
    return sorted((int(values), int(rows) / int(values)) for values, rows in bands)
