"""Executions in the shadow, and the scratch tables they may have left."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from airflow_dejavu.model import Endpoint
from airflow_dejavu.store.tables import scratch_tables, trials
from airflow_dejavu.store.tasks import add_to_totals


@dataclass(frozen=True)
class Trial:
    id: str
    cluster: str
    template: str
    dag_id: str
    task_id: str
    endpoint: Endpoint
    settings: Mapping[str, Any]
    started_at: float
    ends_at: float  # while it runs, the time by which it must have ended
    verdict: str = "running"
    reason: str = ""
    executions: Sequence[Mapping[str, Any]] = ()


class Trials:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def start(self, trial: Trial) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.insert(trials).values(asdict(trial)))

    def finish(self, trial: Trial, cost_gb_s: float = 0) -> None:
        now = time.time()
        with self._database.begin() as connection:
            connection.execute(sa.update(trials).filter_by(id=trial.id).values(asdict(trial) | {"ends_at": now}))
            add_to_totals(connection, trial, now, trial_gb_s=cost_gb_s, trial_seconds=now - trial.started_at)

    def record_scratch_tables(self, trial: str, tables: Collection[str]) -> None:
        with self._database.begin() as connection:
            for table in tables:
                connection.execute(sa.insert(scratch_tables).values(name=table, trial=trial))

    def filter_recorded_scratch(self, tables: Collection[str]) -> list[str]:
        with self._database.begin() as connection:
            return list(connection.scalars(sa.select(scratch_tables.c.name).where(scratch_tables.c.name.in_(tables))))

    def delete_scratch_records(self, tables: Collection[str]) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.delete(scratch_tables).where(scratch_tables.c.name.in_(tables)))

    def list_leftovers(self) -> list[tuple[Trial, list[str]]]:
        """Scratch tables of trials that are over, whether they finished or died."""
        over = sa.select(trials, scratch_tables.c.name).join(scratch_tables, scratch_tables.c.trial == trials.c.id)
        profiles, names = {}, defaultdict(list)
        with self._database.begin() as connection:
            for row in connection.execute(over.where(trials.c.ends_at <= time.time())):
                if row.endpoint:  # None without the encryption key
                    profiles[row.id] = _build_trial(row)
                    names[row.id].append(row.name)
        return [(trial, names[trial.id]) for trial in profiles.values()]


def _build_trial(row: Any) -> Trial:
    values = {column.name: getattr(row, column.name) for column in trials.c}
    return replace(Trial(**values), endpoint=Endpoint(**row.endpoint))
