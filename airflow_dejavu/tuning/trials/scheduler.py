"""queue -> pick -> trial -> promote, within a budget."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from airflow_dejavu.engines import Server
from airflow_dejavu.engines.spark.eventlog import remove_expired_event_logs
from airflow_dejavu.errors import DejavuError, IdentityError, ReplayNotAllowedError, describe_error
from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Event, Run, Store, Template, TrialRequest
from airflow_dejavu.store.queue import CLAIMED
from airflow_dejavu.store.tasks import get_task_key
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import look_up
from airflow_dejavu.tuning.metrics.pooled_slowdown import revoke_slow_setups
from airflow_dejavu.tuning.planning import find_unmeasured_statements
from airflow_dejavu.tuning.sample_sizing import Sizer, add_estimates, run_without_metrics
from airflow_dejavu.tuning.trials.ranking import rank_trial_requests
from airflow_dejavu.tuning.trials.runner import DAY, TrialOutcome, TrialRunner, Verdict
from airflow_dejavu.tuning.trials.shadow import compute_deadline, drop_scratch, plan_replay

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 300
_PLANNING_SECONDS = 120
_CLAIM_GRACE_SECONDS = 2 * _PLANNING_SECONDS  # a live profiler never outlasts its budget by more
_NOT_STORED = "its script is not stored, as its task had no encryption key; run `dejavu doctor` on that worker"
# How long a miss rests after a trial that settled nothing.
_REST_SECONDS: dict[Verdict, float] = {"retry": 0, "failed": DAY / 2, "refused": 7 * DAY}


@dataclass(frozen=True)
class TrialScheduler:
    store: Store
    settings: Settings
    connect: Callable[[Endpoint, bool], Server]  # as Host.connect
    again: bool = False  # also take misses that are resting
    sizer: Sizer | None = None  # estimates the profiles that a template lacks

    def profile_misses(self) -> Iterator[TrialOutcome]:
        night = replace(self, settings=self.settings.merge_stored(self.store.get_options()))
        deadline = compute_deadline(self.settings.nightly_budget_seconds)
        try:
            revoke_slow_setups(self.store)
            for miss, unprofitable in rank_trial_requests(self.store, self.store.queue.list_requests()):
                if actor := self.store.get_pausing_actor():
                    yield TrialOutcome(miss.label, "waiting", f"{actor} has paused all tuning")
                else:
                    yield night._process_request(miss, unprofitable, deadline)
        finally:
            night.sweep()
        self.store.prune(self.settings.keep_days)
        try:
            remove_expired_event_logs(self.settings.own_event_logs)
        except Exception as error:  # noqa: BLE001 - each file system has errors of its own
            log.warning("could not sweep [dejavu] event_log_dir: %s", describe_error(error))

    def sweep(self) -> None:
        """Drop the scratch tables of trials that were stopped or died."""
        for trial, tables in self.store.trials.list_leftovers():
            try:
                server = self.connect(trial.endpoint, True)
                engine, _ = server.identify()
                with server.open_session(
                    compute_deadline(_SWEEP_SECONDS), shadow_queue=self.settings.shadow_queue
                ) as session:
                    drop_scratch(self.store, engine, session, tables)
                engine.discard_metrics(session.receipt)
            except IdentityError:  # a profiler with the trial's identity drops them
                continue
            except DejavuError as error:
                # The log's readers may not see the trial's DAG, so the cause is stored with the trial.
                log.warning("could not drop %d scratch tables: %s", len(tables), type(error).__name__)
                self.store.events.add(Event("not dropped", describe_error(error), **get_task_key(trial)))

    def _process_request(self, miss: TrialRequest, unprofitable: str, deadline: float) -> TrialOutcome:
        if miss.not_before > time.time() and not (self.again and miss.note != CLAIMED):
            return TrialOutcome(miss.label, "waiting", miss.note)
        if miss.request is None:
            return TrialOutcome(miss.label, "waiting", self.store.cipher.problem or _NOT_STORED)
        expires = time.time() + max(0, deadline - time.monotonic()) + _CLAIM_GRACE_SECONDS
        if obstacle := self.store.queue.claim(miss, expires, self.settings.max_concurrent_trials):
            return TrialOutcome(miss.label, "waiting", obstacle)
        verdict: Verdict = "failed"
        reason, trial_seconds, rest = "it was interrupted", 0.0, 0.0
        try:
            profiler, run = (
                self._prepare(miss, miss.request),
                self.store.runs.find_latest_success(miss.cluster, miss.template),
            )
            run = run or run_without_metrics(self.store, miss.cluster, miss.template)
            template = cache(partial(self._load_template, profiler.context, miss))
            if not_tonight := self._find_skip_reason(profiler.context, miss, run, template, deadline):
                verdict, reason = not_tonight
            elif unprofitable:
                verdict, reason = "waiting", unprofitable
            else:
                assert run is not None
                started = time.monotonic()
                verdict, reason = profiler.run_trial(template(), run, deadline)
                trial_seconds, rest = time.monotonic() - started, _REST_SECONDS.get(verdict, 0)
        except IdentityError as error:  # another profiler may have that identity, so the miss does not rest
            verdict, reason = "waiting", describe_error(error)
        except Exception as error:  # noqa: BLE001 - one miss must not end the night
            verdict, reason = "refused" if isinstance(error, ReplayNotAllowedError) else "failed", describe_error(error)
            if not isinstance(error, DejavuError):
                log.error("profiling a miss failed with %s", reason)
        finally:
            self._record_verdict(miss, verdict, reason, rest)
        return TrialOutcome(miss.label, verdict, reason, trial_seconds)

    def _record_verdict(self, miss: TrialRequest, verdict: Verdict, reason: str, rest: float) -> None:
        store, note = self.store, f"{verdict}: {reason}"
        if verdict not in ("waiting", "failed"):
            store.cache.mark_refused(miss.cluster, miss.template, verdict == "refused")
        if verdict == "refused" and note != miss.note:
            store.events.add(Event("refused", reason, **get_task_key(miss)))
        if verdict in ("promoted", "nothing helps"):
            store.cache.set_suspended(miss.cluster, miss.template, False)
        if verdict in ("promoted", "covered", "nothing helps"):
            store.queue.remove(miss)
        else:
            store.queue.postpone(miss, time.time() + rest, note)

    def _prepare(self, miss: TrialRequest, request: Request) -> TrialRunner:
        shadow_server = self.connect(request.endpoint, True)
        context = TuningContext.from_server(request, self.connect(request.endpoint, False), self.store)
        return TrialRunner(self.store, self.settings, shadow_server, context, miss)

    def _load_template(self, context: TuningContext, miss: TrialRequest) -> Template:
        template = self.store.cache.get_template(miss.cluster, miss.template)
        return add_estimates(context, template, self.sizer(context, template)) if self.sizer else template

    def _find_skip_reason(
        self,
        context: TuningContext,
        miss: TrialRequest,
        run: Run | None,
        template: Callable[[], Template],
        deadline: float,
    ) -> tuple[Verdict, str] | None:
        if run and (context.cluster.key, context.template) != (run.cluster, run.template):
            return (
                "covered",
                "its cluster has changed since, or looks different from here; its next miss queues it anew",
            )
        shared = not context.cluster.settings_at_launch
        # Tables that the script creates may exist by now.
        planner = partial(self.connect, context.request.endpoint, False) if shared else None
        decision = look_up(self.store, context, planner, _PLANNING_SECONDS)
        if not decision.wants_trial and not miss.forced:
            return "covered", decision.reason
        if not self.settings.scratch_database:
            return "waiting", "no scratch database is named; run `dejavu init --scratch DATABASE`"
        plan_replay(context, self.settings)
        if run is None or (run.metrics != "collected" and find_unmeasured_statements(context, template())):
            return "waiting", "no successful run of it has been measured yet"
        if not shared and (lacking := find_unmeasured_statements(context, template())):
            number = min(lacking) + 1
            return "waiting", f"its run left no plan with sizes for statement {number}, as when it reads a cached table"
        if compute_deadline(2 * run.seconds) > deadline:
            return "waiting", f"its trial needs about {2 * run.seconds:.0f} s, more than is left of the budget"
        return None
