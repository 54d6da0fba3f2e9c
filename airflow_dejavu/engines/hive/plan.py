"""From EXPLAIN FORMATTED to stages: one for each MapReduce job and each Tez vertex."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

from airflow_dejavu.engines.hive import operators
from airflow_dejavu.engines.hive.knobs import CACHED_SCAN
from airflow_dejavu.engines.hive.operators import Node, TableScan
from airflow_dejavu.engines.hive.traits import read_traits
from airflow_dejavu.errors import PlanUnavailableError
from airflow_dejavu.model import Plan, Stage

_LOCAL_WORK = "Map Reduce Local Work"
_JOBS = ("Map Reduce", "Merge File Operator")
_THROUGH_CACHE = ("all inputs", "some inputs", "may be used")


@dataclass
class _PlanNode:
    """A node of the plan's graph. One without work, such as a move or a union, only passes its inputs on."""

    work: Node = field(default_factory=dict)
    roles: tuple[str, ...] = ()
    parents: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)  # the parents that are the small side of a map join


def parse_plan(explain_output: str) -> Plan:
    """With Hive's own estimates as sizes: saved output holds no others."""
    return build_plan(read_document(explain_output), lambda scan: scan.estimated_bytes)


def read_document(output: str) -> Node:
    """Find the plan among what beeline prints around it: log lines, a table's borders, or CSV quotes."""
    unquoted = (line.replace('""', '"') for line in output.splitlines() if line.startswith('"{""'))
    for text in (output, *unquoted):
        for start in re.finditer(r'^[^{\n]*(?=\{\s*")', text, re.MULTILINE):
            try:
                document, _ = json.JSONDecoder(strict=False).raw_decode(text, start.end())
            except ValueError:
                continue
            if isinstance(document.get("STAGE PLANS"), dict):
                return dict(document)
    if error := re.search(r"^.*(FAILED|Error):.*", output, re.MULTILINE):
        raise PlanUnavailableError(f"EXPLAIN failed: {error[0].strip()}")
    raise PlanUnavailableError.with_summary("no complete plan in JSON was found; save the output of EXPLAIN FORMATTED")


def build_plan(document: Node, size: Callable[[TableScan], int | None], partly_dynamic: bool = False) -> Plan:
    """`partly_dynamic` says that a write has static and dynamic partition columns, which no plan shows."""
    try:
        steps = _parse_steps(document)
        dynamic_tables = set(_find_dynamic_tables(document, partly_dynamic))
        traits = read_traits(document["STAGE PLANS"])
        return tuple(replace(stage, **traits) for stage in _build_stages(steps, dynamic_tables, size))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise PlanUnavailableError(f"the plan is not shaped as those of Hive 2 to 4 are ({error!r})") from error


def _build_stages(
    steps: Mapping[str, _PlanNode], dynamic_tables: Collection[str], size: Callable[[TableScan], int | None]
) -> Iterator[Stage]:
    feeding: dict[str, frozenset[TableScan]] = {}
    last_stages: dict[str, set[str]] = {}  # at or before each step
    for name in TopologicalSorter({name: sorted(step.parents) for name, step in steps.items()}).static_order():
        step = steps[name]
        own = operators.find_scans(step.work)
        feeding[name] = own.union(*(feeding[parent] for parent in step.parents))
        last_stages[name] = {stage for parent in step.parents for stage in last_stages[parent]}
        if counts := operators.count_operators(step.work, dynamic_tables):
            upstream, last_stages[name] = tuple(sorted(last_stages[name])), {name}
            # A bucket map join has its small side in the job itself.
            held = operators.find_scans(step.work.get("Local Work:")).union(*(feeding[parent] for parent in step.held))
            input_bytes, held_bytes = _sum_sizes(map(size, feeding[name])), _sum_sizes(map(size, held)) or 0
            unestimated = _list_tables(scan for scan in own if not scan.has_statistics)
            cached = _list_columns(own) if CACHED_SCAN in step.roles else ()
            tables = _list_tables(feeding[name])
            yield Stage(name, counts, input_bytes, step.roles, held_bytes, tables, upstream, unestimated, cached)


