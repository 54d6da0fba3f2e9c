"""Engines, found through the `airflow_dejavu.engines` entry points."""

import difflib
from collections.abc import Collection
from functools import cache
from importlib.metadata import EntryPoints, entry_points

from airflow_dejavu.engines.base import Engine, Rows, Server, Session
from airflow_dejavu.errors import DejavuError

__all__ = ["Engine", "Rows", "Server", "Session", "check_knobs", "find_engine_by_product", "load_engine"]


@cache
def _get_entry_points() -> EntryPoints:
    return entry_points(group="airflow_dejavu.engines")


def load_engine(name: str) -> Engine:
    if name not in _get_entry_points().names:
        raise DejavuError(
            f"no engine named {name!r} is installed; choose from {', '.join(sorted(_get_entry_points().names))}"
        )
    engine: Engine = _get_entry_points()[name].load()()
    return engine


def check_knobs(names: Collection[str]) -> None:
    """Against every engine's, as one list may serve the tasks of several."""
    known = [knob for engine in _get_entry_points().names for knob in load_engine(engine).knobs] if names else []
    for name in names:
        if name not in known:
            raise DejavuError(
                f"{name!r} is not a knob; did you mean {difflib.get_close_matches(name, known, 1, 0)[0]}?"
            )


def find_engine_by_product(product: str) -> Engine:
    """The engine behind a server that introduces itself by this name."""
    for name in _get_entry_points().names:
        if (engine := load_engine(name)).product == product:
            return engine
    raise DejavuError(f"the server calls itself {product!r}, which is not an engine that can be tuned")
