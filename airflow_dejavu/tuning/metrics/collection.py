"""finished runs -> profiles, savings and revocations."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from airflow_dejavu.engines import Engine, load_engine
from airflow_dejavu.errors import MetricsMissingError, MetricsUnavailableError, describe_error
from airflow_dejavu.model import ConfigOverrides, Effect, Plan, Profile, RunMetrics, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Run, Store
from airflow_dejavu.store.cache import get_scope
from airflow_dejavu.tuning.host import Count, count_nothing
from airflow_dejavu.tuning.metrics.drift import record_changed_plans
from airflow_dejavu.tuning.metrics.history import History
from airflow_dejavu.tuning.planning import get_scanned_bytes, has_same_stages, is_sized
from airflow_dejavu.tuning.revocation import get_memory_sizes, revoke_setups

log = logging.getLogger(__name__)

# A template is sized for its largest recent input, so that one small input does not reduce its memory.
_LARGEST_INPUT_SECONDS = 30 * 86400


def collect_metrics(store: Store, settings: Settings, runs: Iterable[Run], count: Count = count_nothing) -> list[Run]:
    """Store the metrics of `runs`, and return the runs whose metrics are not available yet."""
    awaited = []
    for run in runs:
        engine = load_engine(store.cache.get_cluster(run.cluster).engine)
        try:
            metrics = engine.measure_run(run.receipt, settings.metrics_sources)
            if run.succeeded:
                _update_template_profiles(store, engine, run, metrics)
        except Exception as error:  # noqa: BLE001 - one run must not stop the others' collection
            expected = isinstance(error, MetricsUnavailableError)
            transient = expected and not isinstance(error, MetricsMissingError)
            if transient and run.succeeded and time.time() < run.ended_at + settings.metrics_patience_seconds:
                awaited.append(run)
                continue
            reason = str(error) if expected else f"its metrics could not be read ({type(error).__name__})"
            # The run's note has the reason: this log's readers need not be allowed to see its DAG.
            log.warning("the cost of a run is unknown%s", "" if expected else f": {describe_error(error)}")
            _save_run_metrics(store, replace(run, metrics="unknown", note=reason), engine, RunMetrics(None, {}), count)
        else:
            statements = metrics.statements.values()
            records = (
                max((statement.records or _get_max_records(statement.profiles) for statement in statements), default=0)
                or None
            )
            measured = replace(
                run,
                metrics="collected",
                cost_gb_s=metrics.cost_gb_s,
                records=records,
                cached_share=metrics.cached_share,
            )
            _save_run_metrics(store, measured, engine, metrics, count)
        engine.discard_metrics(run.receipt)
    return awaited


def _save_run_metrics(store: Store, run: Run, engine: Engine, metrics: RunMetrics, count: Count) -> None:
    """Store its metrics. A tuned run is compared with its template's untuned ones."""
    starved = [index for index, statement in metrics.statements.items() if statement.resource_failures]
    if not run.settings:
        if (
            store.runs.save_metrics(run) and starved
        ):  # advice must not go below the author's or the cluster's size either
            workers = (name for name in metrics.granted if engine.knobs[name].effect is Effect.WORKER_MEMORY)
            granted = {name: metrics.granted[name] for name in workers}
            scopes = [None] if store.cache.get_cluster(run.cluster).settings_at_launch else starved
            store.cache.record_failed_sizes(run.cluster, run.template, dict.fromkeys(map(get_scope, scopes), granted))
        return
    saved, error = None, 0.0
    if not run.succeeded:  # the resumed run costs what the rest of the script always would have
        finished = (statement for index, statement in metrics.statements.items() if index < (run.failed_statement or 0))
        saved = min(0, sum(statement.cost_gb_s or 0 for statement in finished) - (run.cost_gb_s or 0))
    elif run.cost_gb_s is not None:
        history = History(store.runs.get_history(run.cluster, run.template))
        if untuned := history.estimate_untuned_cost(run.records, run.seconds, run.cached_share):
            saved, error = untuned[0] - run.cost_gb_s, untuned[1]
    if not store.runs.save_metrics(replace(run, saved_gb_s=saved), error):
        return
    if saved:
        count("saved_gb_s" if saved > 0 else "lost_gb_s", abs(saved))
    started_at = run.ended_at - run.seconds
    settings = ConfigOverrides(
        run.settings["launch"], {int(key): value for key, value in run.settings["statements"].items()}
    )
    if starved := [index for index in starved if settings.launch or settings.statements.get(index)]:
        sizes = get_memory_sizes(engine, settings, starved)
        revoke_setups(store, run, run.signatures, "lost tasks for lack of memory", started_at, count, sizes)
    elif run.succeeded:
        template = store.cache.get_template(run.cluster, run.template)
        if slowdown := History(
            store.runs.get_history(run.cluster, run.template), template.struck_at
        ).find_proven_slowdown():
            symptom = f"took {slowdown:.2f} times as long as untuned ones"
            revoke_setups(store, run, run.signatures, symptom, started_at, count)


