"""A request together with its engine, cluster and parsed script, and the knobs that it may be given."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from airflow_dejavu.engines import Engine, Server, load_engine
from airflow_dejavu.model import Cluster, ConfigOverrides, Effect, Knob, Request
from airflow_dejavu.script import Kind, Script, may_depend_on_order, parse_script
from airflow_dejavu.store import Store, Template
from airflow_dejavu.tuning.resumability import Resumability


@dataclass(frozen=True)
class TuningContext:
    request: Request
    engine: Engine
    cluster: Cluster
    script: Script
    refused_keys: frozenset[str] = frozenset()  # by the server

    @classmethod
    def from_server(cls, request: Request, server: Server, store: Store) -> TuningContext:
        engine, cluster = server.identify()
        script = parse_script(request.sql, engine.name, request.variables, request.database)
        sets = (
            statement.sql for statement in script.statements if statement.kind is Kind.SET and statement.session_state
        )
        if choosing := tuple(sql for sql in sets if any(key in sql for key in engine.cluster_keys)):
            _, cluster = server.identify(choosing)
        return cls(request, engine, cluster, script, store.cache.register_cluster(cluster))

    @classmethod
    def from_store(cls, store: Store, cluster_key: str, request: Request) -> TuningContext:
        """Build the context from the stored cluster, without a call to its server."""
        cluster = store.cache.get_cluster(cluster_key)
        script = parse_script(request.sql, cluster.engine, request.variables, request.database)
        return cls(request, load_engine(cluster.engine), cluster, script, store.cache.register_cluster(cluster))

    @cached_property
    def template(self) -> str:
        """The author's settings count, because they can change the plan."""
        identity = json.dumps([self.script.template, dict(self.request.settings)], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    def get_resumability(self, template: Template) -> Resumability:
        return Resumability(self.script, self.request, self.cluster, template)

    def can_settings_fail(self, settings: ConfigOverrides, statement_index: int) -> bool:
        """Whether `settings` give that statement a knob that could fail it."""
        keys = {*settings.launch, *settings.statements.get(statement_index, ())}
        return any(self.engine.knobs[key].can_fail_statement for key in keys & self.engine.knobs.keys())

    def needs_own_trial(self, template: Template) -> bool:
        """Whether it may run only under values that its own trial found to give equal rows."""
        return (
            template.output_differed
            or self._is_order_dependent
            or _has_hidden(self.script, template, "order_dependent")
        )

    @cached_property
    def _is_order_dependent(self) -> bool:
        return any(may_depend_on_order(statement.sql, self.script.dialect) for statement in self.script.statements)

    def is_set_at_launch(self, knob: Knob) -> bool:
        return self.cluster.settings_at_launch or knob.effect is Effect.COORDINATOR_MEMORY

    def get_allowed_knobs(self, template: Template) -> dict[int, list[Knob]]:
        """By the index of each tunable statement. A launch setting is allowed for all of them or for none."""
        resumability, knobs = self.get_resumability(template), self._get_free_knobs(template)
        return {
            statement.index: [
                knob
                for knob in knobs
                if not resumability.find_obstacle(knob, None if self.is_set_at_launch(knob) else statement.index)
            ]
            for statement in self.script.tunable
        }

    def find_resume_obstacle(self, template: Template) -> str:
        """Why no statement may get less worker memory, or else any setting that could fail it. Empty if one may."""
        resumability, knobs = self.get_resumability(template), self._get_free_knobs(template)
        knobs = [knob for knob in knobs if knob.effect is Effect.WORKER_MEMORY] or knobs
        obstacles = [
            resumability.find_obstacle(knob, None if self.is_set_at_launch(knob) else statement.index)
            for knob in knobs
            if knob.can_fail_statement
            for statement in self.script.tunable
        ]
        return obstacles[0] if obstacles and all(obstacles) else ""

    def _get_free_knobs(self, template: Template) -> list[Knob]:
        """Return the knobs that the author has not set, and that cannot change this script's rows."""
        is_split_dependent = any(statement.depends_on_splits for statement in self.script.statements)
        is_split_dependent = is_split_dependent or _has_hidden(self.script, template, "split_dependent")
        must_keep_splits = is_split_dependent or (template.memory_only and template.output_differed)
        return [
            knob
            for knob in self.engine.knobs.values()
            if knob.name in self.cluster.defaults
            and (knob.is_memory or not (template.memory_only or is_split_dependent))
            and not (knob.moves_rows and must_keep_splits)
            and self._get_taken_keys(knob).isdisjoint(key.lower() for key in (knob.name, *knob.rivals))
        ]

    def _get_taken_keys(self, knob: Knob) -> set[str]:
        rules = self.request.rules
        released = {key.lower() for key in (*rules.released, *rules.pinned)}
        authors = {key.lower() for key in (*self.script.pinned_keys, *self.request.settings)} - released
        # A script's SET comes after the launch, so it cannot be overridden there.
        later = self.script.pinned_keys if self.is_set_at_launch(knob) else ()
        return authors | {key.lower() for key in (*later, *rules.excluded, *self.refused_keys)}


def _has_hidden(script: Script, template: Template, trait: Literal["split_dependent", "order_dependent"]) -> bool:
    """Engines also add such operators themselves, so a plan counts only if the statement may read a view."""
    for statement in script.tunable:
        plan = template.plans.get(statement.index, ())
        reads_view = not statement.reads <= {table for stage in plan for table in stage.tables}
        if reads_view and any(getattr(stage, trait) for stage in plan):
            return True
    return False
