"""Decides before a run which statements could be resumed, and so may be given settings that can fail them."""

import re
from functools import cached_property

from airflow_dejavu.model import Cluster, Effect, Knob, Request, RetrySafety
from airflow_dejavu.script import Kind, RetryRating, RetryRules, Script, SessionHistory, needs_memory
from airflow_dejavu.store import Template

_SESSION_CHANNELS = ("hiveserver2", "trino", "presto")  # their sessions survive a failed statement
_OVERWRITE_MODE = "spark.sql.sources.partitionoverwritemode"
_DISABLES_ABORT_PROOF = re.compile(r"commit|^hive\.server2\.logging\.operation")


class Resumability:
    def __init__(self, script: Script, request: Request, cluster: Cluster, template: Template) -> None:
        self._script, self._request, self._cluster, self._plans = script, request, cluster, template.plans

    @cached_property
    def session(self) -> SessionHistory:
        scanned = {index: {table for stage in plan for table in stage.tables} for index, plan in self._plans.items()}
        return SessionHistory(self._script, scanned)

    @cached_property
    def ratings(self) -> list[RetryRating]:
        """By statement index."""
        trusted_functions, statements = self._request.rules.trusted_functions, self._script.statements
        rules = RetryRules(self._script, trusted_functions, self._can_prove_abort(), self._deletes_target_first())
        streams_rows = self._request.endpoint.options.get("streams_rows")
        return [
            RetryRating(RetrySafety.NEVER, "its handler receives rows before the query has ended")
            if streams_rows and statement.kind is Kind.QUERY
            else rules.rate_statement(statement, self._plans.get(statement.index))
            for statement in statements
        ]

    def find_obstacle(self, knob: Knob, statement_index: int | None) -> str:
        """Why a failure under `knob` could not be resolved; empty if it could. Index None is the launch."""
        if not knob.can_fail_statement:
            return ""
        if not (self._cluster.reports_kills or self._request.rules.has_yarn_url):
            return "only YARN can tell a killed MapReduce job from a failed one; set [dejavu] yarn_url"
        if statement_index is not None:
            keeps_session = self._request.endpoint.channel in _SESSION_CHANNELS
            return self._find_statement_obstacle(statement_index, keeps_session, can_end_driver=False)
        return self._driver_obstacle if self._can_end_driver(knob) else self._launch_obstacle

    @cached_property
    def _launch_obstacle(self) -> str:
        reached = (statement.index for statement in self._script.statements if needs_memory(statement))
        return next(filter(None, (self._find_statement_obstacle(index, False, False) for index in reached)), "")

    @cached_property
    def _driver_obstacle(self) -> str:
        indexes = range(len(self._script.statements))
        return next(filter(None, (self._find_statement_obstacle(index, False, True) for index in indexes)), "")

    def _can_end_driver(self, knob: Knob) -> bool:
        """A driver also commits and changes the catalog, and can end at any point of that, with no proof left."""
        runs_tasks = self._cluster.shape.get("tasks run in") == "driver"
        return self._cluster.settings_at_launch and (runs_tasks or knob.effect is Effect.COORDINATOR_MEMORY)

    def _find_statement_obstacle(self, index: int, keeps_session: bool, can_end_driver: bool) -> str:
        safety, reason = self.ratings[index]
        if safety is RetrySafety.NEVER or (can_end_driver and safety is not RetrySafety.ALWAYS):
            return f"statement {index + 1} could not be retried: {reason}"
        if not (keeps_session or self.session.can_rebuild(index)):
            return f"the session could not be rebuilt for statement {index + 1}"
        return ""

    def _can_prove_abort(self) -> bool:
        keys = [key.lower() for key in (*self._script.pinned_keys, *self._request.settings)]
        # On MapReduce, the job that gathers statistics can then fail while the target is being loaded.
        is_parallel = "hive.exec.parallel" in keys and self._cluster.shape.get("hive.execution.engine") == "mr"
        has_log = not self._request.endpoint.options.get("is_silent")
        return (
            self._cluster.atomic_writes
            and has_log
            and not is_parallel
            and not any(map(_DISABLES_ABORT_PROOF.search, keys))
        )

    def _deletes_target_first(self) -> bool:
        """Unless the partition overwrite mode is dynamic for every write."""
        if self._script.dialect != "spark":
            return False
        settings = {key.lower(): value.strip().lower() for key, value in self._request.settings.items()}
        mode = settings.get(_OVERWRITE_MODE, "static" if self._cluster.deletes_target_first else "dynamic")
        for statement in self._script.statements:
            syntax = statement.syntax
            if statement.kind is Kind.SET and syntax.replaces and not syntax.name:
                mode = "static"  # RESET
            elif (statement.changed_key or "").lower() == _OVERWRITE_MODE:
                mode = (syntax.value or "").strip("'\" ").lower()
            elif statement.kind is Kind.INSERT and mode != "dynamic":
                return True
        return False
