"""The tuner's persistent state, in any database that SQLAlchemy supports."""

import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from airflow_dejavu.model import Cluster
from airflow_dejavu.store import loading, rotation, tables
from airflow_dejavu.store.cache import Cache, StageId, Template
from airflow_dejavu.store.database import format_url, open_database, upsert_row
from airflow_dejavu.store.encryption import Cipher, KeySource, get_cipher
from airflow_dejavu.store.events import Event, Events
from airflow_dejavu.store.memos import Memos
from airflow_dejavu.store.queue import TrialQueue, TrialRequest
from airflow_dejavu.store.reports import Dags, Reports
from airflow_dejavu.store.runs import Run, Runs, RunSample
from airflow_dejavu.store.samples import Families, Family
from airflow_dejavu.store.setups import Entry, Setups
from airflow_dejavu.store.signatures import Signatures
from airflow_dejavu.store.tasks import TaskRecord, Tasks
from airflow_dejavu.store.trials import Trial, Trials

__all__ = [
    "Entry",
    "Event",
    "Family",
    "KeySource",
    "Run",
    "RunSample",
    "StageId",
    "Store",
    "TaskRecord",
    "Template",
    "Trial",
    "TrialRequest",
]

_PAUSED_BY = "paused_by"


class Store:
    def __init__(self, url: sa.URL, key_source: KeySource | None = None) -> None:
        self.url = url
        self._database = open_database(url, key_source or KeySource.for_url(url))
        self.cache = Cache(self._database)
        self.signatures = Signatures(self._database)
        self.setups = Setups(self._database)
        self.queue = TrialQueue(self._database)
        self.runs = Runs(self._database)
        self.tasks = Tasks(self._database)
        self.trials = Trials(self._database)
        self.events = Events(self._database)
        self.memos = Memos(self._database)
        self.families = Families(self._database)

    def __str__(self) -> str:
        return format_url(self.url)

    @classmethod
    def from_directory(cls, directory: Path) -> Store:
        return cls(cls.build_sqlite_url(directory))

    @staticmethod
    def build_sqlite_url(directory: Path) -> sa.URL:
        return sa.URL.create("sqlite", database=str(directory / "dejavu.db"))

    @property
    def cipher(self) -> Cipher:
        return get_cipher(self._database)

    def count_unreadable_values(self) -> int:
        return rotation.count_unreadable_values(self._database)

    def rotate_key(self, discard_unreadable: bool = False) -> rotation.RotationResult:
        return rotation.rotate_key(self._database, discard_unreadable)

    def release(self) -> None:
        """Close idle connections, so that thousands of running tasks hold none. The store stays usable."""
        self._database.dispose()

    def open_reports(self, readable: Dags = None) -> Reports:
        return Reports(self._database, readable)

    def load(
        self,
        clusters: Collection[Cluster],
        arrivals: Mapping[str, Sequence[loading.ImportedSetup]],
        replace: bool,
        actor: str,
    ) -> dict[str, int]:
        return loading.load_setups(self._database, clusters, arrivals, replace, actor)

    def get_options(self) -> dict[str, str]:
        """Settings given to commands."""
        with self._database.begin() as connection:
            return {row.name: row.value for row in connection.execute(sa.select(tables.options))}

    def set_option(self, name: str, value: str) -> None:
        with self._database.begin() as connection:
            upsert_row(connection, tables.options, {"name": name, "value": value})

    def get_pausing_actor(self) -> str:
        """Return the name of the user who paused all tuning, or an empty string."""
        with self._database.begin() as connection:  # every task asks, and other options can be long
            return connection.scalar(sa.select(tables.options.c.value).filter_by(name=_PAUSED_BY)) or ""

    def set_paused(self, paused: bool, actor: str) -> None:
        self.set_option(_PAUSED_BY, (actor or "someone") if paused else "")
        self.events.add(Event("paused" if paused else "resumed", "all tuning", actor=actor))

    def prune(self, keep_days: float) -> None:
        """Totals stay, without their scripts. So does a trial that is a setup's evidence or has left tables."""
        before, trials = time.time() - keep_days * 86400, tables.trials
        needed = sa.union(sa.select(tables.setups.c.trial), sa.select(tables.scratch_tables.c.trial))
        for old in (
            sa.delete(tables.runs).where(tables.runs.c.ended_at < before),
            sa.delete(trials).where(trials.c.ends_at < before, trials.c.id.not_in(needed)),
            sa.delete(tables.events).where(tables.events.c.at < before),
            sa.delete(tables.misses).where(tables.misses.c.last_seen < before),
            sa.delete(tables.questions).where(tables.questions.c.last_seen < before),
            sa.delete(tables.memos).where(tables.memos.c.noted_at < before),
            sa.update(tables.tasks)
            .where(tables.tasks.c.last_run_at < before, _is_set(tables.tasks.c.request))
            .values(request=None),
            # A finished trial needs its endpoint only to drop its scratch tables.
            sa.update(trials)
            .where(trials.c.ends_at <= time.time(), _is_set(trials.c.endpoint))
            .where(trials.c.id.not_in(sa.select(tables.scratch_tables.c.trial)))
            .values(endpoint=None),
        ):
            with self._database.begin() as connection:
                connection.execute(old)
        self.cache.delete_unused(before)


def _is_set(column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return sa.cast(column, sa.Text) != "null"
