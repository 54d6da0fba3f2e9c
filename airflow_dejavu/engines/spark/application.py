"""What Spark recorded of an application, whether read from its event log or its REST API."""

import re
from dataclasses import dataclass, field

from airflow_dejavu.engines.spark.tree import Node
from airflow_dejavu.model import PlanTraits, Profile

FILE_BYTES_METRICS = ("size of files read", "static size of files read", "total data file size (bytes)")
FILE_COUNT_METRICS = ("number of files read", "static number of files read", "number of result data files")
# In a physical plan: aggregates whose buffer grows with the group.
COLLECTING_AGGREGATE = re.compile(r"(?:\b|partial_|merge_)(?:collect_\w+|listagg|percentile|mode)\(")


@dataclass
class StageRun:
    profile: Profile
    read_bytes: int = 0
    accumulators: set[int] = field(default_factory=set)  # ties it to plan nodes; the REST API gives none
    memory_failures: int = 0


@dataclass
class SqlExecution:
    """One SQL execution. A statement can have several, of which those that read data matter."""

    sql: str
    plan: Node  # as first planned
    started: float
    traits: PlanTraits
    collecting_calls: int = 0
    ended: float | None = None
    failed: bool = False
    job_group: str | None = None
    later_plans: list[Node] = field(default_factory=list)
    broadcast_tables: set[str] = field(default_factory=set)  # in the plan that ran
    stages: list[StageRun] = field(default_factory=list)
    table_bytes: dict[str, int] = field(default_factory=dict)
    table_files: dict[str, int] = field(default_factory=dict)
    broadcast_bytes: dict[int, int] = field(default_factory=dict)  # by accumulator


@dataclass
class Executor:
    cores: int
    added: float
    removed: float | None = None


@dataclass
class Application:
    properties: dict[str, str] = field(default_factory=dict)
    started: float | None = None
    ended: float | None = None
    executors: dict[str, Executor] = field(default_factory=dict)
    executions: list[SqlExecution] = field(default_factory=list)
