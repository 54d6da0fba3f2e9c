"""The parts of a statement's plan that tuning uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict

# What a statement writes: "files", whose job commits after its last task; "transactional", which rolls back on any
# error; or "other", which is nothing, or a target with unknown commit behaviour such as JDBC, Iceberg or Delta.
Sink = Literal["files", "transactional", "other"]


class PlanTraits(TypedDict):
    """Fields of `Stage` that describe its whole statement."""

    split_dependent: bool
    order_dependent: bool
    sink: Sink
    user_functions: tuple[str, ...]


@dataclass(frozen=True)
class Stage:
    """A MapReduce job, a Tez vertex, a Spark stage between exchanges, or a Trino fragment."""

    name: str  # unique within its plan; profiles are keyed by it
    operators: Mapping[str, int]
    # Bytes of the table files that feed this stage, directly or through earlier stages.
    # Engines' estimates above the scans are wrong by orders of magnitude, so only scans count.
    input_bytes: int | None
    # Selects the knobs that apply to it, such as "map" or "reduce". A stage with no role runs on no worker.
    roles: tuple[str, ...] = ("worker",)
    # The part of input_bytes that this stage holds in memory as the small side of a join.
    held_bytes: int = 0
    tables: tuple[str, ...] = ()  # that feed it, as lower-case db.table, with views resolved
    upstream: tuple[str, ...] = ()  # the stages whose output it reads; no part of its signature
    unestimated: tuple[str, ...] = ()  # the tables that it scans and the planner had no statistics of
    cached_columns: tuple[str, ...] = ()  # that it scans itself through a cache, as db.table.column
    split_dependent: bool = False  # its plan calls something like a seeded rand, which a view may hide from the script
    order_dependent: bool = False  # likewise for a window, a limit or an aggregate such as first
    sink: Sink | None = "other"  # None in a plan stored before schema 0003
    user_functions: tuple[str, ...] = ()  # names or classes of the code in its plan that the engine did not ship with

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        typed: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        typed.setdefault("sink", None)
        return cls(**typed)


Plan = tuple[Stage, ...]
