"""The operator trees of one job or vertex in EXPLAIN FORMATTED."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

Node = Mapping[str, Any]

# The paper names operators after Hive's classes; these two are printed under other names.
_CLASS_NAMES = {"ReduceOutput": "ReduceSink", "FileOutput": "FileSink"}
_COLLECTING = re.compile(r"\b(?:percentile(?:_cont|_disc)?|collect_(?:list|set))\(", re.IGNORECASE)


@dataclass(frozen=True)
class TableScan:
    alias: str
    table: str | None  # "database.table"; Hive 2 prints only the alias
    estimated_bytes: int | None = field(compare=False)
    columns: tuple[str, ...] = field(default=(), compare=False)
    has_statistics: bool = field(default=True, compare=False)


def list_operators(work: Any) -> list[tuple[str, Node]]:
    """Each operator once. What follows a union or a merge join is printed under every one of its inputs."""
    operators_by_id = {body.get("OperatorId:", id(body)): (name, body) for name, body in _iterate_trees(work)}
    return list(operators_by_id.values())


def count_operators(work: Node, dynamic_tables: Collection[str]) -> dict[str, int]:
    """Some kinds of FileSink and GroupBy need far more memory than the rest, so they are counted a second time."""
    counts: Counter[str] = Counter()
    for name, body in list_operators(work):
        counts[name] += 1
        if name == "GroupBy" and any(map(_COLLECTING.search, body.get("aggregations:", ()))):
            counts["CollectingAggregate"] += 1
        if name == "FileSink":
            table = body.get("table:", {})
            if re.search(r"orc|parquet|iceberg", table.get("output format:", ""), re.IGNORECASE):
                counts["ColumnarWriter"] += 1
            # Sorted by partition, a task has one file open at a time.
            if table.get("name:") in dynamic_tables and "SORTED" not in body.get("Dp Sort State:", ""):
                counts["DynamicPartition"] += 1
    return dict(counts)


def find_scans(work: Any) -> frozenset[TableScan]:
    """Of tables. A scan without an alias reads an earlier job's output."""
    return frozenset(
        _parse_scan(body) for name, body in list_operators(work) if name == "TableScan" and "alias:" in body
    )


def _parse_scan(body: Node) -> TableScan:
    statistics = body.get("Statistics:", "")
    size = re.search(r"Data size: (\d+)", statistics)
    table = f"{body['database:']}.{body['table:']}" if "database:" in body and "table:" in body else None
    columns = tuple(body.get("columns:", ()))
    return TableScan(body["alias:"], table, int(size[1]) if size else None, columns, "stats: NONE" not in statistics)


def _iterate_trees(work: Any) -> Iterator[tuple[str, Node]]:
    if not isinstance(work, Mapping):
        return
    for key, value in work.items():
        if key == "Alias -> Map Local Operator Tree:":
            yield from _walk_tree(list(value.values()))
        elif key.endswith(" Tree:"):
            yield from _walk_tree(value)
        else:
            yield from _iterate_trees(value)


def _walk_tree(tree: Any) -> Iterator[tuple[str, Node]]:
    """A tree is one {name: body} object, or a list of them."""
    if isinstance(tree, list):
        for branch in tree:
            yield from _walk_tree(branch)
    elif isinstance(tree, Mapping):
        for label, body in tree.items():
            name = label.removesuffix(" Operator").replace(" ", "")
            yield _CLASS_NAMES.get(name, name), body
            yield from _walk_tree(body.get("children"))
