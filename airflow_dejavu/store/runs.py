"""Executions in production."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from airflow_dejavu.model import Receipt, Task
from airflow_dejavu.store.tables import misses, runs
from airflow_dejavu.store.tasks import add_to_totals

_HISTORY = 200
_RECENT = 10
_MEASURED = ("metrics", "cost_gb_s", "note", "records", "saved_gb_s", "cached_share")


@dataclass(frozen=True)
class Run:
    id: str
    dag_id: str
    task_id: str
    dag_run_id: str
    map_index: int
    try_number: int
    cluster: str
    template: str
    statements: Sequence[int]  # indexes of the tunable ones
    lookup: str
    settings: Mapping[str, Any]  # the applied ConfigOverrides; empty for an untuned run
    signatures: Sequence[str]  # whose setups it was composed from
    receipt: Receipt
    succeeded: bool
    ended_at: float
    seconds: float
    metrics: Literal["pending", "collected", "unknown"] = "pending"
    cost_gb_s: float | None = None
    note: str = ""
    records: int | None = None  # read by its largest stage, which tells whether two runs are comparable
    saved_gb_s: float | None = None  # against its template's untuned runs
    cached_share: float | None = None  # of what it scanned: 0 is a cold run and 1 a warm one; None without a cache
    first_statement: int = 0  # above 0, it resumed a failed run and is no sample of the whole script
    failed_statement: int | None = None


class RunSample(NamedTuple):
    """The time, cost and input size of one successful run."""

    ended_at: float
    tuned: bool
    seconds: float
    cost_gb_s: float | None
    records: int | None
    cached_share: float | None = None


_RUNS = sa.select(*(runs.c[field.name] for field in fields(Run)))


def select_latest_success(cluster: str, template: str) -> sa.Select[*tuple[Any, ...]]:
    query = _RUNS.filter_by(cluster=cluster, template=template, succeeded=True, first_statement=0, metrics="collected")
    return query.order_by(runs.c.ended_at.desc()).limit(1)


def _build_run(row: sa.Row[*tuple[Any, ...]]) -> Run:
    run = Run(*row)
    return run if run.receipt else replace(run, receipt={})  # None without the encryption key


class Runs:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def add(self, run: Run) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.insert(runs), asdict(run) | {"tuned": bool(run.settings)})
            hits, misses = int(run.lookup == "hit"), int(run.lookup == "miss")
            add_to_totals(connection, run, run.ended_at, runs=1, hits=hits, misses=misses)

    def find(self, **equal: str) -> list[Run]:
        """Oldest first."""
        with self._database.begin() as connection:
            return [_build_run(row) for row in connection.execute(_RUNS.filter_by(**equal).order_by(runs.c.ended_at))]

    def list_latest(self, count: int) -> list[Run]:
        """Return the latest `count` successful runs."""
        with self._database.begin() as connection:
            query = _RUNS.filter_by(succeeded=True).order_by(runs.c.ended_at.desc()).limit(count)
            return [_build_run(row) for row in connection.execute(query)]

    def get_history(self, cluster: str, template: str) -> list[RunSample]:
        """Latest first."""
        query = (
            sa.select(*(runs.c[name] for name in RunSample._fields)).order_by(runs.c.ended_at.desc()).limit(_HISTORY)
        )
        with self._database.begin() as connection:
            whole_runs = query.filter_by(cluster=cluster, template=template, succeeded=True, first_statement=0)
            return [RunSample(*row) for row in connection.execute(whole_runs)]

    def get_longest_recent_seconds(self, task: Task, template: str) -> float | None:
        """Over the last successful runs of one task, or of one of its mapped instances. Resumed ones count too."""
        instance = {"dag_id": task.dag_id, "task_id": task.task_id, "map_index": task.map_index}
        query = sa.select(runs.c.seconds).filter_by(**instance, template=template, succeeded=True)
        with self._database.begin() as connection:
            return max(connection.scalars(query.order_by(runs.c.ended_at.desc()).limit(_RECENT)), default=None)

    def count_recent_tuned_failures(self, cluster: str, template: str, last: int) -> int:
        """Among the template's `last` tuned runs."""
        query = sa.select(runs.c.succeeded).filter_by(cluster=cluster, template=template, tuned=True)
        with self._database.begin() as connection:
            return list(connection.scalars(query.order_by(runs.c.ended_at.desc()).limit(last))).count(False)

    def find_latest_success(self, cluster: str, template: str) -> Run | None:
        with self._database.begin() as connection:
            row = connection.execute(select_latest_success(cluster, template)).first()
        return None if row is None else _build_run(row)

    def save_metrics(self, run: Run, saved_error: float = 0) -> bool:
        """Store the metrics of `run`. Returns False if another collector has already stored them."""
        measured = {name: getattr(run, name) for name in _MEASURED}
        pending = sa.update(runs).filter_by(id=run.id, metrics="pending")
        with self._database.begin() as connection:
            if not connection.execute(pending.values(measured)).rowcount:
                return False
            if run.succeeded and run.metrics == "collected":
                queued = sa.update(misses).filter_by(cluster=run.cluster, template=run.template)
                connection.execute(queued.values(cost_gb_s=run.cost_gb_s, seconds=run.seconds))
            cost, saved = run.cost_gb_s or 0, run.saved_gb_s or 0
            add_to_totals(connection, run, run.ended_at, cost_gb_s=cost, saved_gb_s=saved, saved_error=saved_error)
        return True
