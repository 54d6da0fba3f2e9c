"""What names mean at one point of a script."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_dejavu.script.syntax import Syntax, Write, WriteMode
from airflow_dejavu.script.tokens import Tokens

_OWN_CATALOG = {"hive": "", "spark": "spark_catalog", "trino": "hive"}
_PLAIN_TABLE = re.compile(r"\w+\.\w+")


class View(NamedTuple):
    tables: frozenset[str]
    depends_on_splits: bool


@dataclass
class Scope:
    dialect: str
    catalog: str
    database: str
    views: dict[str, View] = field(default_factory=dict)
    macros: dict[str, bool] = field(default_factory=dict)  # whether each depends on splits
    written: set[str] = field(default_factory=set)

    @classmethod
    def from_database(cls, database: str, dialect: str) -> Scope:
        catalog, _, name = database.lower().rpartition(".")
        return cls(dialect, catalog or _OWN_CATALOG[dialect], name or "default")

    def resolve(self, parts: tuple[str, ...]) -> str:
        if len(parts) == 1:
            # Hive reads `db.table`, in one pair of backticks, as two names.
            if parts[0] in self.views or (self.dialect == "hive" and "." in parts[0]):
                return parts[0]
            return f"{self.database}.{parts[0]}"
        return ".".join(parts[1:] if len(parts) == 3 and parts[0] == self.catalog else parts)

    def parse_target(self, tokens: Tokens, syntax: Syntax, effect: WriteMode) -> Write:
        """Step over the name of a table that is written."""
        first = tokens.at
        parts = tokens.take_name()
        table = self.resolve(parts)
        if parts == ("identifier",) and tokens.word == "(":
            tokens.group()
            syntax.refuse("IDENTIFIER() hides the name of the target; write the name itself")
        elif table in self.views:
            syntax.refuse(f"it writes through the temporary view {table}")
        elif len(parts) > 2 and table.count(".") > 1:
            syntax.refuse(f"it writes to {table}, which is in another catalog")
        elif not _PLAIN_TABLE.fullmatch(table):
            syntax.refuse(f"it writes to {table[:80]}, which is not a plain table name")
        return Write(effect, table, tokens.get_span(first, tokens.at))
