"""Reads the text of Spark's EXPLAIN: simple, EXTENDED, COST or FORMATTED."""

import re

from airflow_dejavu.engines.spark.traits import read_traits
from airflow_dejavu.engines.spark.tree import Node, normalize_table_name, split_at_exchanges
from airflow_dejavu.engines.spark.units import parse_printed_bytes
from airflow_dejavu.errors import PlanUnavailableError
from airflow_dejavu.model import Plan

MAX_DEPTH = 300

_HEADER = "== Physical Plan =="
_BRANCH = re.compile(r"[ :]*[+:]- ")
_DECORATION = re.compile(r"[ :]*[!']?(\*(\(\d+\))? ?)?")  # marks of code generation and of invalid nodes
_DETAILS = re.compile(r"\s*\(\d+\) [A-Z]")  # where FORMATTED goes on to describe each operator
_ADAPTIVE_SECTION = re.compile(r"== (Initial|Current|Final) Plan ==")
_RELATION = re.compile(r"(?:Relation |HiveTableRelation \[|RelationV2\[.*?\] )([^\s\[,]*)")
_STATISTICS = "Statistics(sizeInBytes="
_NO_STATISTICS = 1 << 62  # Spark prints 8.0 EiB when it does not know


def parse_plan(output: str, writes: bool = False) -> Plan:
    tree = parse_tree(output)
    if writes:
        tree = Node("Write", children=[tree])
    logical, _, physical = output.partition(_HEADER)
    sizes, traits = _parse_table_bytes(logical), read_traits(physical)
    if writes:
        traits["sink"] = "files"  # CREATE TABLE AS names any other format in its own text
    return tuple(fragment.to_stage(sizes, traits) for fragment in split_at_exchanges(tree).values())


def parse_tree(output: str) -> Node:
    _, header, physical = output.partition(_HEADER)
    if not header:
        # Spark returns a failed EXPLAIN's error as ordinary rows.
        raise PlanUnavailableError(
            f"no physical plan in the output of EXPLAIN, which reads: {' '.join(output[:300].split())!r}"
        )
    main, *subqueries = re.split(r"^Subquery:\d+ (.*)$", physical, flags=re.MULTILINE)
    root = _parse_branches(main)
    for heading, text in zip(subqueries[::2], subqueries[1::2], strict=True):
        if "dynamicpruning" not in heading and "ReusedSubquery" not in heading:
            root.children.append(Node("Subquery", children=[_parse_branches(text)]))
    return root


def _parse_branches(text: str) -> Node:
    """A node's parent is the nearest node above it that starts further left."""
    top = Node("")
    ancestors = [(-1, top)]
    unmarked_column: int | None = 0  # a root has no branch mark; other unmarked lines are details or literals
    for line in filter(str.strip, text.splitlines()):
        if _DETAILS.match(line):
            break
        if unmarked_column is not None:
            column, label = unmarked_column, line
        elif branch := _BRANCH.match(line):
            column, label = branch.end(), line[branch.end() :]
        else:
            continue
        section = _ADAPTIVE_SECTION.match(label)
        unmarked_column = column + 1 if section else None
        node = Node(f"{section[1]}Plan") if section else Node.from_label(_DECORATION.sub("", label, count=1))
        while ancestors[-1][0] >= column:
            ancestors.pop()
        ancestors[-1][1].children.append(node)
        ancestors.append((column, node))
        if len(ancestors) > MAX_DEPTH:
            raise PlanUnavailableError.with_summary(f"the plan is nested more than {MAX_DEPTH} operators deep")
    if not top.children:
        raise PlanUnavailableError.with_summary("the physical plan is empty")
    return top.children[0]


def _parse_table_bytes(logical_plan: str) -> dict[str, int]:
    """Only leaves: without statistics Spark multiplies sizes at every join."""
    sizes: dict[str, int] = {}
    for line in logical_plan.splitlines():
        branch = _BRANCH.match(line)
        relation = _RELATION.match(line, branch.end() if branch else 0)
        _, known, statistics = line.rpartition(_STATISTICS)
        if relation and known and (size := parse_printed_bytes(statistics)) is not None:
            table = normalize_table_name(relation[1])
            sizes[table] = max(size, sizes.get(table, 0))
    return {table: size for table, size in sizes.items() if size < _NO_STATISTICS}
