"""The engine-specific parts of building and reading samples."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from airflow_dejavu.engines.quoting import quote_identifier, quote_table_name

if TYPE_CHECKING:
    from airflow_dejavu.engines.base import Session


class Partition(NamedTuple):
    bytes: int
    version: str  # changes whenever its files do


class Sampling(ABC):
    name_quote = "`"
    text_type = "string"
    settings: Mapping[str, str] = MappingProxyType({})  # of every session that builds or reads a sample
    one_task_hint = ""  # spares a query over few rows its shuffles
    divides_whole_numbers = False  # 1 / 2 is 0
    plan_noise: re.Pattern[str]  # what differs between two EXPLAINs that mean the same

    # Names of operators in a Stage
    aggregates: Collection[str]
    sorts: Collection[str]  # that hold all of a task's rows
    opaque: Collection[str]  # whose rows or memory no count of groups shows, such as windows

    @abstractmethod
    def list_partitions(self, session: Session, table: str) -> dict[str, Partition]:
        """By escaped path, such as day=2027-01-02/kind=a%2Fb. A table without partitions has one, named ""."""

    @abstractmethod
    def create(self, session: Session, scratch: str, columns: Mapping[str, str], query: str) -> None:
        """Store a query's rows in a columnar table, partitioned by its last column. Dropping it removes its files."""

    def compute_fingerprint(self, session: Session, table: str) -> str:
        """Changes whenever the table's files do. Every estimate asks for it."""
        return compute_version(sorted(self.list_partitions(session, table).items()))

    def plan(self, session: Session, query: str) -> str:
        """With any masks and row filters that apply to this login. Raises EngineError if it may not run the query."""
        return self.plan_noise.sub("", "\n".join(row[0] for row in session.execute(f"EXPLAIN {query}")))

    def quote_identifier(self, name: str) -> str:
        return quote_identifier(name, self.name_quote)

    def quote_table_name(self, dotted: str) -> str:
        return quote_table_name(dotted, self.name_quote)


def compute_version(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()[:16]
