"""Finds the finished statements that rebuild a script's session in a new connection or application."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from airflow_dejavu.script.sensitivity import is_volatile
from airflow_dejavu.script.statement import Script, Statement
from airflow_dejavu.script.syntax import Kind, WriteMode

_ANY_TABLE = "*"
_WORD = re.compile(r"\w+")
# These three classify statements outside the shadow's allow-list by their first words.
_CHANGES_ROWS = re.compile(
    r"(?:load|dfs|call|optimize|vacuum|export|import|insert|merge|update|delete|truncate|with|select|from|refresh"
    r"|grant|revoke|comment)\b",
    re.IGNORECASE,
)
_CHANGES_SCHEMA = re.compile(
    r"(?:alter|drop|create(?:\s+or\s+replace)?)(?:\s+external)?\s+(?:table|database|schema|materialized)\b",
    re.IGNORECASE,
)
_ASSIGNS_CONSTANT = re.compile(r"(?:use|declare|set\s+(?:var|variable|role|catalog))\b(?!.*\bselect\b)", re.I | re.S)


class _Definition(NamedTuple):
    """A statement that creates, fills or drops a temporary view or table."""

    statement: Statement
    name: str
    sources: Collection[str]
    holds_rows: bool  # it reads `sources` now; a lazy view only resolves their schemas


class SessionHistory:
    """`scanned_tables` has, by statement index, the tables in its plan, which a catalog view hides from the text."""

    def __init__(self, script: Script, scanned_tables: Mapping[int, Collection[str]]) -> None:
        self._statements = script.statements
        self._unconditional: list[Statement] = []
        self._definitions: list[_Definition] = []
        self._row_changes: dict[str, list[int]] = defaultdict(list)  # statement indexes, by table
        self._schema_changes: dict[str, list[int]] = defaultdict(list)
        self._first_unknown = len(script.statements)  # its effect on the session cannot be repeated
        temporary_tables: set[str] = set()
        for statement in script.statements:
            if statement.kind is Kind.CREATE_TABLE and statement.syntax.temporary:
                temporary_tables |= statement.writes
            self._add_statement(statement, temporary_tables, scanned_tables.get(statement.index, ()))
            if statement.kind is Kind.DROP_TABLE:
                temporary_tables -= statement.writes
        self._last_uses = _find_last_uses(script.statements, self._definitions)
        self._stale_counts = self._count_stale_definitions()

    def can_rebuild(self, index: int) -> bool:
        """Whether a new session can be given the state that statement `index` started in."""
        return index <= self._first_unknown and not self._stale_counts[index]

    def get_session_statements(self, index: int) -> list[Statement]:
        """In script order. They change nothing outside the session."""
        needed = (definition.statement for definition in self._definitions if self._last_uses[definition.name] >= index)
        finished = (statement for statement in (*self._unconditional, *needed) if statement.index < index)
        return sorted(finished, key=lambda statement: statement.index)

    def _add_statement(self, statement: Statement, temporary_tables: set[str], scanned: Collection[str]) -> None:
        syntax, kind = statement.syntax, statement.kind
        if kind is Kind.SET:
            if syntax.value is not None or syntax.replaces:
                self._unconditional.append(statement)
        elif kind in (Kind.USE, Kind.MACRO, Kind.FUNCTION, Kind.RESOURCE) or (
            kind is Kind.HOUSEKEEPING and syntax.name
        ):
            self._unconditional.append(statement)
        elif kind in (Kind.TEMPORARY_VIEW, Kind.DROP_TEMPORARY_VIEW):
            sources = statement.reads if syntax.runs_job else {read.table for read in syntax.reads}
            lists_files = kind is Kind.TEMPORARY_VIEW and syntax.query_at is None
            sources = {_ANY_TABLE} if lists_files else sources
            self._definitions.append(_Definition(statement, syntax.name, sources, syntax.runs_job or lists_files))
        elif statement.writes & temporary_tables:
            if len(syntax.writes) > 1:  # a rename, or a multi-insert that may also write a permanent table
                self._mark_unknown(statement)
            sources = {*statement.reads, *scanned, *([syntax.like.table] if syntax.like else [])} - temporary_tables
            self._definitions.append(_Definition(statement, min(statement.writes).rpartition(".")[2], sources, True))
        elif kind is Kind.UNKNOWN:
            self._add_unknown_statement(statement, bool(temporary_tables))
        elif kind is Kind.HOUSEKEEPING and syntax.runs_job and not syntax.writes:
            # CACHE TABLE of an existing view fixes the values of its volatile expressions.
            if any(is_volatile(definition.statement.sql) for definition in self._definitions):
                self._mark_unknown(statement)
        else:
            for write in syntax.writes:
                if write.effect is not WriteMode.MAINTAIN:
                    self._add_change(statement, write.table, write.effect in (WriteMode.CREATE, WriteMode.DROP))

    def _add_unknown_statement(self, statement: Statement, has_temporary_tables: bool) -> None:
        changes_schema = bool(_CHANGES_SCHEMA.match(statement.sql))
        if _ASSIGNS_CONSTANT.match(statement.sql) and not is_volatile(statement.sql):
            self._unconditional.append(statement)
        elif (changes_schema or _CHANGES_ROWS.match(statement.sql)) and not has_temporary_tables:
            self._add_change(statement, "", changes_schema)
        else:
            self._mark_unknown(statement)

    def _add_change(self, statement: Statement, table: str, changes_schema: bool) -> None:
        """An empty `table` is one that the statement does not name."""
        for changes in [self._row_changes, *([self._schema_changes] if changes_schema else [])]:
            changes[table].append(statement.index)
            changes[_ANY_TABLE].append(statement.index)

    def _mark_unknown(self, statement: Statement) -> None:
        self._first_unknown = min(self._first_unknown, statement.index)

    def _count_stale_definitions(self) -> list[int]:
        """By statement index, how many definitions are still needed there and would now give other results."""
        count = len(self._statements)
        steps = [0] * (count + 2)
        is_any_volatile = False
        for statement, name, sources, holds_rows in self._definitions:
            is_any_volatile |= is_volatile(statement.sql)  # a later definition may read this one
            if holds_rows and is_any_volatile:
                stale_after: float = statement.index
            else:
                changes = self._row_changes if holds_rows else self._schema_changes
                tables = {"", *(_ANY_TABLE if "/" in table else table for table in sources)}
                stale_after = min(_find_next(changes.get(table, ()), statement.index) for table in tables)
            if stale_after < (last_use := self._last_uses[name]):
                steps[int(stale_after) + 1] += 1
                steps[last_use + 1] -= 1
        return list(accumulate(steps))


def _find_next(indexes: Sequence[int], after: int) -> float:
    position = bisect_right(indexes, after)
    return indexes[position] if position < len(indexes) else math.inf


def _find_last_uses(statements: Sequence[Statement], definitions: Sequence[_Definition]) -> dict[str, int]:
    """By name, the last statement that mentions it, itself or through another definition."""
    if not definitions:
        return {}
    last_mentions = {name: -1 if _WORD.fullmatch(name) else len(statements) - 1 for _, name, _, _ in definitions}
    mentions = [last_mentions.keys() & set(_WORD.findall(statement.sql.lower())) for statement in statements]
    for index, names in enumerate(mentions):
        last_mentions.update(dict.fromkeys(names, index))
    dependencies: dict[str, set[str]] = defaultdict(set)
    for definition in definitions:
        dependencies[definition.name] |= mentions[definition.statement.index]
    last_uses: dict[str, int] = {}
    for root in sorted(last_mentions, key=last_mentions.__getitem__, reverse=True):
        pending = [root]
        while pending:
            if (name := pending.pop()) not in last_uses:
                last_uses[name] = last_mentions[root]
                pending += dependencies[name]
    return last_uses
