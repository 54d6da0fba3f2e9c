"""A replay: what a trial executes in place of a script."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from airflow_dejavu.errors import DejavuError


@dataclass(frozen=True, slots=True)
class ScratchArea:
    """Its tables are named <database>.<prefix>_<n>. Directories are redirected to tables too."""

    database: str
    prefix: str

    def __post_init__(self) -> None:
        # Both are spliced into SQL unquoted.
        for what, name in (("database", self.database), ("prefix", self.prefix)):
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise DejavuError(f"the scratch {what} {name!r} must be a letter followed by letters, digits or _")

    def format_table_name(self, number: int) -> str:
        return f"{self.database}.{self.prefix}_{number}".lower()


@dataclass(frozen=True, slots=True)
class CopyTable:
    """Make an empty scratch table like a production one; if `seeded`, fill it with that table's rows, unmeasured."""

    source: str
    scratch: str
    seeded: bool = False


@dataclass(frozen=True, slots=True)
class Execute:
    index: int | None
    sql: str
    measured: bool


@dataclass(frozen=True, slots=True)
class Capture:
    """Store a query's rows in a new scratch table.

    One that is not `measured` only prepares a table, such as the one that stands for a directory in a multi-insert.
    """

    index: int
    query: str
    scratch: str
    measured: bool = True


Step = CopyTable | Execute | Capture


@dataclass(frozen=True, slots=True)
class Replay:
    steps: tuple[Step, ...]  # in order, in one fresh session
    redirects: Mapping[str, str]  # production table or directory -> scratch table
    scratch_tables: tuple[str, ...]  # all that the steps may create
    outputs: tuple[str, ...]  # those that exist at the end
    reads: frozenset[str]  # production tables
    functions: frozenset[str]  # to be checked in the catalog
