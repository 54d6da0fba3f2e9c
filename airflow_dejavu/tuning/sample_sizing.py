"""Sizes a script without profiles from samples. It takes seconds, so production tasks never use it."""

from collections.abc import Callable
from dataclasses import replace

from airflow_dejavu.advisers.model import ModelAdviser
from airflow_dejavu.samples.links import Links, SamplingHost
from airflow_dejavu.samples.profiles import Sizing, size_stages
from airflow_dejavu.store import Run, Store, Template
from airflow_dejavu.tuning.candidate import propose_candidate
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import Decision
from airflow_dejavu.tuning.planning import find_unmeasured_statements

Sizer = Callable[[TuningContext, Template], Sizing]

_RECENT_RUNS = 200


def create_sizer(site: SamplingHost, seconds: float = 300) -> Sizer:
    def size_template(context: TuningContext, template: Template) -> Sizing:
        unknown = find_unmeasured_statements(context, template)
        plans = {index: plan for index, plan in template.plans.items() if index in unknown}
        if not plans or not site.store().families.list_ready():
            return Sizing()
        with Links(site, seconds) as links:
            return size_stages(links, context.request, context.script, plans)

    return size_template


def add_estimates(context: TuningContext, template: Template, sizing: Sizing) -> Template:
    """Only if they leave no stage without a profile. It is never stored, as stored profiles count as measured."""
    unknown = find_unmeasured_statements(context, template)
    lacking = {(index, stage.name) for index in unknown for stage in template.plans.get(index, ()) if stage.roles}
    if unknown <= set(template.plans) and lacking <= set(sizing.profiles):
        return replace(template, profiles={**sizing.profiles, **template.profiles})
    return template


def size_from_samples(store: Store, sizer: Sizer, context: TuningContext, decision: Decision) -> Decision:
    """Give an ad-hoc script that missed a setup estimated from samples. The setup is not cached."""
    template = store.cache.get_template(context.cluster.key, context.template)
    if decision.outcome != "miss" or template.suspended or template.strikes or context.needs_own_trial(template):
        return decision
    estimated = add_estimates(context, template, sizer(context, template))
    if estimated.profiles == template.profiles:
        return decision
    # As for a script that cannot be replayed, no trial has confirmed it, so memory keeps the wider margin.
    composition = propose_candidate(store, context, replace(estimated, refused=True), ModelAdviser()).composition
    if not composition.overrides:
        return decision
    reason = "it has never been measured, so it is sized from samples"
    return Decision("hit", reason, composition, unproven=True, template=template)


def run_without_metrics(store: Store, cluster: str, template: str) -> Run | None:
    """A successful one, whose time can bound a trial. None where no run is measured, as a trial would not be."""
    if any((run.cluster, run.metrics) == (cluster, "collected") for run in store.runs.list_latest(_RECENT_RUNS)):
        unknown = store.runs.find(cluster=cluster, template=template, metrics="unknown")
        return next((run for run in reversed(unknown) if run.succeeded), None)
    return None
