"""Clusters, and templates with their plans and profiles."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa

from airflow_dejavu.model import Cluster, Plan, Profile, Stage
from airflow_dejavu.signature import Signature, compute_signature
from airflow_dejavu.store.database import upsert_row
from airflow_dejavu.store.setups import STRIKE_SECONDS, select_recent_failure_count
from airflow_dejavu.store.signatures import build_signature_row
from airflow_dejavu.store.tables import clusters, profiles, refused_keys, setups, signatures, tasks, templates, uses
from airflow_dejavu.store.tasks import add_to_whole_day

StageId = tuple[int, str]  # a statement's index, and the name of one of its stages
ScopedValues = Mapping[str, Mapping[str, int]]  # {statement index or "launch": {knob: value}}


def get_scope(statement_index: int | None) -> str:
    """The key of `ScopedValues` for a statement, or with None for the launch."""
    return "launch" if statement_index is None else str(statement_index)


@dataclass(frozen=True)
class Template:
    """The stored state of a recurring script. An unknown script has the default values."""

    plans: Mapping[int, Plan] = field(default_factory=dict)  # untuned, by statement index
    profiles: Mapping[StageId, Profile] = field(default_factory=dict)
    planned_at: float = 0
    strikes: int = 0  # the number of runs that failed or slowed down under a setup
    struck_at: float = 0
    suspended: bool = False  # it uses no cached setup until its own trial succeeds
    refused: bool = False  # for replay
    memory_only: bool = False
    untuned_until: float = 0
    untuned_reason: str = ""
    output_differed: bool = False  # in one of its trials; from then on it runs only under `verified_values`
    verified_values: ScopedValues = field(default_factory=dict)  # that its own trial found to give equal rows
    failed_sizes: ScopedValues = field(default_factory=dict)  # the largest MB at which it ran out of memory

    def get_failed_size(self, knob: str, scope: str | None = None) -> int:
        """In MB, or 0 if no size has failed. With no `scope`, the largest over the whole script."""
        return max((sizes.get(knob, 0) for key, sizes in self.failed_sizes.items() if scope in (None, key)), default=0)


_BLANK = {name: value for name, value in asdict(Template()).items() if name != "profiles"}


class Cache:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def get_cluster(self, key: str) -> Cluster:
        with self._database.begin() as connection:
            return Cluster(**connection.execute(sa.select(clusters.c.description).filter_by(key=key)).scalar_one())

    def get_template(self, cluster: str, key: str) -> Template:
        with self._database.begin() as connection:
            row = connection.execute(sa.select(templates).filter_by(cluster=cluster, key=key)).mappings().first()
            measured = connection.execute(sa.select(profiles).filter_by(cluster=cluster, template=key)).all()
        if row is None:
            return Template()
        return Template(
            **{name: row[name] for name in _BLANK if name not in ("plans", "strikes")},
            plans=read_plans(row["plans"]),
            strikes=row["strikes"] if row["struck_at"] > time.time() - STRIKE_SECONDS else 0,
            profiles={(profile.statement, profile.stage): Profile(**profile.counters) for profile in measured},
        )

    def save_plans(
        self,
        cluster: str,
        key: str,
        plans: Mapping[int, Plan],
        measured: Mapping[StageId, Profile],
        heavy_operators: Collection[str],
        planned_at: float,
    ) -> None:
        """Replace a template's plans and profiles together, as profiles are keyed by the plans' stages."""
        now = time.time()
        stages = {(index, stage.name): stage for index, plan in plans.items() for stage in plan}
        described = {str(index): [asdict(stage) for stage in plan] for index, plan in plans.items()}
        changes = {"plans": described, "planned_at": planned_at}
        with self._database.begin() as connection:
            upsert_row(connection, templates, _BLANK | {"cluster": cluster, "key": key} | changes, changes)
            new_signatures = _record_uses(
                connection, cluster, key, map(compute_signature, stages.values()), heavy_operators
            )
            connection.execute(sa.delete(profiles).filter_by(cluster=cluster, template=key))
            rows = [
                {
                    "statement": index,
                    "stage": name,
                    "signature": compute_signature(stage).key,
                    "input_bytes": stage.input_bytes,
                    "counters": asdict(measured[index, name]),
                }
                for (index, name), stage in stages.items()
                if (index, name) in measured
            ]
            if rows:
                connection.execute(sa.insert(profiles).values(cluster=cluster, template=key, measured_at=now), rows)
            add_to_whole_day(connection, now, new_signatures=new_signatures)

    def restrict_to_memory(self, cluster: str, key: str) -> None:
        self._update_template(cluster, key, memory_only=True)

    def record_different_output(self, cluster: str, key: str) -> None:
        self._update_template(cluster, key, output_differed=True, verified_values={})

    def set_verified_values(self, cluster: str, key: str, values: ScopedValues) -> None:
        self._update_template(cluster, key, verified_values=values)

    def record_failed_sizes(self, cluster: str, key: str, sizes: ScopedValues) -> None:
        """Keeps the larger of the stored and the given size of each knob."""
        selected = sa.select(templates.c.failed_sizes).filter_by(cluster=cluster, key=key).with_for_update()
        with self._database.begin() as connection:
            merged = dict(connection.scalar(selected) or {})
            for scope, values in sizes.items():
                stored = merged.get(scope, {})
                merged[scope] = stored | {knob: max(size, stored.get(knob, 0)) for knob, size in values.items()}
            connection.execute(sa.update(templates).filter_by(cluster=cluster, key=key).values(failed_sizes=merged))

    def mark_refused(self, cluster: str, key: str, refused: bool) -> None:
        self._update_template(cluster, key, refused=refused)

    def leave_untuned(self, cluster: str, key: str, until: float, reason: str) -> None:
        self._update_template(cluster, key, untuned_until=until, untuned_reason=reason)

    def record_failure(self, cluster: str, key: str) -> None:
        self._update_template(
            cluster, key, strikes=select_recent_failure_count(templates) + 1, struck_at=time.time(), verified_values={}
        )

    def set_suspended(self, cluster: str, key: str, suspended: bool) -> None:
        self._update_template(cluster, key, suspended=suspended)

    def delete_unused(self, before: float) -> None:
        """Delete templates that have not run since `before`, and signatures without a setup that only they used."""
        run_since = sa.exists().where(
            tasks.c.cluster == templates.c.cluster, tasks.c.template == templates.c.key, tasks.c.last_run_at >= before
        )
        idle = sa.select(templates.c.cluster, templates.c.key).where(
            ~run_since,
            templates.c.planned_at < before,
            templates.c.struck_at < min(before, time.time() - STRIKE_SECONDS),
        )
        with self._database.begin() as connection:
            unused = connection.execute(idle).all()
        for cluster, key in unused:
            with self._database.begin() as connection:
                _record_uses(connection, cluster, key, (), ())
                connection.execute(sa.delete(profiles).filter_by(cluster=cluster, template=key))
                connection.execute(sa.delete(templates).filter_by(cluster=cluster, key=key))
        has_setup = sa.exists().where(setups.c.cluster == signatures.c.cluster, setups.c.signature == signatures.c.key)
        orphans = sa.delete(signatures).where(signatures.c.templates == 0, signatures.c.first_seen < before, ~has_setup)
        with self._database.begin() as connection:
            add_to_whole_day(connection, time.time(), new_signatures=-connection.execute(orphans).rowcount)

    def register_cluster(self, cluster: Cluster) -> frozenset[str]:
        """Insert or update `cluster`, and return the keys that its server has refused."""
        with self._database.begin() as connection:
            if not connection.execute(sa.select(clusters.c.key).filter_by(key=cluster.key)).first():
                upsert_row(connection, clusters, {"key": cluster.key, "description": asdict(cluster.mask())})
            return frozenset(connection.scalars(sa.select(refused_keys.c.key).filter_by(cluster=cluster.key)))

    def record_refused_keys(self, cluster: str, keys: Iterable[str]) -> None:
        for key in keys:
            with self._database.begin() as connection:
                upsert_row(connection, refused_keys, {"cluster": cluster, "key": key})

    def _update_template(self, cluster: str, key: str, **changes: object) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.update(templates).filter_by(cluster=cluster, key=key).values(changes))


def read_plans(stored: Mapping[str, Any]) -> dict[int, Plan]:
    return {int(index): tuple(map(Stage.from_json, plan)) for index, plan in stored.items()}


def _record_uses(
    connection: sa.Connection, cluster: str, template: str, used: Iterable[Signature], heavy_operators: Collection[str]
) -> int:
    """Returns how many of these signatures the cache had not seen."""
    own = {"cluster": cluster, "template": template}
    before = set(connection.scalars(sa.select(uses.c.signature).filter_by(**own)))
    after = {signature.key: signature for signature in used}
    unseen = 0
    for key in sorted(before ^ set(after)):  # in one order, so that two writers cannot deadlock
        if key in after:
            row = build_signature_row(cluster, after[key], heavy_operators) | {"templates": 1}
            unseen += upsert_row(connection, signatures, row, {"templates": signatures.c.templates + 1})
            connection.execute(sa.insert(uses), own | {"signature": key})
        else:
            left = sa.update(signatures).filter_by(cluster=cluster, key=key)
            connection.execute(left.values(templates=signatures.c.templates - 1))
            connection.execute(sa.delete(uses).filter_by(**own, signature=key))
    return unseen
