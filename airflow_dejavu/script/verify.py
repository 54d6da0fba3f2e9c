"""Read the finished steps afresh, and require every write to land in the scratch area."""

from collections.abc import Collection
from dataclasses import replace

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.classify import classify_statement
from airflow_dejavu.script.crosscheck import find_targets_with_sqlglot
from airflow_dejavu.script.scope import Scope
from airflow_dejavu.script.session import Treatment, choose_treatment
from airflow_dejavu.script.statement import Script
from airflow_dejavu.script.steps import Capture, CopyTable, Execute, Step
from airflow_dejavu.script.syntax import Kind, WriteMode
from airflow_dejavu.script.tokens import Tokens

_NEVER_SENT = (Kind.UNKNOWN, Kind.HOUSEKEEPING, Kind.VIEW, Kind.EMPTY)


def verify_step(step: Step, script: Script, scratch_tables: Collection[str], second_opinion: bool) -> None:
    problem = _find_problem(step, script, scratch_tables)
    if not problem and second_opinion and not isinstance(step, CopyTable):
        strays = (
            name
            for name in find_targets_with_sqlglot(_get_step_sql(step), script.dialect)
            if name not in scratch_tables
        )
        problem = next((f"sqlglot sees a write to {name}" for name in strays), None)
    if problem:
        raise ReplayNotAllowedError(f"the redirected statement is not safe: {problem}")


def _get_step_sql(step: Execute | Capture) -> str:
    return step.query if isinstance(step, Capture) else step.sql


def _find_problem(step: Step, script: Script, scratch_tables: Collection[str]) -> str | None:
    if isinstance(step, CopyTable | Capture) and step.scratch not in scratch_tables:
        return f"{step.scratch} is not a scratch table"
    if isinstance(step, CopyTable):
        return None
    # With no current database and no views, only a name written out in full can pass.
    scope = replace(Scope.from_database(script.database, script.dialect), database="?")
    syntax = classify_statement(Tokens(_get_step_sql(step), script.dialect), scope)
    if syntax.refusal:
        return syntax.refusal
    if syntax.kind in _NEVER_SENT or (isinstance(step, Capture) and syntax.kind is not Kind.QUERY):
        return "it is not of a kind that is replayed"
    if syntax.kind is Kind.SET and choose_treatment(syntax, script.dialect) is not Treatment.KEEP:
        return f"it sets {syntax.name}"
    if syntax.edits or syntax.external or syntax.unsafe_table:
        return "it still names a location or a property"
    if syntax.like and syntax.like.table not in scratch_tables:
        return f"it takes its storage from {syntax.like.table}"
    for write in syntax.writes:
        if write.effect in (WriteMode.DIRECTORY, WriteMode.ATTACH) or write.table not in scratch_tables:
            return f"it writes to {write.table}"
    return None
