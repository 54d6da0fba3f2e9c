"""The costliest recent tasks, with their plans and profiles. Reads only, in a few queries however large the store."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_dejavu.model import ConfigOverrides, Plan, Profile, Receipt, Request, Stage
from airflow_dejavu.store.cache import ScopedValues, StageId, Template, read_plans
from airflow_dejavu.store.tables import profiles, runs, tasks, templates, trials
from airflow_dejavu.store.tasks import get_task_key

_LONGEST_SEQUENCE = 5000
_BATCH = 1000


@dataclass(frozen=True, eq=False)
class ProfiledTask:
    """One template of a task."""

    dag_id: str
    task_id: str
    cluster: str
    template: str
    request: Request
    plans: Mapping[int, Plan]
    profiles: Mapping[StageId, Profile]
    runs: int  # that succeeded in the period; a saving is one run's times this
    # Of its latest measured run.
    cost_gb_s: float
    seconds: float
    overrides: ConfigOverrides
    failed_sizes: Mapping[str, int] = field(default_factory=dict)  # by knob: the largest MB that was too little
    successful_injections: Sequence[
        ConfigOverrides
    ] = ()  # of the template's tuned runs and promoted trials in the period

    def __str__(self) -> str:
        return f"{self.dag_id}.{self.task_id}" if self.dag_id else self.task_id

    def iterate_measured_stages(self) -> Iterator[tuple[int, Stage, Profile]]:
        """Each with its statement's index."""
        for index, plan in self.plans.items():
            for stage in plan:
                if profile := self.profiles.get((index, stage.name)):
                    yield index, stage, profile


class PastRun(NamedTuple):
    task: ProfiledTask
    ended_at: float
    receipt: Receipt


def read_tasks(
    connection: sa.Connection, readable: sa.ColumnElement[bool], since: float, count: int
) -> tuple[list[ProfiledTask], int]:
    costliest = sa.select(*tasks.primary_key, tasks.c.request, tasks.c.cost_gb_s)
    chosen = costliest.where(readable, tasks.c.last_run_at > since).order_by(tasks.c.cost_gb_s.desc()).limit(count)
    task, past = chosen.subquery(), runs.alias()
    own = [
        past.c.succeeded,
        past.c.ended_at > since,
        *(past.c[key.name] == task.c[key.name] for key in tasks.primary_key),
    ]
    latest = sa.select(past.c.id).where(*own, past.c.cost_gb_s.is_not(None)).order_by(past.c.ended_at.desc()).limit(1)
    counted = sa.select(sa.func.count()).where(*own).scalar_subquery().label("runs")
    query = (
        sa.select(*(task.c[key.name] for key in tasks.primary_key), task.c.request, templates.c.plans, counted)
        .add_columns(runs.c.cost_gb_s, runs.c.seconds, runs.c.settings, templates.c.failed_sizes)
        .select_from(task)
        .outerjoin(templates, (templates.c.cluster == task.c.cluster) & (templates.c.key == task.c.template))
        .outerjoin(runs, runs.c.id == latest.scalar_subquery())
    )
    rows = connection.execute(query).all()
    measured, overrides_by_task = _load_profiles(connection, rows), _read_successful_injections(connection, rows, since)
    setups_found = [
        ProfiledTask(
            **get_task_key(row),
            request=Request.from_json(row.request),
            plans=read_plans(row.plans),
            profiles=measured[row.cluster, row.template],
            runs=row.runs,
            cost_gb_s=row.cost_gb_s,
            seconds=row.seconds,
            overrides=_parse_overrides(row.settings),
            failed_sizes=_merge_failed_sizes(row.failed_sizes or {}),
            successful_injections=overrides_by_task[row.cluster, row.template],
        )
        for row in rows
        if row.request and row.cost_gb_s and (row.cluster, row.template) in measured
    ]
    return sorted(setups_found, key=lambda task: (-task.runs * task.cost_gb_s, str(task))), len(rows) - len(
        setups_found
    )


def read_sequence(connection: sa.Connection, of: Sequence[ProfiledTask], since: float) -> list[PastRun]:
    """Their latest successful runs, oldest first."""
    known = {tuple(get_task_key(task).values()): task for task in of}
    query = sa.select(runs.c.ended_at, runs.c.receipt, *(runs.c[key.name] for key in tasks.primary_key)).where(
        runs.c.succeeded,
        runs.c.ended_at > since,
        runs.c.cluster.in_({task.cluster for task in of}),
        runs.c.template.in_({task.template for task in of}),
    )
    rows = connection.execute(query.order_by(runs.c.ended_at.desc()).limit(_LONGEST_SEQUENCE)).all()
    return [PastRun(known[tuple(key)], at, receipt) for at, receipt, *key in reversed(rows) if tuple(key) in known]


def _load_profiles(
    connection: sa.Connection, of: Sequence[sa.Row[Any]]
) -> dict[tuple[str, str], dict[StageId, Profile]]:
    by_template: dict[tuple[str, str], dict[StageId, Profile]] = defaultdict(dict)
    for batch in batched(of, _BATCH, strict=False):
        query = sa.select(profiles).where(
            profiles.c.cluster.in_({row.cluster for row in batch}),
            profiles.c.template.in_({row.template for row in batch}),
        )
        for row in connection.execute(query):
            by_template[row.cluster, row.template][row.statement, row.stage] = Profile(**row.counters)
    return by_template


def _read_successful_injections(
    connection: sa.Connection, of: Sequence[sa.Row[Any]], since: float
) -> dict[tuple[str, str], list[ConfigOverrides]]:
    sources = {
        runs: (runs.c.tuned, runs.c.succeeded, runs.c.ended_at > since),
        trials: (trials.c.verdict == "promoted", trials.c.started_at > since),
    }
    overrides_by_task: dict[tuple[str, str], list[ConfigOverrides]] = defaultdict(list)
    for batch in batched(of, _BATCH, strict=False):
        for table, conditions in sources.items():
            # As text, because PostgreSQL has no equality of JSON values, which DISTINCT needs.
            query = sa.select(table.c.cluster, table.c.template, sa.cast(table.c.settings, sa.Text)).where(
                *conditions,
                table.c.cluster.in_({row.cluster for row in batch}),
                table.c.template.in_({row.template for row in batch}),
            )
            for cluster, template, settings in connection.execute(query.distinct()):
                overrides_by_task[cluster, template].append(_parse_overrides(json.loads(settings)))
    return overrides_by_task


def _merge_failed_sizes(stored: ScopedValues) -> dict[str, int]:
    """Over the whole script, because advice gives one size to all its statements."""
    template = Template(failed_sizes=stored)
    return {knob: template.get_failed_size(knob) for sizes in stored.values() for knob in sizes}


def _parse_overrides(stored: Mapping[str, Any]) -> ConfigOverrides:
    statements = {int(index): settings for index, settings in stored.get("statements", {}).items()}
    return ConfigOverrides(stored.get("launch", {}), statements)
