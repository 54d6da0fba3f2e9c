"""The executions of one trial, each stopped once it can no longer win."""

import random
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from airflow_dejavu.advisers import Adviser
from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster
from airflow_dejavu.errors import EngineError, StatementTimeoutError, describe_error
from airflow_dejavu.model import ConfigOverrides, Diagnosis, FailureCause, Profile, Setup
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Run, StageId
from airflow_dejavu.store.cache import ScopedValues
from airflow_dejavu.tuning.candidate import Candidate, CandidateBuilder
from airflow_dejavu.tuning.lookup.composition import Composition
from airflow_dejavu.tuning.revocation import get_memory_sizes
from airflow_dejavu.tuning.trials.comparison import (
    Arm,
    ComparisonResult,
    ProductionOutput,
    compare_executions,
    compare_with_production,
    compute_max_winning_seconds,
)
from airflow_dejavu.tuning.trials.production_tables import find_production_tables
from airflow_dejavu.tuning.trials.search import Search, find_cheapest_step
from airflow_dejavu.tuning.trials.shadow import Execution, Shadow, StatementError, compute_deadline
from airflow_dejavu.tuning.trials.volume import check_input_volume, has_rows

# Any execution is stopped at this multiple of the production run's time, plus an allowance for checks.
_OVERRUN = 4
ALLOWANCE_SECONDS = 90
_CANDIDATE_ALLOWANCE_SECONDS = 20  # beyond the slowest that could still win
_EXECUTIONS_TO_CONFIRM = 6
_CLEAR_SAVING = 0.2
_CANDIDATE_FAILURES = (FailureCause.OUT_OF_MEMORY, FailureCause.LOST_WORKER, FailureCause.JOB_FAILURE)


def compute_time_limit(settings: Settings, usual_seconds: float) -> float:
    return min(settings.trial_limit_seconds, _OVERRUN * usual_seconds + ALLOWANCE_SECONDS)


