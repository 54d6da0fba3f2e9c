"""From fragments to stages."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from airflow_dejavu.engines.trino.fragments import FragmentNode, Fragments
from airflow_dejavu.model import Plan, Stage
from airflow_dejavu.script import may_plan_depend_on_order

# Roles, beside "map" for a fragment that scans and "reduce" for one that reads other fragments.
JOIN = "join"  # it has a join that can be either partitioned or broadcast
BLIND = "blind"  # no table of its statement has an estimate, so the optimiser neither orders nor flips joins

DISTRIBUTABLE_JOINS = frozenset({"InnerJoin", "LeftJoin", "SemiJoin"})
BROADCAST = "Broadcast"  # before the name of such a join

_PLUMBING = frozenset({"LocalExchange", "Project"})
_OUTPUT = frozenset({"Output", "TableWriter", "TableWriterMerge", "TableWriteMerge", "TableCommit"})


def name_stages(fragments: Fragments, query_only: bool) -> dict[str, str]:
    """By fragment. With `query_only`, those that only pass rows on or write them are left out.

    A write is explained by its query, and its run must have the same stages.
    """
    if not query_only:
        return {fragment: f"Fragment {fragment}" for fragment in fragments}
    working = (name for name, nodes in fragments.items() if set(_list_operators(nodes)) - _OUTPUT - {"RemoteSource"})
    return {fragment: f"Fragment {number}" for number, fragment in enumerate(sorted(working, key=int))}


def build_plan(
    fragments: Fragments, query_only: bool = False, read_bytes: Mapping[str, int] = MappingProxyType({})
) -> Plan:
    """`read_bytes`, by node, is what a run has read. It stands in for the size of a table without statistics."""
    names = name_stages(fragments, query_only)
    blind = all(node.estimate == (None, None) for nodes in fragments.values() for node in nodes if node.is_scan)
    stages = []
    for fragment, name in names.items():
        nodes, scans = fragments[fragment], _find_feeding_scans(fragments, fragment)
        sizes = [_get_scan_bytes(scan, read_bytes) for scan in scans]
        own_scans = [node for node in nodes if node.is_scan]
        sources = [source for node in nodes for source in node.sources]
        joins = any(node.name in DISTRIBUTABLE_JOINS for node in nodes)
        roles = {"map": own_scans, "reduce": sources, JOIN: joins, BLIND: joins and blind}
        stages.append(
            Stage(
                name,
                dict(
                    Counter(operator for operator in _list_operators(nodes) if not (query_only and operator in _OUTPUT))
                ),
                None if None in sizes else sum(filter(None, sizes)),
                tuple(role for role, has in roles.items() if has),
                tables=_list_tables(scans),
                upstream=tuple(names[source] for source in sources if source in names),
                unestimated=_list_tables([scan for scan in own_scans if scan.estimate and not scan.estimate.rows]),
            )
        )
    return tuple(stages)


def add_traits(plan: Plan, fragments: Fragments, writes_files: bool) -> Plan:
    # A writer's approximate aggregates only gather statistics.
    nodes = (node for fragment in fragments.values() for node in fragment if node.name not in _OUTPUT)
    is_order_dependent = any(may_plan_depend_on_order(f"{node.name} {node.description}") for node in nodes)
    return tuple(
        replace(stage, order_dependent=is_order_dependent, sink="files" if writes_files else "other") for stage in plan
    )


def _list_operators(nodes: Sequence[FragmentNode]) -> Iterator[str]:
    """A scan, a filter and a projection can be printed as one node."""
    for node in nodes:
        if node.is_scan:
            yield "TableScan"
        if node.name.removeprefix("Scan").startswith("Filter"):
            yield "Filter"
        elif node.name in DISTRIBUTABLE_JOINS and node.replicated:
            yield BROADCAST + node.name
        elif not node.is_scan and node.name not in _PLUMBING:
            yield node.name


def _get_scan_bytes(scan: FragmentNode, read_bytes: Mapping[str, int]) -> int | None:
    """A table that was declared over existing files can claim to have no rows."""
    estimated = scan.estimate.bytes if scan.estimate and scan.estimate.rows else None
    return read_bytes.get(scan.id) if estimated is None else estimated


def _find_feeding_scans(fragments: Fragments, last: str) -> list[FragmentNode]:
    reached = [last]
    for fragment in reached:
        sources = {source for node in fragments[fragment] for source in node.sources if source in fragments}
        reached += sources.difference(reached)
    return [node for fragment in reached for node in fragments[fragment] if node.is_scan]


def _list_tables(scans: Sequence[FragmentNode]) -> tuple[str, ...]:
    return tuple(sorted({scan.table for scan in scans if scan.table}))
