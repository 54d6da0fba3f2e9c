"""Decides from a statement's text and plan when it may be executed again after it has failed."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from airflow_dejavu.model import Plan, RetrySafety
from airflow_dejavu.script.redirect import RUNS_ANY_CODE
from airflow_dejavu.script.rows import are_different_days
from airflow_dejavu.script.sensitivity import is_volatile
from airflow_dejavu.script.statement import Script, Statement
from airflow_dejavu.script.syntax import Kind, WriteMode
from airflow_dejavu.script.template import mask_dates

_SESSION_KINDS = (Kind.TEMPORARY_VIEW, Kind.DROP_TEMPORARY_VIEW, Kind.MACRO, Kind.FUNCTION, Kind.RESOURCE)
_ROW_GENERATORS = frozenset({"sequence", "repeat", "array_repeat", "range", "space", "rpad", "lpad"})
_UNKNOWN_WITHOUT_JOB = re.compile(
    r"(?:load|dfs|grant|revoke|comment|use|alter\s+(?:table|view|database|schema)|drop|declare|set)\b(?!.*\bselect\b)",
    re.IGNORECASE | re.DOTALL,
)
_TABLE_FORMAT = re.compile(r"\busing\s+`?(?:delta|iceberg)\b", re.IGNORECASE)


class RetryRating(NamedTuple):
    safety: RetrySafety
    reason: str = ""  # why it is not ALWAYS


_ALWAYS = RetryRating(RetrySafety.ALWAYS)


def _rate_never(reason: str) -> RetryRating:
    return RetryRating(RetrySafety.NEVER, reason)


def needs_memory(statement: Statement) -> bool:
    """Whether it runs a job over data, which a setting could fail. A job over literals fits any heap."""
    syntax = statement.syntax
    if statement.kind is Kind.UNKNOWN:
        return not _UNKNOWN_WITHOUT_JOB.match(statement.sql)
    generates_rows = statement.kind not in _SESSION_KINDS and not syntax.functions.isdisjoint(_ROW_GENERATORS)
    return statement.tunable or syntax.runs_job or generates_rows


@dataclass(frozen=True)
class RetryRules:
    script: Script
    trusted_functions: Collection[str]
    can_prove_abort: bool  # an aborted job leaves no rows, and the client sees that it was aborted
    deletes_target_first: bool  # an overwrite empties its target before its job starts

    def rate_statement(self, statement: Statement, plan: Plan | None) -> RetryRating:
        """With no `plan`, the best that the text allows. No setting reaches a statement before it has one."""
        syntax, kind = statement.syntax, statement.kind
        if kind in (Kind.EMPTY, Kind.SET, Kind.USE) or (kind in _SESSION_KINDS and not syntax.runs_job):
            return _ALWAYS
        if syntax.refusal:
            return _rate_never("it is not understood, or writes outside the session's catalog")
        if any(stage.sink is None for stage in plan or ()):
            return _rate_never("its stored plan does not show its target; its next run plans it again")
        if functions := self._find_untrusted_functions(statement, plan):
            return _rate_never(f"it calls {', '.join(sorted(functions))}, which is not in [dejavu] trusted_functions")
        if kind in (Kind.QUERY, Kind.TEMPORARY_VIEW):
            return _ALWAYS
        if kind in (Kind.INSERT, Kind.UPDATE) or statement.creates_table:
            return self._rate_write(statement, plan)
        if kind is Kind.DELETE and syntax.writes[0].effect is WriteMode.DELETE:
            is_idempotent = not is_volatile(statement.sql) and not statement.reads
        else:
            merges_files = syntax.runs_job and statement.sql[:5].lower() == "alter"
            is_idempotent = (syntax.guarded or syntax.replaces) and not merges_files and kind is not Kind.RENAME_TABLE
        return _ALWAYS if is_idempotent else _rate_never("a second execution could fail or change other rows")

    @cached_property
    def _temporary_functions(self) -> set[str]:
        return {statement.syntax.name for statement in self.script.statements if statement.kind is Kind.FUNCTION}

    @cached_property
    def _trusted_call_count(self) -> int:
        called = {name for statement in self.script.statements for name in statement.syntax.functions}
        return len(called.intersection(self.trusted_functions))

    @cached_property
    def _file_view_text(self) -> str:
        views = (statement for statement in self.script.statements if statement.kind is Kind.TEMPORARY_VIEW)
        return " ".join(view.sql.lower() for view in views if view.syntax.query_at is None)

    def _find_untrusted_functions(self, statement: Statement, plan: Plan | None) -> set[str]:
        called = statement.syntax.functions.difference(self.trusted_functions)
        named = {name for name in called if "." in name or name in RUNS_ANY_CODE or name in self._temporary_functions}
        # A plan may name a function by its class, so only the counts can be compared.
        planned = {name for stage in plan or () for name in stage.user_functions}
        return named or (planned if len(planned) > self._trusted_call_count else set())

    def _rate_write(self, statement: Statement, plan: Plan | None) -> RetryRating:
        syntax = statement.syntax
        if plan is not None and {stage.sink for stage in plan} not in ({"files"}, {"transactional"}):
            return _rate_never("its target is not known to commit atomically")
        if not statement.tunable and not needs_memory(statement):
            return _rate_never("it has no plan that shows its target")
        if statement.creates_table and self.script.dialect == "spark":
            if syntax.external or syntax.replaces or _TABLE_FORMAT.search(statement.sql):
                return _rate_never("its failed attempt could leave files at the table's location")
        elif all(write.effect in (WriteMode.OVERWRITE, WriteMode.DIRECTORY) for write in syntax.writes):
            scanned = {table for stage in plan or () for table in stage.tables}
            if self._reads_target(statement, scanned):
                if self.deletes_target_first:
                    return _rate_never("it reads its own target, which a failed attempt has already emptied")
            elif not (self._reads_paths(statement, scanned) or _has_volatile_partitions(statement)):
                return _ALWAYS
        if len(syntax.writes) > 1:
            return _rate_never("it commits several targets one after another")
        if not self.can_prove_abort:
            return _rate_never("this cluster or client cannot show that a failed write committed nothing")
        return RetryRating(RetrySafety.AFTER_ABORT, "a second commit would change its rows")

    def _reads_target(self, statement: Statement, scanned: Collection[str]) -> bool:
        """By name, through a view, through one of its metadata tables, or by a path that has its name."""
        # The plan may be of another day, whose tables had that day's date in their names.
        planned, named = set(map(mask_dates, scanned)), set(map(mask_dates, statement.reads))
        hidden, reads_view = planned - named, bool(planned and named - planned)
        paths = [source for source in statement.reads if "/" in source]
        paths += [self._file_view_text] if "" in scanned else []
        for write in statement.syntax.writes:
            name = re.split(r"[./]", write.table.lower().rstrip("/"))[-1]
            if any(re.search(rf"/{re.escape(name)}(?!\w)", path) for path in paths):
                return True
            if any(source.startswith((f"{write.table}.", f"{write.table}$")) for source in statement.reads):
                return True
            if mask_dates(write.table) in hidden:
                return True
            if write.table in statement.reads and (reads_view or not _reads_only_other_days(statement)):
                return True
        return False

    @staticmethod
    def _reads_paths(statement: Statement, scanned: Collection[str]) -> bool:
        """Any path may be the target's. Plans give such a scan no table name."""
        return "" in scanned or any("/" in source for source in statement.reads)


def _has_volatile_partitions(statement: Statement) -> bool:
    """A second execution may then write other partitions, and leave those of the first."""
    writes = statement.syntax.writes
    is_dynamic = any(write.effect is WriteMode.OVERWRITE and not write.whole and not write.where for write in writes)
    return is_dynamic and is_volatile(statement.sql)


def _reads_only_other_days(statement: Statement) -> bool:
    """As a snapshot does, which makes one day's partition from other days of the same table."""
    reads, writes = statement.syntax.reads, statement.syntax.writes
    if len(writes) != 1 or {read.table for read in reads} != statement.reads:
        return False  # a temporary view may read any day
    return all(are_different_days(read.where, writes[0].where) for read in reads if read.table == writes[0].table)