def _update_template_profiles(store: Store, engine: Engine, run: Run, metrics: RunMetrics) -> None:
    template = store.cache.get_template(run.cluster, run.template)
    plans, profiles, planned_at = dict(template.plans), dict(template.profiles), template.planned_at
    logged: dict[int, Plan] = {}
    for index, measured in metrics.statements.items():
        known, plan = plans.get(index, ()), measured.plan
        before = {name: profile for (statement, name), profile in profiles.items() if statement == index}
        # Without its profiles it runs untuned once, and is measured at its new size.
        if measured.replanned and (measured.records or 0) <= 2 * _get_max_records(before):
            continue
        # The REST API forgets the size of a scan that adaptive execution later removed.
        if plan is None or (not is_sized(plan) and has_same_stages(plan, known)):
            then, now = _get_max_records(before), _get_max_records(measured.profiles)
            if then and now and not 0.5 <= now / then <= 2:
                planned_at = 0
        elif not is_sized(plan) or _is_quiet_day(plan, known, template.planned_at):
            if has_same_stages(plan, known):  # the larger day's sizes stay, but a target or view may have changed
                plans[index] = tuple(
                    replace(new, input_bytes=old.input_bytes, held_bytes=old.held_bytes)
                    for old, new in zip(known, plan, strict=True)
                )
            continue
        elif run.settings and not has_same_stages(plan, known):
            # Only an untuned plan may be signed. Forgetting this one makes the next run untuned.
            logged[index], planned_at = plan, 0
            plans.pop(index, None)
            continue
        else:
            logged[index] = plans[index] = plan
            if not _is_recent(planned_at) or get_scanned_bytes(plan) >= get_scanned_bytes(known):
                planned_at = run.ended_at
        profiles = {stage_id: profile for stage_id, profile in profiles.items() if stage_id[0] != index}
        profiles |= {(index, name): profile for name, profile in measured.profiles.items()}

    if any(measured.plan for measured in metrics.statements.values()):
        # The engine logs every plan that reads data, so the other statements read none.
        plans = {index: () for index in run.statements if index not in metrics.statements} | plans
    if logged:
        task = Task(run.dag_id, run.task_id, run.dag_run_id)
        record_changed_plans(store, run.cluster, run.template, template.plans, logged, task)
    if plans or template.plans:
        store.cache.save_plans(run.cluster, run.template, plans, profiles, engine.heavy_operators, planned_at)


def _is_quiet_day(plan: Plan, known: Plan, planned_at: float) -> bool:
    return get_scanned_bytes(plan) < get_scanned_bytes(known) / 2 and _is_recent(planned_at)


def _is_recent(moment: float) -> bool:
    return moment > time.time() - _LARGEST_INPUT_SECONDS


def _get_max_records(profiles: Mapping[str, Profile]) -> int:
    return max((profile.records_in or 0 for profile in profiles.values()), default=0)
