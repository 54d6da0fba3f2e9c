"""Decides where a failed tuned run goes on untuned. No finished statement is executed again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

from airflow_dejavu.clients.runner import ResumePoint, ScriptRun
from airflow_dejavu.engines import Session
from airflow_dejavu.model import CommitState, ConfigOverrides, ExecutionResult, Failure, FailureCause, RetrySafety
from airflow_dejavu.script import Statement
from airflow_dejavu.script.syntax import WriteMode
from airflow_dejavu.tuning.execution.plan import RunPlan
from airflow_dejavu.tuning.execution.record import Log

_CATALOG_TIMEOUT_SECONDS = 600  # spark-sql has to start an application for it


def find_resume_point(plan: RunPlan, result: ExecutionResult, log: Log) -> ResumePoint | None:
    """None leaves the task with the stock error."""
    assert result.failure
    failure, cause = result.failure, result.failure.diagnosis.cause
    is_ours = plan.context.can_settings_fail(result.settings, failure.statement_index)
    if not is_ours or cause in (FailureCause.CANCELLED, FailureCause.OTHER):
        return None
    symptom = f"statement {failure.statement_index + 1} of the tuned run {cause.value}"
    try:
        index = _find_resume_index(plan, failure)
    except Exception as error:  # noqa: BLE001 - the task's own error stands
        log.warning("dejavu: %s, and the catalog could not be checked (%s)", symptom, type(error).__name__)
        return None
    if index is None:
        log.warning("dejavu: %s, and may have committed, so it is not executed again", symptom)
        return None
    action = "resuming untuned" if index == failure.statement_index else "its rows are in its target; going on untuned"
    log.warning("dejavu: %s; %s", symptom, action)
    return ResumePoint(index, plan.context.get_resumability(plan.template).session.get_session_statements(index))


def prepare_resume(plan: RunPlan, resume_point: ResumePoint, log: Log) -> ScriptRun:
    statement, recovery = plan.context.script.statements[resume_point.statement_index], plan.context.engine.recovery
    if recovery.needs_cleanup(statement):
        try:
            with _open_catalog(plan) as session:
                recovery.clean_up(session, statement)
        except Exception as error:  # noqa: BLE001 - often nothing was left
            log.warning("dejavu could not remove the failed statement's files (%s)", type(error).__name__)
    return replace(plan.script_run, settings=ConfigOverrides(), resume_point=resume_point, stall_policy=None)


def _find_resume_index(plan: RunPlan, failure: Failure) -> int | None:
    index, state, statements = failure.statement_index, failure.diagnosis.commit_state, plan.context.script.statements
    if state is CommitState.NOT_STARTED or index == len(statements):
        return index
    safety = plan.context.get_resumability(plan.template).ratings[index].safety
    if safety is RetrySafety.NEVER:
        return None
    is_transactional = any(stage.sink == "transactional" for stage in plan.template.plans.get(index, ()))
    if state is CommitState.ABORTED or (state is CommitState.COMMITTED and is_transactional):
        return index
    if state is CommitState.COMMITTED and len(statements[index].syntax.writes) == 1:
        return index + 1
    return index if safety is RetrySafety.ALWAYS and not _shares_location(plan, statements[index]) else None


def _shares_location(plan: RunPlan, statement: Statement) -> bool:
    """Whether an overwrite reads its own files under another table's name, which no text or plan shows."""
    writes = [write for write in statement.syntax.writes if write.effect in (WriteMode.OVERWRITE, WriteMode.DIRECTORY)]
    scanned = {table for stage in plan.template.plans.get(statement.index, ()) for table in stage.tables}
    if not (writes and (sources := (scanned | statement.reads) - statement.writes)):
        return False
    with _open_catalog(plan) as session:

        def get_path(name: str) -> str:
            facts = None if "/" in name else plan.context.engine.describe_table(session, name)
            location = name if "/" in name else facts and facts.location
            return urlsplit(location).path.rstrip("/") + "/" if location else ""

        source_paths = set(filter(None, map(get_path, sources)))
        target_paths = {get_path(write.table) for write in writes} - {""}
    return any(
        source.startswith(target) or target.startswith(source) for source in source_paths for target in target_paths
    )


@contextmanager
def _open_catalog(plan: RunPlan) -> Iterator[Session]:
    """With the task's own login."""
    with plan.job.server.open_session(time.monotonic() + _CATALOG_TIMEOUT_SECONDS) as session:
        yield session
    plan.context.engine.discard_metrics(session.receipt)
