"""Withholds a setup from single runs, and sets the stall timeout of the others."""

import math
from dataclasses import replace
from functools import partial

from airflow_dejavu.clients.stall import StallPolicy
from airflow_dejavu.model import RetrySafety
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import Decision
from airflow_dejavu.tuning.metrics.history import History
from airflow_dejavu.tuning.planning import explain_script, get_scanned_bytes
from airflow_dejavu.tuning.request import TuningRequest

_STALL_FACTOR = 3
_UNKNOWN_USUAL_SECONDS = 600
_SLOW_DAY = 1.5  # times the usual


def apply_run_policy(
    decision: Decision, job: TuningRequest, context: TuningContext, settings: Settings
) -> tuple[Decision, StallPolicy | None]:
    """The look-up's decision, as far as it may be acted on in this run."""
    if job.task.try_number > 1:
        return Decision("skip", "this is a retry, or the task was cleared"), None
    if not decision.overrides:
        return decision, None
    if job.mode == "observe":
        return replace(decision, withheld="its mode is observe"), None
    template = decision.template
    history = History(job.store.runs.get_history(context.cluster.key, context.template), template.struck_at)
    if history.needs_control_run(settings.control_rate):
        return replace(decision, withheld="this is a control run"), None
    safeties = {
        index: rating.safety
        for index, rating in enumerate(context.get_resumability(template).ratings)
        if rating.safety is not RetrySafety.NEVER and context.can_settings_fail(decision.overrides, index)
    }
    if not safeties:
        return decision, None

    # An instance that has never run may be the largest of its task.
    longest = max((sample.seconds for sample in history.samples), default=None)
    usual = job.store.runs.get_longest_recent_seconds(job.task, context.template)
    max_timeout = math.inf
    if job.seconds_left is not None:
        if not (expected := usual or longest) or job.seconds_left < 2 * _SLOW_DAY * expected:
            return replace(decision, withheld="its execution_timeout may leave no time to resume untuned"), None
        max_timeout = job.seconds_left - _SLOW_DAY * expected
    usual = usual or max(longest or 0, _UNKNOWN_USUAL_SECONDS)
    # The indexes of mapped instances can change from day to day, so any of them may have today's largest input.
    reference = max(usual, longest or 0) if job.task.map_index >= 0 else usual
    scale = partial(_compute_scaled_timeout, job, context, template, settings, reference)
    return decision, StallPolicy(_compute_timeout(usual, settings), safeties, scale, max_timeout)


def _compute_timeout(usual_seconds: float, settings: Settings) -> float:
    return _STALL_FACTOR * usual_seconds + settings.stall_grace_seconds


def _compute_scaled_timeout(
    job: TuningRequest,
    context: TuningContext,
    template: Template,
    settings: Settings,
    reference_seconds: float,
    index: int,
) -> float:
    """For today's input of statement `index` against that of its stored plan. 0 if either size is unknown."""
    planned_bytes = get_scanned_bytes(template.plans.get(index, ()))
    if not (job.planner and planned_bytes):
        return 0
    plans, _ = explain_script(context, job.planner, settings.lookup_timeout_seconds)
    return _compute_timeout(reference_seconds * get_scanned_bytes(plans.get(index, ())) / planned_bytes, settings)
