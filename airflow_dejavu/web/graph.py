"""Lays a plan out from left to right."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

from airflow_dejavu.model import Plan, Stage
from airflow_dejavu.signature import Signature, compute_signature
from airflow_dejavu.store import StageId

BOX_WIDTH, BOX_HEIGHT = 184, 92

_COLUMN, _ROW = BOX_WIDTH + 32, BOX_HEIGHT + 14
_LINE_CHARACTERS, _LINES = 30, 3


class Box(NamedTuple):
    stage: Stage
    signature: Signature
    mark: str
    x: float
    y: float
    lines: list[str]


@dataclass(frozen=True)
class Graph:
    statement: int
    boxes: list[Box]
    edges: list[str]  # SVG paths
    width: float
    height: float
    box = BOX_WIDTH, BOX_HEIGHT


def draw_plans(plans: Mapping[int, Plan], marks: Mapping[StageId, str]) -> list[Graph]:
    return [_draw_plan(index, plan, marks) for index, plan in sorted(plans.items()) if plan]


def _draw_plan(index: int, plan: Plan, marks: Mapping[StageId, str]) -> Graph:
    """Each stage goes just before, and level with, those that read it."""
    readers: dict[str, list[str]] = defaultdict(list)
    steps_to_end: dict[str, int] = {}
    columns: dict[int, list[Stage]] = defaultdict(list)
    by_name = {stage.name: stage for stage in plan}
    upstream_first = TopologicalSorter({stage.name: stage.upstream for stage in plan}).static_order()
    for stage in reversed([by_name[name] for name in upstream_first if name in by_name]):
        steps_to_end[stage.name] = max((steps_to_end[name] + 1 for name in readers[stage.name]), default=0)
        columns[steps_to_end[stage.name]].insert(0, stage)
        for name in stage.upstream:
            readers[name].append(stage.name)

    boxes: dict[str, Box] = {}
    for steps, stages in sorted(columns.items()):
        levels = {stage.name: fmean([boxes[name].y for name in readers[stage.name]] or [0]) for stage in stages}
        y = float(-_ROW)
        for stage in sorted(stages, key=lambda stage: levels[stage.name]):
            y, signature = max(y + _ROW, levels[stage.name]), compute_signature(stage)
            operators = ", ".join(f"{name}:{count}" for name, count in signature.operators)
            lines = textwrap.wrap(operators, _LINE_CHARACTERS, max_lines=_LINES, placeholder=" …")
            x = (len(columns) - 1 - steps) * _COLUMN
            boxes[stage.name] = Box(stage, signature, marks.get((index, stage.name), ""), x, y, lines)
    edges = [_draw_curve(boxes[name], box) for box in boxes.values() for name in box.stage.upstream if name in boxes]
    width, height = (len(columns) - 1) * _COLUMN + BOX_WIDTH, max(box.y for box in boxes.values()) + BOX_HEIGHT
    return Graph(index + 1, [boxes[stage.name] for stage in plan], edges, width, height)


def _draw_curve(source: Box, target: Box) -> str:
    """With an arrowhead."""
    x, y, to_y = source.x + BOX_WIDTH, source.y + BOX_HEIGHT / 2, target.y + BOX_HEIGHT / 2
    middle = (x + target.x) / 2
    return f"M{x} {y}C{middle} {y} {middle - 8} {to_y} {target.x - 6} {to_y}h5m-5 -4l5 4l-5 4"
