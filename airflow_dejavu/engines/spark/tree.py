"""Spark's physical plan as a tree of operators, and how it is cut into stages."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from airflow_dejavu.errors import PlanUnavailableError
from airflow_dejavu.model import PlanTraits, Stage

# Added by code generation, adaptive execution or the form of the output; they say nothing of the query.
_WRAPPERS = frozenset(
    {
        *("AdaptiveSparkPlan", "AQEShuffleRead", "BroadcastQueryStage", "ResultQueryStage", "ShuffleQueryStage"),
        *("TableCacheQueryStage", "ColumnarToRow", "RowToColumnar", "InputAdapter", "WholeStageCodegen"),
        *("CommandResult", "WriteFiles", "InitialPlan"),
    }
)
# Work that is planned or counted elsewhere in the tree.
_REPEATS = frozenset({"ReusedSubquery", "SubqueryBroadcast", "SubqueryAdaptiveBroadcast", "FinalPlan", "CurrentPlan"})
_LEAVES = frozenset({"ReusedExchange", "InMemoryTableScan"})
_EXCHANGES = frozenset({"Exchange", "BroadcastExchange"})
_SOURCES = frozenset({"Scan", "Range", "InMemoryTableScan"})
_WRITE = re.compile(r"Execute InsertInto|AppendData|Overwrite(ByExpression|PartitionsDynamic)")
_SCAN = re.compile(r"(?:(?:File)?Scan \w+|BatchScan)(?: (?!\(\d+\))([^\s\[]*)|\s*$| )")
_NO_TABLE = re.compile(r"Scan (OneRowRelation|ExistingRDD)")


@dataclass
class Node:
    operator: str
    table: str = ""
    children: list[Node] = field(default_factory=list)
    accumulators: dict[int, str] = field(default_factory=dict)  # the names of its metrics, by id

    @classmethod
    def from_label(cls, label: str) -> Node:
        """From the start of a line of EXPLAIN, or a node name in an event log."""
        if _WRITE.match(label):
            return cls("Write")
        if _NO_TABLE.match(label):
            return cls("LocalTableScan")
        if scan := _SCAN.match(label):
            return cls("Scan", normalize_table_name(scan[1] or ""))
        return cls(re.split(r"\W", label, maxsplit=1)[0])

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def reads_data(self) -> bool:
        return any(node.operator in _SOURCES for node in self.walk())

    def find_broadcast_tables(self) -> set[str]:
        """Those that are broadcast alone, and not as a part of a join's result."""
        found: set[str] = set()
        for exchange in (node for node in self.walk() if node.operator == "BroadcastExchange"):
            scanned = [node.table for node in exchange.walk() if node.operator == "Scan"]
            found.update(scanned if len(scanned) == 1 else ())
        return found


@dataclass
class Fragment:
    """The operators between exchanges. An exchange belongs to the stage that writes it."""

    nodes: list[Node] = field(default_factory=list)
    inputs: list[Fragment] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)  # every scan that feeds it, however indirectly
    shuffles: int = 0  # at or below it
    name: str = ""

    @property
    def lineage(self) -> tuple[tuple[str, ...], int, bool]:
        """Finds a stage again in the final plan: adaptive execution changes joins, but keeps scans and shuffles."""
        is_last = self.nodes[0].operator not in _EXCHANGES  # it has as many shuffles as the stage before it
        return tuple(sorted(self.tables)), self.shuffles, is_last

    @property
    def is_broadcast(self) -> bool:
        return self.nodes[0].operator == "BroadcastExchange"

    @property
    def reads_shuffle(self) -> bool:
        return any(not source.is_broadcast for source in self.inputs)

    @property
    def scanned(self) -> set[str]:
        """The tables that it reads itself."""
        return {node.table for node in self.nodes if node.operator == "Scan"}

    def to_stage(self, table_bytes: Mapping[str, int], traits: PlanTraits, unestimated: Collection[str] = ()) -> Stage:
        sized = all(table in table_bytes for table in self.tables)
        held = [table for source in self.inputs if source.is_broadcast for table in source.tables]
        if any(node.operator == "Sample" for node in self.nodes):
            traits = traits | {"split_dependent": True}
        return Stage(
            self.name,
            dict(Counter(node.operator for node in self.nodes)),
            input_bytes=sum(table_bytes[table] for table in self.tables) if sized else None,
            roles=("worker", "reduce") if self.reads_shuffle else ("worker",),
            held_bytes=sum(table_bytes.get(table, 0) for table in held),
            tables=tuple(sorted(set(self.tables))),
            upstream=tuple(source.name for source in self.inputs),
            unestimated=tuple(sorted(self.scanned.intersection(unestimated))),
            **traits,
        )


def normalize_table_name(printed: str) -> str:
    return printed.replace("`", "").lower().removeprefix("spark_catalog.")


def split_at_exchanges(root: Node, distinct_subqueries: bool = True) -> dict[str, Fragment]:
    """A plan's stages by name, each after those that feed it."""
    if not root.reads_data:
        raise PlanUnavailableError.with_summary("the plan reads no data; for CREATE TABLE AS, explain the query itself")
    subqueries: list[Node] = []
    trees = _simplify_node(root, subqueries)
    if len(trees) != 1:
        raise PlanUnavailableError.with_summary("the physical plan is not one tree")
    if distinct_subqueries:
        # A subquery is printed once for every operator that mentions it, in an order that depends on the form.
        subqueries = [tree for _, tree in sorted({_format_outline(tree): tree for tree in subqueries}.items())]
    fragments: list[Fragment] = []
    for tree in [*subqueries, *trees]:
        _build_fragment(tree, fragments)
    return {fragment.name: fragment for fragment in fragments}


def _simplify_node(node: Node, subqueries: list[Node]) -> list[Node]:
    if node.operator in _REPEATS:
        return []
    below = [] if node.operator in _LEAVES else node.children
    children = [kept for child in below for kept in _simplify_node(child, subqueries)]
    if node.operator == "Subquery":
        subqueries.extend(children)
        return []
    if node.operator in _WRAPPERS:
        if children and node.operator == "WholeStageCodegen":
            children[0].accumulators.update(node.accumulators)
        return children
    return [Node(node.operator, node.table, children, dict(node.accumulators))]


def _format_outline(node: Node) -> str:
    return f"{node.operator} {node.table}({','.join(map(_format_outline, node.children))})"


def _build_fragment(top: Node, fragments: list[Fragment]) -> Fragment:
    fragment = Fragment(shuffles=int(top.operator == "Exchange"))
    waiting = [top]
    while waiting:
        node = waiting.pop()
        if node is not top and node.operator in _EXCHANGES:
            source = _build_fragment(node, fragments)
            fragment.inputs.append(source)
            fragment.tables += source.tables
            fragment.shuffles += source.shuffles
            continue
        fragment.nodes.append(node)
        if node.operator in ("Scan", "InMemoryTableScan"):
            fragment.tables.append(node.table)
        waiting.extend(reversed(node.children))
    fragments.append(fragment)
    fragment.name = f"Stage {len(fragments)}"
    return fragment
