"""Each task's latest script and look-up, and totals that are kept after its runs are pruned."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Protocol

import sqlalchemy as sa

from airflow_dejavu.model import Request, Task
from airflow_dejavu.store.database import build_increments, increment_counters, upsert_row
from airflow_dejavu.store.tables import TOTALS, dags, days, tasks, whole_days

_NOTHING = dict.fromkeys(TOTALS, 0)


class TaskScopedRow(Protocol):
    """A row that belongs to one template of one task."""

    @property
    def dag_id(self) -> str: ...
    @property
    def task_id(self) -> str: ...
    @property
    def cluster(self) -> str: ...
    @property
    def template(self) -> str: ...


def get_task_key(row: TaskScopedRow) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in tasks.primary_key}


@dataclass(frozen=True)
class TaskRecord:
    dag_id: str
    task_id: str
    cluster: str
    template: str
    request: Request | None  # None once pruned, or if it was written or read without the encryption key
    dag_run_id: str
    last_run_at: float
    mode: str
    lookup: str
    reason: str
    setups: Mapping[str, Mapping[str, Any]]  # {statement index or "launch": {knob: {"value", "reason"}}}


class Tasks:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def save_record(self, record: TaskRecord) -> None:
        row = asdict(record)
        with self._database.begin() as connection:
            upsert_row(connection, tasks, _NOTHING | row, row)

    def find(self, **equal: str) -> list[TaskRecord]:
        """Latest first."""
        query = sa.select(*(tasks.c[field.name] for field in fields(TaskRecord))).filter_by(**equal)
        with self._database.begin() as connection:
            rows = connection.execute(query.order_by(tasks.c.last_run_at.desc())).mappings().all()
        return [TaskRecord(**{**row, "request": row["request"] and Request.from_json(row["request"])}) for row in rows]

    def find_replaced_template(self, task: Task, cluster: str, template: str) -> str | None:
        """The one template that the task ran before this one, if its last DAG run had just one."""
        query = sa.select(tasks.c.template, tasks.c.dag_run_id).where(tasks.c.template != template)
        query = query.filter_by(dag_id=task.dag_id, task_id=task.task_id, cluster=cluster)
        with self._database.begin() as connection:
            latest = connection.execute(query.order_by(tasks.c.last_run_at.desc()).limit(2)).all()
        dag_runs = [task.dag_run_id, *(previous.dag_run_id for previous in latest)]
        return latest[0].template if latest and len(set(dag_runs)) == len(dag_runs) else None


def add_to_totals(connection: sa.Connection, row: TaskScopedRow, moment: float, **amounts: float) -> None:
    """In the transaction of the row that they come from, so that nothing counts twice."""
    connection.execute(sa.update(tasks).filter_by(**get_task_key(row)).values(build_increments(tasks, amounts)))
    variance = 0.0
    if added := amounts.get("saved_error"):
        error = connection.scalar(sa.select(tasks.c.saved_error).filter_by(**get_task_key(row))) or added
        variance = error**2 - (error - added) ** 2
    increment_counters(connection, dags, {"dag_id": row.dag_id}, amounts | {"saved_variance": variance})
    increment_counters(connection, days, {"day": compute_day_number(moment), "dag_id": row.dag_id}, amounts)
    add_to_whole_day(connection, moment, **amounts)


def add_to_whole_day(connection: sa.Connection, moment: float, **amounts: float) -> None:
    if any(amounts.values()):
        increment_counters(connection, whole_days, {"day": compute_day_number(moment)}, amounts)


def compute_day_number(moment: float) -> int:
    return int(moment // 86400)