@dataclass
class CandidateEvaluator:
    shadow: Shadow
    usual: Run
    deadline: float
    production_profiles: Mapping[StageId, Profile]
    executions: list[dict[str, Any]] = field(default_factory=list)
    _baseline_seconds: float | None = None  # of its slowest execution, checks included
    _starved_statements: Sequence[int] = ()  # of the latest candidate that lost tasks for lack of memory
    _unjudged: Execution | None = None  # of the candidate, which the first pair can use

    def run_survey(self, to_plan: Collection[int]) -> Execution:
        return self._execute("survey", ConfigOverrides(), to_plan=to_plan)

    def search(self, adviser: Adviser, builder: CandidateBuilder, forecaster: Forecaster) -> Candidate:
        """Run the adviser's search. Its best result may be due to noise, so it still has to be compared."""

        def execute_overrides(overrides: ConfigOverrides, seconds: float | None = None) -> CostEstimate:
            started = time.monotonic()
            execution = self._execute("search" if overrides else "baseline", overrides, seconds)
            if execution.resource_failures and overrides:
                raise EngineError.with_summary("some of its tasks ran out of memory")
            return CostEstimate(execution.cost_gb_s, time.monotonic() - started)

        def build_overrides(setups: Sequence[Setup]) -> ConfigOverrides:
            return builder.build_candidate(setups).composition.overrides

        untuned = execute_overrides(ConfigOverrides())
        last_start = self.deadline - _EXECUTIONS_TO_CONFIRM * untuned.seconds
        steps = Search(builder.questions, forecaster, untuned, build_overrides, execute_overrides).run_steps(adviser)
        results = [next(steps), *takewhile(lambda _: time.monotonic() < last_start, steps)]
        return builder.build_candidate(find_cheapest_step(results).setups)

    def compare(self, tried: Composition, forecaster: Forecaster) -> ComparisonResult:
        engine = self.shadow.context.engine
        try:
            clear_gain = tried.lowers_memory and forecaster.predict_saving(tried.overrides) >= _CLEAR_SAVING
            if clear_gain and (settled := self._compare_with_production(tried.overrides, forecaster)):
                return settled
            judgement = compare_executions(
                lambda arm: self._execute_arm(arm, tried.overrides), tried.aim, random.Random()
            )
        except EngineError as error:
            # Only the candidate's own failures say anything about it. Too little memory shows first as slowness.
            stalled = isinstance(error, StatementTimeoutError) and time.monotonic() < self.deadline
            diagnosis = error.diagnosis if isinstance(error, StatementError) else Diagnosis(FailureCause.OTHER)
            if self.executions[-1]["arm"] != "candidate" or not (stalled or diagnosis.cause in _CANDIDATE_FAILURES):
                raise
            sizes: ScopedValues = {}
            if isinstance(error, StatementError) and diagnosis.cause is FailureCause.OUT_OF_MEMORY:
                sizes = get_memory_sizes(engine, tried.overrides, [error.statement_index], diagnosis.in_coordinator)
            return ComparisonResult("starved", describe_error(error), sizes)
        if judgement.finding == "starved":
            return replace(judgement, failed_sizes=get_memory_sizes(engine, tried.overrides, self._starved_statements))
        return judgement

    def _compare_with_production(self, overrides: ConfigOverrides, forecaster: Forecaster) -> ComparisonResult | None:
        """Use the last untuned run's output, time and cost as the baseline, so that one execution can be enough."""
        usual, context = self.usual, self.shadow.context
        task_seconds = sum(profile.task_seconds or 0 for profile in forecaster.profiles.values())
        if usual.settings or not (
            usual.cost_gb_s and task_seconds and find_production_tables(context.script, self.shadow.plan())
        ):
            return None
        production_output = ProductionOutput(
            usual.seconds, usual.cost_gb_s, task_seconds, dict(context.cluster.defaults)
        )
        timeout = _compute_candidate_limit(2 * usual.seconds)  # it also has production's rows to read
        try:
            self._unjudged = self._execute("candidate", overrides, timeout, checks_production_output=True)
            return compare_with_production(self._unjudged, production_output) if has_rows(self._unjudged) else None
        except StatementTimeoutError:
            self._execute("baseline", ConfigOverrides())  # the shadow may just be busy
            if _compute_candidate_limit(self._baseline_seconds or 0) > timeout:
                return None
            return ComparisonResult("starved", f"it was stopped after {timeout:.0f} s")

    def _execute_arm(self, arm: Arm, overrides: ConfigOverrides) -> Execution:
        if arm == "baseline":
            return self._execute(arm, ConfigOverrides())
        limit = self._baseline_seconds and _compute_candidate_limit(self._baseline_seconds)
        execution, self._unjudged = self._unjudged or self._execute(arm, overrides, limit), None
        return execution

    def _execute(
        self,
        arm: str,
        overrides: ConfigOverrides,
        seconds: float | None = None,
        to_plan: Collection[int] = (),
        checks_production_output: bool = False,
    ) -> Execution:
        self.executions.append({"arm": arm})
        started, limit = time.monotonic(), compute_time_limit(self.shadow.settings, self.usual.seconds)
        deadline = min(self.deadline, compute_deadline(min(limit, seconds or limit)))
        execution = replace(self.shadow, checks_production_output=checks_production_output).execute(
            overrides, deadline, to_plan
        )
        self.executions[-1].update(seconds=execution.seconds, cost_gb_s=execution.cost_gb_s)
        if execution.cached_share is not None:
            self.executions[-1]["cached_share"] = execution.cached_share
        if not overrides:
            self._baseline_seconds = max(self._baseline_seconds or 0, time.monotonic() - started)
            check_input_volume(execution, self.production_profiles)
        elif execution.starved_statements:
            self._starved_statements = execution.starved_statements
        return execution


def _compute_candidate_limit(baseline_seconds: float) -> float:
    return compute_max_winning_seconds(baseline_seconds) + _CANDIDATE_ALLOWANCE_SECONDS
