"""Decides the settings of one production run."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from airflow_dejavu.clients.runner import ScriptRun
from airflow_dejavu.model.masking import find_masked_jvm_flags
from airflow_dejavu.script.disclosure import select_used_variables
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import TaskRecord, Template, TrialRequest
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.execution.policy import apply_run_policy
from airflow_dejavu.tuning.lookup.decision import Decision, look_up
from airflow_dejavu.tuning.request import TuningRequest


class TaskKey(NamedTuple):
    dag_id: str
    task_id: str
    cluster: str
    template: str


@dataclass(frozen=True)
class RunPlan:
    settings: Settings
    job: TuningRequest
    context: TuningContext
    key: TaskKey
    decision: Decision
    script_run: ScriptRun
    decided_at: float

    @property
    def template(self) -> Template:
        return self.decision.template


def plan_run(settings: Settings, job: TuningRequest | None) -> RunPlan | Decision | None:
    """A bare decision is for a task that runs as stock, unrecorded."""
    if job is None:
        return None
    store, task = job.store, job.task
    try:
        if actor := store.get_pausing_actor():
            return Decision("skip", f"{actor} has paused all tuning")
        context = TuningContext.from_server(job.request, job.server, store)
        decision = look_up(store, context, job.planner, settings.lookup_timeout_seconds / 2, task)
        if not context.script.tunable:
            return decision
        decision = job.refine(context, decision) if job.refine else decision
        key = TaskKey(task.dag_id, task.task_id, context.cluster.key, context.template)
        request = replace(job.request, variables=select_used_variables(job.request.text, job.request.variables))
        if decision.wants_trial:
            store.queue.add(TrialRequest(**key._asdict(), request=request))
        decision, stall_policy = apply_run_policy(decision, job, context, settings)
        if decision.overrides:  # a new heap size repeats the cluster's other JVM options, and clients log their SETs
            for flag in find_masked_jvm_flags(context.cluster.shape):
                job.mask_in_logs(flag)
        summary = (job.mode, decision.outcome, decision.reason, decision.composition.to_dict())
        store.tasks.save_record(TaskRecord(*key, request, task.dag_run_id, time.time(), *summary))
        script_run = ScriptRun(
            context.engine,
            context.cluster,
            context.script,
            decision.overrides,
            stall_policy=stall_policy,
            refused_keys=context.refused_keys,
            blank_receipt=getattr(job.server, "blank_receipt", {}),
            metrics_sources=settings.metrics_sources,
        )
        return RunPlan(settings, job, context, key, decision, script_run, time.time())
    finally:
        store.release()
