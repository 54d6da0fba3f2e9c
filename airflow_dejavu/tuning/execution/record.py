"""Stores what a production run did, and revokes a setup that harmed it."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Protocol

from airflow_dejavu.errors import describe_error
from airflow_dejavu.model import ExecutionResult, FailureCause
from airflow_dejavu.store import Run
from airflow_dejavu.store.cache import ScopedValues
from airflow_dejavu.store.setups import IN_PRODUCTION
from airflow_dejavu.tuning.execution.plan import RunPlan
from airflow_dejavu.tuning.revocation import get_memory_sizes, revoke_setups
from airflow_dejavu.tuning.timeout import call_with_timeout

_CLEARLY_QUICKER = 1.5


class Log(Protocol):
    def info(self, message: str, /, *values: object) -> object: ...
    def warning(self, message: str, /, *values: object) -> object: ...


@dataclass(frozen=True)
class RunRecorder:
    """No method raises: the task's own outcome stands."""

    plan: RunPlan
    log: Log

    def record_run(self, result: ExecutionResult, is_resumed: bool = False) -> None:
        self._call_store("record this run", lambda: self._save_run(result, is_resumed))

    def revoke_if_certain(self, result: ExecutionResult) -> None:
        if result.failure and result.failure.diagnosis.cause is FailureCause.OUT_OF_MEMORY:
            self._call_store("revoke its setup", lambda: self._revoke(result, "ran out of memory"))

    def revoke_if_confirmed(self, result: ExecutionResult, resumed: ExecutionResult | None) -> None:
        """After the rest of the script has succeeded untuned. `resumed` is None if no statement was left."""

        def revoke_on_symptom() -> None:
            if symptom := self._find_confirmed_symptom(result, resumed):
                self._revoke(result, f"{symptom}, and did not when untuned")

        self._call_store("revoke its setup", revoke_on_symptom)

    def _find_confirmed_symptom(self, result: ExecutionResult, resumed: ExecutionResult | None) -> str:
        assert result.failure
        failure, cause = result.failure, result.failure.diagnosis.cause
        if cause is FailureCause.STALL:  # it may have been a busy node, or more input
            untuned_seconds = resumed.statement_seconds.get(failure.statement_index, resumed.seconds) if resumed else 0
            return (
                f"stalled for {failure.seconds:.0f} s" if failure.seconds >= _CLEARLY_QUICKER * untuned_seconds else ""
            )
        if cause is FailureCause.LOST_WORKER:  # a node is seldom lost under one template twice running
            is_repeated = self.plan.job.store.runs.count_recent_tuned_failures(*self.plan.key[2:], last=2) == 2
            return "lost a worker twice in a row" if is_repeated else ""
        return cause.value if cause is FailureCause.JOB_FAILURE else ""

    def _save_run(self, result: ExecutionResult, is_resumed: bool) -> None:
        plan, failure = self.plan, result.failure
        store, cluster, decision = plan.job.store, plan.key.cluster, plan.decision
        outcome = "rerun" if is_resumed else decision.outcome
        indexes = [statement.index for statement in plan.context.script.tunable]
        store.cache.record_refused_keys(cluster, result.receipt.get("refused", ()))
        store.runs.add(
            Run(
                id=uuid.uuid4().hex,
                **asdict(plan.job.task),
                cluster=cluster,
                template=plan.key.template,
                statements=[index for index in indexes if index >= result.first_statement],
                lookup=outcome,
                settings=asdict(result.settings) if result.settings else {},
                signatures=decision.get_signatures(result.settings),
                receipt=result.receipt,
                succeeded=failure is None,
                ended_at=time.time(),
                seconds=result.seconds,
                first_statement=result.first_statement if result.first_statement > indexes[0] else 0,
                failed_statement=failure.statement_index if failure and result.settings else None,
            )
        )
        if failure is None and decision.modelled and result.settings and result.settings == decision.overrides:
            store.setups.promote(cluster, decision.modelled, IN_PRODUCTION)
        plan.job.count(outcome, 1)

    def _revoke(self, result: ExecutionResult, symptom: str) -> None:
        assert result.failure
        plan, index, diagnosis = self.plan, result.failure.statement_index, result.failure.diagnosis
        if not plan.context.can_settings_fail(result.settings, index):
            return
        sizes: ScopedValues = {}
        if diagnosis.cause is not FailureCause.JOB_FAILURE:
            sizes = get_memory_sizes(plan.context.engine, result.settings, [index], diagnosis.in_coordinator)
        signatures = plan.decision.get_signatures(result.settings)
        revoke_setups(plan.job.store, plan.key, signatures, symptom, plan.decided_at, plan.job.count, sizes)

    def _call_store(self, action: str, work: Callable[[], None]) -> None:
        try:
            call_with_timeout(self.plan.settings.lookup_timeout_seconds, work)
        except Exception as error:  # noqa: BLE001 - the task's own outcome stands
            self.log.warning("dejavu could not %s: %s", action, describe_error(error))
        with suppress(Exception):
            self.plan.job.store.release()
