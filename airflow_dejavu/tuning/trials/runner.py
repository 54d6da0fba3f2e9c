"""One miss's trial, and what the cache learns from it."""

import time
import uuid
from dataclasses import asdict, dataclass, replace
from typing import Literal

from airflow_dejavu.advisers import Adviser, ask_adviser, get_trial_count, load_adviser
from airflow_dejavu.advisers.obstacles import find_obstacles
from airflow_dejavu.engines import Server
from airflow_dejavu.errors import DejavuError, ReplayNotAllowedError, SettingRefusedError, describe_error
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Run, Store, Template, Trial, TrialRequest
from airflow_dejavu.store.tasks import get_task_key
from airflow_dejavu.tuning.candidate import Candidate, CandidateBuilder, create_candidate_builder, create_forecaster
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.planning import find_unmeasured_statements, is_sized, save_plans
from airflow_dejavu.tuning.trials.comparison import ComparisonResult
from airflow_dejavu.tuning.trials.evaluation import ALLOWANCE_SECONDS, CandidateEvaluator
from airflow_dejavu.tuning.trials.shadow import Execution, Shadow

Verdict = Literal["promoted", "covered", "nothing helps", "retry", "refused", "failed", "waiting"]

DAY = 86400
_NOTHING_HELPS_SECONDS = 30 * DAY
MAX_STRIKES = 2
_DEFAULTS_FIT = "the cluster's defaults are what the adviser would choose"


@dataclass(frozen=True)
class TrialOutcome:
    task: str
    verdict: Verdict
    reason: str
    trial_seconds: float = 0


@dataclass(frozen=True)
class TrialRunner:
    store: Store
    settings: Settings
    server: Server
    context: TuningContext
    miss: TrialRequest

    def run_trial(self, template: Template, usual: Run, deadline: float) -> tuple[Verdict, str]:
        adviser, unknown = load_adviser(self.settings), find_unmeasured_statements(self.context, template)
        searches = get_trial_count(adviser) > 1
        candidate = None if searches or unknown else self._advise(adviser, template)
        if candidate and not candidate.composition.overrides:
            return self._leave_untuned(template, _DEFAULTS_FIT)
        now = time.time()
        trial = Trial(
            uuid.uuid4().hex,
            **get_task_key(self.miss),
            endpoint=self.context.request.endpoint,
            settings={},
            started_at=now,
            ends_at=now + deadline - time.monotonic() + ALLOWANCE_SECONDS,
        )
        self.store.trials.start(trial)
        verdict: Verdict = "failed"
        reason = "it was interrupted"
        shadow = Shadow(self.store, self.settings, self.server, self.context, trial.id)
        contest = CandidateEvaluator(shadow, usual, deadline, template.profiles)
        try:
            if unknown:
                template = self._add_surveyed_plans(template, unknown, contest.run_survey(unknown))
            forecaster = create_forecaster(self.context.cluster, template, usual)
            if searches:
                candidate = contest.search(adviser, self._create_candidate_builder(template), forecaster)
            candidate = candidate or self._advise(adviser, template)
            if overrides := candidate.composition.overrides:
                judged = contest.compare(candidate.composition, forecaster)
                judged = replace(judged, reason=f"{judged.reason} ({forecaster.describe_forecast(overrides)})")
                verdict, reason = self._apply(trial, template, candidate, judged)
            else:
                verdict, reason = self._leave_untuned(template, _DEFAULTS_FIT)
        except SettingRefusedError as error:
            verdict, reason = "retry", str(error)
        except DejavuError as error:
            verdict, reason = "refused" if isinstance(error, ReplayNotAllowedError) else "failed", describe_error(error)
        finally:
            settings, executions = asdict(candidate.composition.overrides) if candidate else {}, contest.executions
            # An execution that failed is charged as a production run.
            cost = sum(execution.get("cost_gb_s", usual.cost_gb_s or 0) for execution in executions)
            self.store.trials.finish(
                replace(trial, verdict=verdict, reason=reason, settings=settings, executions=executions), cost
            )
        return verdict, reason

    def _create_candidate_builder(self, template: Template) -> CandidateBuilder:
        return create_candidate_builder(self.store, self.context, template, self.miss.forced)

    def _advise(self, adviser: Adviser, template: Template) -> Candidate:
        asked = self._create_candidate_builder(template)
        return asked.build_candidate(ask_adviser(adviser, asked.questions))

    def _add_surveyed_plans(self, template: Template, unknown: set[int], execution: Execution) -> Template:
        """With the statements whose tables did not exist when the script was looked up."""
        plans = {**template.plans, **{index: plan for index, plan in execution.plans.items() if is_sized(plan)}}
        if not unknown <= set(plans):
            raise DejavuError("the size of some statement's input is unknown")
        profiles = {stage: profile for stage, profile in execution.profiles.items() if stage[0] in unknown}
        template = replace(template, plans=plans, profiles={**template.profiles, **profiles})
        save_plans(self.store, self.context, template)
        return template

    def _apply(
        self, trial: Trial, template: Template, candidate: Candidate, judged: ComparisonResult
    ) -> tuple[Verdict, str]:
        cache, cluster, key = self.store.cache, trial.cluster, trial.template
        knobs, lowers_memory = self.context.engine.knobs, candidate.composition.lowers_memory
        if judged.finding == "unverifiable" and self.context.needs_own_trial(template):
            return self._leave_untuned(template, "its rows cannot be verified: two untuned runs gave different output")
        if judged.finding in ("better", "unverifiable"):
            cache.leave_untuned(cluster, key, 0, "")
        if judged.finding == "better":
            self.store.setups.promote(cluster, candidate.entries, trial.id)
            cache.set_verified_values(cluster, key, candidate.composition.get_values())
            reason = f"{candidate.composition}; {judged.reason}, with equal output"
            return "promoted", reason + _describe_obstacles(template)
        if judged.finding == "unverifiable":
            memory = [entry for entry in candidate.entries if knobs[entry.knob].is_memory]
            cache.restrict_to_memory(cluster, key)
            self.store.setups.promote(cluster, memory, trial.id)
            return "promoted", f"memory only, as it is unverifiable: {judged.reason}"
        if judged.finding == "differs":
            cache.record_different_output(cluster, key)
        if judged.failed_sizes:
            cache.record_failed_sizes(cluster, key, judged.failed_sizes)
        if judged.finding == "differs" and lowers_memory and not template.memory_only:
            cache.restrict_to_memory(cluster, key)
            return "retry", f"{judged.reason}; memory alone is tried next"
        if judged.finding in ("starved", "slower") and lowers_memory and template.strikes < MAX_STRIKES:
            cache.record_failure(cluster, key)
            return "retry", f"{judged.reason}; more memory is tried next"
        return self._leave_untuned(template, f"the candidate lost: {judged.reason}")

    def _leave_untuned(self, template: Template, reason: str) -> tuple[Verdict, str]:
        reason += _describe_obstacles(template)
        if obstacle := self.context.find_resume_obstacle(template):
            reason = f"it gets no setting that could fail it, as {obstacle}; {reason}"
        until = time.time() + _NOTHING_HELPS_SECONDS
        self.store.cache.leave_untuned(
            self.context.cluster.key, self.context.template, until, f"nothing helps: {reason}"
        )
        return "nothing helps", reason


def _describe_obstacles(template: Template) -> str:
    obstacles = [
        obstacle
        for index, plan in template.plans.items()
        for stage in plan
        if (profile := template.profiles.get((index, stage.name)))
        for obstacle in find_obstacles(stage, profile)
    ]
    return f", and no setting helps with {' or '.join(obstacles)}" if obstacles else ""
