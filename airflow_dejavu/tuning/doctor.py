"""Checks of the store, the metrics and the shadow."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import requests

from airflow_dejavu.engines import Engine, Session
from airflow_dejavu.errors import DejavuError, PlanUnavailableError, describe_error
from airflow_dejavu.model import Endpoint
from airflow_dejavu.script import parse_script
from airflow_dejavu.settings import SHADOW_CONN_EXTRA, STORE_CONN_ID, Settings, split_names
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.host import Host
from airflow_dejavu.tuning.trials.shadow import compute_deadline

_SECONDS = 300
_RECENT_RUNS = 50
_DENIALS = ("permission denied", "accesscontrolexception", "authorization failed", "access denied")


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Literal["ok", "warning", "problem"]
    detail: str


def check_store(store: Store, remote_workers: bool) -> Iterator[CheckResult]:
    if remote_workers and store.url.get_backend_name() == "sqlite":
        fix = f"create the connection {STORE_CONN_ID} to a PostgreSQL database"
        yield CheckResult("store", "problem", f"{store} is a file, which the executor's workers do not share; {fix}")
    else:
        yield CheckResult("store", "ok", str(store))
    if actor := store.get_pausing_actor():
        yield CheckResult("tuning", "warning", f"{actor} has paused it; run `dejavu resume`")


def check_metrics(store: Store, settings: Settings) -> Iterator[CheckResult]:
    """By what became of the latest runs, wherever those were measured, and by asking each configured service."""
    latest = store.runs.list_latest(_RECENT_RUNS)
    settled = [run for run in latest if run.metrics != "pending"]
    if unknown := [run for run in settled if run.metrics == "unknown"]:
        summary = (
            f"unknown for {len(unknown)} of the last {len(settled)} runs; {unknown[0].dag_id}.{unknown[0].task_id}"
        )
        yield CheckResult(
            "metrics", "problem" if 2 * len(unknown) > len(settled) else "warning", f"{summary}: {unknown[0].note}"
        )
    elif settled:
        yield CheckResult("metrics", "ok", f"read for the last {len(settled)} runs")
    if any(run.metrics == "pending" and run.ended_at < time.time() - 2 * 86400 for run in latest):
        yield CheckResult("metrics", "problem", "none have been collected for two days; is `profiling_dag()` running?")
    for name, url in settings.metrics_sources.items():
        if all(causes := list(map(_check_readable, split_names(url)))):
            yield CheckResult(f"[dejavu] {name}", "problem", f"cannot be read ({', '.join(causes)})")
        else:
            yield CheckResult(f"[dejavu] {name}", "ok", "answers")


def _check_readable(url: str) -> str:
    try:
        requests.get(url, timeout=10).raise_for_status()
    except requests.RequestException as error:
        return f"status {error.response.status_code}" if error.response is not None else type(error).__name__
    return ""


def check_shadow(host: Host, settings: Settings, endpoint: Endpoint, targets: Collection[str]) -> Iterator[CheckResult]:
    """As the user whom trials log in as. It writes nothing."""
    check = f"{endpoint.conn_id}: trials"
    try:
        server = host.connect(endpoint, shadow=True)
        engine, _ = server.identify()
        with server.open_session(compute_deadline(_SECONDS), shadow_queue=settings.shadow_queue) as session:
            if settings.scratch_database:
                directories = engine.get_scratch_directories(session, settings.scratch_database)
                yield CheckResult(check, "ok", f"write to {' and '.join(directories)}")
            for table in sorted(targets):
                yield CheckResult(f"{check} cannot write {table}", *_write_access(engine, session, table))
        engine.discard_metrics(session.receipt)
    except DejavuError as error:
        yield CheckResult(check, "problem", describe_error(error))


def _write_access(engine: Engine, session: Session, table: str) -> tuple[Literal["ok", "warning"], str]:
    """Engines authorise a statement when they analyse it."""
    [insert] = parse_script([f"INSERT INTO {table} SELECT * FROM {table}"], engine.name).statements
    if insert.writes != insert.reads or not insert.tunable:
        return "warning", "that is not the name of a table"
    try:
        engine.validate_statement(session, insert)
    except PlanUnavailableError as error:
        if any(denial in str(error).lower() for denial in _DENIALS):
            return "ok", "the engine denies it"
        return "warning", f"cannot tell: {describe_error(error)}"
    return "warning", f"the engine would allow it; name a read-only login in the connection's extra {SHADOW_CONN_EXTRA}"