def _parse_steps(document: Node) -> dict[str, _PlanNode]:
    steps: dict[str, _PlanNode] = defaultdict(_PlanNode)
    plans = document["STAGE PLANS"]
    for name, links in document.get("STAGE DEPENDENCIES", {}).items():
        steps[name].parents.update(_parse_stage_names(links.get("DEPENDENT STAGES")))
        for alternative in _parse_stage_names(links.get("CONDITIONAL CHILD TASKS")):
            steps[alternative].parents.add(name)
    for name, plan in plans.items():
        step = steps[name]
        for kind, work in plan.items():
            if kind == "Tez":
                _add_vertices(steps, name, work)
            elif kind in _JOBS:
                step.work, step.roles = work, ("map", "reduce") if "Reduce Operator Tree:" in work else ("map",)
                step.held = {parent for parent in step.parents if _LOCAL_WORK in plans.get(parent, {})}
            elif kind == _LOCAL_WORK or (kind == "Fetch Operator" and operators.find_scans(work)):
                step.work = work
            elif kind == "Spark":
                raise PlanUnavailableError.with_summary(
                    "Hive on Spark cannot be tuned; set hive.execution.engine to tez or mr"
                )
    return dict(steps)


def _add_vertices(steps: dict[str, _PlanNode], stage: str, dag: Node) -> None:
    # Numbered vertices are unique within a query, but each DAG that merges files calls its vertex the same.
    names = {vertex: f"{stage} {vertex}" if vertex in steps else vertex for vertex in dag["Vertices:"]}
    for vertex, work in dag["Vertices:"].items():
        step = steps[names[vertex]]
        step.work = work
        if "llap" not in work.get("Execution mode:", ""):  # a daemon's memory is not ours to set
            step.roles = ("reduce",) if "Reduce Operator Tree:" in work else ("map",)
        elif work.get("LLAP IO:", "").startswith(_THROUGH_CACHE):
            step.roles = (CACHED_SCAN,)
        joined = (body.get("input vertices:", {}) for _, body in operators.list_operators(work))
        step.held = {names[parent] for inputs in joined for parent in inputs.values() if parent in names}
        step.parents |= steps[stage].parents | step.held
    for vertex, edges in dag.get("Edges:", {}).items():
        for edge in edges if isinstance(edges, list) else [edges]:
            if edge["type"] == "CONTAINS":  # printed backwards: the "parent" is a union that this vertex feeds
                steps[names[edge["parent"]]].parents.add(names[vertex])
            elif edge["type"] != "BROADCAST_EDGE":  # a map join's input, added above, or a mere Bloom filter
                steps[names[vertex]].parents.add(names[edge["parent"]])
    steps[stage].parents.update(names.values())


def _find_dynamic_tables(document: Node, partly_dynamic: bool) -> Iterator[str]:
    for plan in document["STAGE PLANS"].values():
        load = plan.get("Move Operator", {}).get("tables:", {})
        # A dynamic column has no value yet, so JSON leaves it out.
        if "partition:" in load and (partly_dynamic or not load["partition:"]):
            yield load["table:"]["name:"]


def _list_tables(scans: Iterable[TableScan]) -> tuple[str, ...]:
    return tuple(sorted({scan.table.lower() for scan in scans if scan.table}))


def _list_columns(scans: Iterable[TableScan]) -> tuple[str, ...]:
    named = (f"{scan.table}.{column}" for scan in scans if scan.table for column in scan.columns or ("*",))
    return tuple(sorted({name.lower() for name in named}))


def _parse_stage_names(listed: str | None) -> list[str]:
    return re.findall(r"Stage-\d+", listed or "")


def _sum_sizes(sizes: Iterable[int | None]) -> int | None:
    every = list(sizes)
    return None if None in every else sum(filter(None, every))
