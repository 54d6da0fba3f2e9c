"""Reads the fragments of a distributed plan, in the JSON or text of Trino or of Presto."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from airflow_dejavu.engines.trino.units import parse_bytes
from airflow_dejavu.errors import PlanUnavailableError

_EXPECTED_INPUT = "save the output of EXPLAIN (TYPE DISTRIBUTED, FORMAT JSON)"
_TABLE = re.compile(r"schemaName=([\w-]+), tableName=([\w-]+)|\btable = [\w-]+:([\w-]+)[:.]([\w-]+)")
_REPLICATED = re.compile(r"(?i)distribution(?::| =) replicated")
_FRAGMENT_LINE = re.compile(r"^[^\w\n]*+Fragment (\d+) \[", re.MULTILINE)
_NODE_LINE = re.compile(r"^[^\w\n]*+([A-Z]\w+)(?=[\[(])", re.MULTILINE)
_SOURCES = re.compile(r"(?:sourceFragmentIds = )?\[([\d, ]+)\]")
_ESTIMATE = re.compile(r"Estimates: \{[^{}]*?rows: (\S+) \(([^)]*)\)")


class Estimate(NamedTuple):
    rows: int | None
    bytes: int | None

    @classmethod
    def from_figures(cls, *figures: float | str) -> Estimate:
        return cls(*(int(float(figure)) if math.isfinite(float(figure)) else None for figure in figures))


@dataclass(frozen=True)
class FragmentNode:
    id: str
    name: str
    replicated: bool
    sources: tuple[str, ...]  # the fragments that it reads
    table: str | None
    estimate: Estimate | None  # None where the plan shows none, not even an unknown one
    description: str

    @property
    def is_scan(self) -> bool:
        return self.name.startswith(("TableScan", "Scan"))


Fragments = Mapping[str, list[FragmentNode]]  # by id


def read_fragments(output: str) -> Fragments:
    """Also as the command-line clients print it: under a heading, or as a quoted field."""
    text = output.strip()
    if text.startswith('"'):
        text = text.replace('""', '"')
    try:
        fragments = _parse_text(text) if _FRAGMENT_LINE.search(text) else _parse_json(text)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PlanUnavailableError.with_summary(f"it holds no distributed plan; {_EXPECTED_INPUT}") from error
    if not fragments or not all(fragments.values()):
        raise PlanUnavailableError.with_summary(f"it holds no distributed plan; {_EXPECTED_INPUT}")
    return fragments


def iterate_nodes(root: Mapping[str, Any]) -> Iterator[FragmentNode]:
    """Trino describes a node in fields, Presto in a line of text."""
    described = root.get("identifier") or ", ".join(f"{k} = {v}" for k, v in root.get("descriptor", {}).items())
    estimate = None
    if shown := root.get("estimates"):  # a scan's own comes first
        estimate = Estimate.from_figures(
            shown[0]["outputRowCount"], shown[0].get("outputSizeInBytes", shown[0].get("totalSize"))
        )
    yield _build_node(root["id"], root["name"], f"{described} {root['details']}", estimate)
    for child in root["children"]:
        yield from iterate_nodes(child)


def _parse_json(text: str) -> Fragments:
    plans, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    return {str(int(name)): list(iterate_nodes(plan.get("plan", plan))) for name, plan in plans.items()}


def _parse_text(text: str) -> Fragments:
    return {name: list(_parse_text_nodes(body)) for name, body in _split_sections(_FRAGMENT_LINE, text)}


def _parse_text_nodes(body: str) -> Iterator[FragmentNode]:
    for name, described in _split_sections(_NODE_LINE, body):
        estimate = None
        if shown := _ESTIMATE.search(described):
            estimate = Estimate.from_figures(
                shown[1].replace("?", "NaN"), "NaN" if shown[2] == "?" else parse_bytes(shown[2])
            )
        yield _build_node("", name, described, estimate)


def _split_sections(heading: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    parts = heading.split(text)
    return zip(parts[1::2], parts[2::2], strict=True)


def _build_node(node_id: str, title: str, described: str, estimate: Estimate | None) -> FragmentNode:
    name = re.split(r"\W", title)[0]
    sources = _SOURCES.search(described) if name.startswith("Remote") else None
    table = _TABLE.search(described)
    return FragmentNode(
        node_id,
        name,
        bool(_REPLICATED.search(described)),
        tuple(re.findall(r"\d+", sources[1])) if sources else (),
        ".".join(filter(None, table.groups())).lower() if table else None,
        estimate,
        described,
    )
