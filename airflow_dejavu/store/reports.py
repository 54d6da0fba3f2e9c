"""Queries on tasks, runs, trials and events. Each is restricted to the DAGs that the reader may see."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from airflow_dejavu.model import Request
from airflow_dejavu.store.paging import Page, Row, has_words, read_page, read_rows
from airflow_dejavu.store.queue import BY_COST, CLAIMED
from airflow_dejavu.store.tables import (
    GROWTH,
    TOTALS,
    dags,
    days,
    events,
    misses,
    runs,
    tasks,
    trials,
    uses,
    whole_days,
)
from airflow_dejavu.store.tasks import compute_day_number
from airflow_dejavu.store.workload import PastRun, ProfiledTask, read_sequence, read_tasks

Dags = frozenset[str] | None  # None: all, also those that Airflow does not know, such as ad-hoc scripts
Section = Literal["tonight", "resting", "refused", "skipped"]

ATTENTION_DAYS = 14

_ATTENTION = ("revoked", "refused", "plan changed")
_ACTIONS = ("pinned", "unpinned", "evicted", "imported", "profile again", "paused", "resumed")
_Z_95 = 1.96
_FEW = 10
_BATCH = 200
_TASKS = sa.select(*(column for column in tasks.c if column.name not in ("request", "setups")))
_TRIALS = sa.select(*(column for column in trials.c if column.name != "endpoint"))


class Reports:
    def __init__(self, database: sa.Engine, readable: Dags) -> None:
        self._database, self._readable = database, readable

    # The whole

    def get_totals(self) -> Row:
        """Since the store was created."""
        sums = (sa.func.coalesce(sa.func.sum(dags.c[name]), 0).label(name) for name in (*TOTALS, "saved_variance"))
        [totals] = self._read(sa.select(*sums).where(self._may_read(dags)))
        totals["saved_error"] = math.sqrt(max(0, totals.pop("saved_variance")))
        return add_savings(totals)

    def list_days(self, count: int = 30) -> list[Row]:
        """The latest days, oldest first, each with the cache's size at its end. The cache belongs to no DAG."""
        today = compute_day_number(time.time())
        first, names = today - count + 1, [name for name in TOTALS if name != "saved_error"]
        growth = (whole_days.c[name] for name in GROWTH)
        totals = (whole_days.c[name] for name in names)
        whole = own = {row["day"]: row for row in self._read(sa.select(whole_days.c.day, *growth, *totals))}
        if self._readable is not None:
            sums = sa.select(days.c.day, *(sa.func.sum(days.c[name]).label(name) for name in names))
            query = sums.where(days.c.day.in_(range(first, today + 1)), self._may_read(days)).group_by(days.c.day)
            own = {row["day"]: row for row in self._read(query)}
        listed = []
        for day in range(first, today + 1):
            seen, tuned = (round(sum(row[name] for row in whole.values() if row["day"] <= day)) for name in GROWTH)
            date = time.strftime("%Y-%m-%d", time.gmtime(day * 86400))
            amounts = {name: own[day][name] if day in own else 0 for name in names}
            listed.append({"date": date, "signatures": seen, "tuned_signatures": tuned, **amounts})
        return listed

    def list_attention_events(self) -> Page:
        recent = events.c.at > time.time() - ATTENTION_DAYS * 86400
        return self._read_page(
            self._select_events(self._may_read(events), events.c.kind.in_(_ATTENTION), recent), 1, _FEW
        )

    def list_actions(self) -> list[Row]:
        return self._read(self._select_events(self._may_read_event(), events.c.kind.in_(_ACTIONS)).limit(_FEW))

    # Tasks

    def list_costliest_tasks(self, count: int = _FEW) -> list[Row]:
        query = _TASKS.where(self._may_read(tasks)).order_by(tasks.c.cost_gb_s.desc()).limit(count)
        return [add_savings(row) for row in self._read(query)]

    def list_tasks(self, search: str = "", number: int = 1, **equal: str) -> Page:
        """Latest first."""
        named = has_words(sa.func.lower(tasks.c.dag_id + "." + tasks.c.task_id, type_=sa.String), search)
        query = _TASKS.filter_by(**equal).where(self._may_read(tasks), *named)
        return self._read_page(query.order_by(tasks.c.last_run_at.desc()), number)

    def iterate_tasks(self, **equal: str) -> Iterator[Row]:
        """With its request, and next to the other templates of its task."""
        query = sa.select(tasks).filter_by(**equal).where(self._may_read(tasks)).order_by(*tasks.primary_key)
        last = ("",) * len(tasks.primary_key)
        while batch := self._read(query.where(sa.tuple_(*tasks.primary_key) > last).limit(_BATCH)):
            for row in batch:
                yield add_savings(row) | {"request": row["request"] and Request.from_json(row["request"])}
            last = tuple(batch[-1][column.name] for column in tasks.primary_key)

    def list_runs(self, task: Row, count: int = 60) -> list[Row]:
        """The latest, oldest first."""
        shown = ("dag_run_id", "lookup", "tuned", "succeeded", "ended_at", "seconds", "cost_gb_s", "saved_gb_s", "note")
        own = (runs.c[column.name] == task[column.name] for column in tasks.primary_key)
        query = sa.select(*(runs.c[name] for name in shown)).where(*own, self._may_read(runs))
        return self._read(query.order_by(runs.c.ended_at.desc()).limit(count))[::-1]

    def list_trials(self, **equal: str) -> list[Row]:
        query = _TRIALS.filter_by(**equal).where(self._may_read(trials))
        return self._read(query.order_by(trials.c.started_at.desc()).limit(_FEW))

    def list_task_events(self, task: Row) -> list[Row]:
        same = (events.c.template == task["template"]) & (events.c.cluster == task["cluster"])
        return self._read(self._select_events(same, self._may_read_event()).limit(2 * _FEW))

    # The workload

    def load_workload(self, since: float, count: int) -> tuple[list[ProfiledTask], int]:
        """Those of the `count` costliest tasks that have been measured since then, and how many have not."""
        with self._database.begin() as connection:
            return read_tasks(connection, self._may_read(tasks), since, count)

    def list_past_runs(self, of: Sequence[ProfiledTask], since: float) -> list[PastRun]:
        with self._database.begin() as connection:
            return read_sequence(connection, of, since)

    # The queue

    def queue(self, section: Section, number: int = 1) -> Page:
        """Return manually requested trials first, then the rest by descending cost per second."""
        if section == "skipped":
            return self.list_tasks(number=number, lookup="skip")
        refused = misses.c.note.startswith("refused:")
        due = (misses.c.not_before <= time.time()) | (misses.c.note == CLAIMED)
        chosen = {"tonight": due & ~refused, "resting": ~due & ~refused, "refused": refused}[section]
        return self._read_page(self._select_misses().where(chosen).order_by(*BY_COST), number)

    def get_trial_request(self, task: Row) -> Row | None:
        same = (misses.c.cluster == task["cluster"]) & (misses.c.template == task["template"])
        return next(iter(self._read(self._select_misses().where(same))), None)

    # Signatures

    def get_signature(self, signature: Row, number: int = 1) -> dict[str, Any]:
        """Its evidence, its history and a page of the tasks that share it."""
        ids = {origin["trial"] for origin in signature["origins"].values()}
        own = (events.c.signature == signature["key"]) & (events.c.cluster == signature["cluster_key"])
        sharing = _select_sharing_tasks(signature).where(self._may_read(tasks))
        return {
            "evidence": self._read(_TRIALS.where(trials.c.id.in_(ids), self._may_read(trials))),
            "history": self._read(self._select_events(own, self._may_read_event()).limit(2 * _FEW)),
            "tasks": self._read_page(sharing.order_by(uses.c.template, tasks.c.dag_id, tasks.c.task_id), number),
        }

    def is_used_only_by(self, signature: Row, dag_ids: Collection[str]) -> bool:
        """And by at least one. Whether the reader may see the other DAGs makes no difference."""
        inside = tasks.c.dag_id.in_(dag_ids)
        mine, others = (self._read(_select_sharing_tasks(signature).where(side).limit(1)) for side in (inside, ~inside))
        return bool(mine and not others)

    def _may_read(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return sa.true() if self._readable is None else table.c.dag_id.in_(sorted(self._readable))

    def _may_read_event(self) -> sa.ColumnElement[bool]:
        """An event without a DAG concerns only signatures and the global switch, so every reader may see it."""
        return self._may_read(events) | (events.c.dag_id == "")

    def _select_events(self, *conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return sa.select(events).where(*conditions).order_by(events.c.at.desc())

    def _select_misses(self) -> sa.Select[Any]:
        same = (column == misses.c[column.name] for column in tasks.primary_key)
        reason = sa.select(tasks.c.reason).where(*same).scalar_subquery().label("reason")
        claimed = ((misses.c.note == CLAIMED) & (misses.c.not_before > time.time())).label("claimed")
        shown = (column for column in misses.c if column.name != "request")
        return sa.select(*shown, reason, claimed).where(self._may_read(misses))

    def _read(self, query: sa.Select[Any]) -> list[Row]:
        with self._database.begin() as connection:
            return read_rows(connection, query)

    def _read_page(self, query: sa.Select[Any], number: int, *size: int) -> Page:
        with self._database.begin() as connection:
            return read_page(connection, query, number, *size)


def add_savings(totals: Row) -> Row:
    net, margin = totals["saved_gb_s"] - totals["trial_gb_s"], _Z_95 * totals["saved_error"]
    baseline, looked_up = totals["cost_gb_s"] + totals["saved_gb_s"], totals["hits"] + totals["misses"]
    return totals | {
        "net_gb_s": net,
        "net_interval": [net - margin, net + margin],
        "baseline_gb_s": baseline,
        "net_share": net / baseline if baseline > 0 else None,
        "hit_rate": totals["hits"] / looked_up if looked_up else None,
    }


def _select_sharing_tasks(signature: Row) -> sa.Select[Any]:
    same = (uses.c.cluster == tasks.c.cluster) & (uses.c.template == tasks.c.template)
    return _TASKS.join(uses, same).where(
        uses.c.cluster == signature["cluster_key"], uses.c.signature == signature["key"]
    )
