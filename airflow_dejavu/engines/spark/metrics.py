"""Turns an application's record into a run's cost and its stages' profiles."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from airflow_dejavu.engines.spark.application import Application, SqlExecution, StageRun
from airflow_dejavu.engines.spark.eventlog import read_event_log
from airflow_dejavu.engines.spark.knobs import compute_container_gb, count_slots, get_heap_mb, read_knob_values
from airflow_dejavu.engines.spark.rest import read_rest_api
from airflow_dejavu.engines.spark.tree import Fragment, split_at_exchanges
from airflow_dejavu.engines.spark.units import parse_seconds
from airflow_dejavu.errors import MetricsMissingError, MetricsUnavailableError
from airflow_dejavu.model import MB, Profile, Receipt, RunMetrics, StatementMetrics
from airflow_dejavu.script import compute_shape

_BROADCAST_THRESHOLD = 10 * MB  # Spark's default
_MAX_POLLING_SECONDS = 1  # sparser samples, such as the default one per heartbeat, miss the peak
_MERGED_BY_MAX = ("peak_task_bytes", "peak_heap_bytes", "tasks")


def measure_run(receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
    """A receipt names the application, where its record is, and each statement's job group or shape."""
    app_id, shared = receipt.get("app_id"), receipt.get("shared", False)
    if not app_id:
        raise MetricsMissingError("Spark named no application")
    job_groups = set(receipt["statements"].values()) if shared else None
    # A live server's log holds everything it ever ran, so its API is the quicker way in.
    readers = [
        (read_rest_api, receipt.get("ui_url")),
        (read_event_log, receipt.get("event_logs")),
        (read_rest_api, sources.get("spark_history_url")),
    ]
    problems = []
    for read, source in readers:
        if source:
            try:
                return _summarise_application(read(source, app_id, job_groups), receipt["statements"], shared)
            except MetricsUnavailableError as problem:
                problems.append(str(problem))
    if not problems:
        raise MetricsMissingError("Spark kept no event log and has no web UI")
    raise MetricsUnavailableError("; ".join(problems))


def _summarise_application(application: Application, marks: Mapping[str, str], shared: bool) -> RunMetrics:
    matched = dict(_match_executions(application.executions, marks, shared))
    finished = all(execution.ended for execution in matched.values())
    if not finished or (len(matched) < len(marks) if shared else application.ended is None):
        raise MetricsUnavailableError("Spark's record of the run is not complete")
    statements = {index: _measure_statement(application, execution, shared) for index, execution in matched.items()}
    if shared:
        costs = [statement.cost_gb_s for statement in statements.values()]
        cost = None if None in costs else sum(filter(None, costs))
    else:
        cost = _compute_held_gb_s(application, application.started, application.ended)
    return RunMetrics(cost, statements, granted=read_knob_values(application.properties, at_launch=not shared))


def _match_executions(
    executions: list[SqlExecution], marks: Mapping[str, str], shared: bool
) -> Iterator[tuple[int, SqlExecution]]:
    marked: dict[str | None, list[SqlExecution]] = defaultdict(list)
    for execution in executions:
        marked[execution.job_group if shared else compute_shape(execution.sql, "spark")].append(execution)
    for index in sorted(map(int, marks)):
        if candidates := marked[marks[str(index)]]:
            yield index, candidates.pop(0)


def _measure_statement(application: Application, execution: SqlExecution, shared: bool) -> StatementMetrics:
    if shared:
        task_seconds = _merge_profiles([run.profile for run in execution.stages]).task_seconds
        slot_gb = _compute_slot_gb(application)
        cost = None if task_seconds is None or slot_gb is None else task_seconds * slot_gb
    else:
        cost = _compute_held_gb_s(application, execution.started, execution.ended)
    fragments = split_at_exchanges(execution.plan)
    heap, slots = _get_granted_resources(application, execution)
    profiles = {} if execution.failed else _build_profiles(execution, fragments)
    unestimated = _find_unestimated_tables(execution, fragments)
    return StatementMetrics(
        seconds=execution.ended - execution.started if execution.ended else None,
        cost_gb_s=cost,
        profiles={
            name: replace(
                profile,
                heap_mb=heap,
                slots=slots,
                peak_heap_bytes=_get_peak_heap(application, execution, profile),
                collecting_calls=execution.collecting_calls,
            )
            for name, profile in profiles.items()
        },
        plan=tuple(
            fragment.to_stage(execution.table_bytes, execution.traits, unestimated) for fragment in fragments.values()
        ),
        resource_failures=sum(run.memory_failures for run in execution.stages),
    )


def _get_peak_heap(application: Application, execution: SqlExecution, profile: Profile) -> int | None:
    """A stage that ended between two polls gets its statement's peak."""
    interval = parse_seconds(application.properties.get("spark.executor.metrics.pollingInterval", "0"))
    if not interval or interval > _MAX_POLLING_SECONDS:
        return None
    peaks = (run.profile.peak_heap_bytes for run in execution.stages)
    return profile.peak_heap_bytes or max(filter(None, peaks), default=None)


def _compute_held_gb_s(application: Application, start: float | None, end: float | None) -> float | None:
    if start is None or end is None or not application.properties:
        return None
    executor_seconds = sum(
        max(0, min(end, executor.removed or end) - max(start, executor.added))
        for name, executor in application.executors.items()
        if name != "driver"
    )
    properties = application.properties
    return (end - start) * compute_container_gb(properties, "driver") + executor_seconds * compute_container_gb(
        properties, "executor"
    )


def _compute_slot_gb(application: Application) -> float | None:
    for name, executor in application.executors.items():
        slots = count_slots(executor.cores, application.properties)
        return compute_container_gb(application.properties, "driver" if name == "driver" else "executor") / slots
    return None


def _get_granted_resources(application: Application, execution: SqlExecution) -> tuple[int | None, int | None]:
    """The heap that its tasks ran in, and how many could run at once."""
    ended = execution.ended or execution.started
    slots = {
        name: count_slots(executor.cores, application.properties)
        for name, executor in application.executors.items()
        if executor.added <= ended <= (executor.removed or ended)
    }
    if not slots or not application.properties:
        return None, None
    return get_heap_mb(application.properties, "driver" if "driver" in slots else "executor"), sum(slots.values())


def _find_unestimated_tables(execution: SqlExecution, fragments: Mapping[str, Fragment]) -> set[str]:
    """No record holds the planner's estimates. But a table that is small enough to broadcast, and was broadcast
    only once adaptive execution had shuffled it and seen its size, had none."""
    planned = {table for fragment in fragments.values() if fragment.is_broadcast for table in fragment.tables}
    small = {table for table, size in execution.table_bytes.items() if size <= _BROADCAST_THRESHOLD}
    return (execution.broadcast_tables - planned) & small


def _build_profiles(execution: SqlExecution, fragments: Mapping[str, Fragment]) -> dict[str, Profile]:
    """Where Spark does not say which stage of the plan some work belongs to, every stage gets it as an upper bound."""
    lineages = {
        accumulator: fragment.lineage
        for plan in [execution.plan, *execution.later_plans]
        if plan.reads_data
        for fragment in split_at_exchanges(plan, distinct_subqueries=False).values()
        # An exchange's metrics are updated by its writer and its reader alike.
        for node in fragment.nodes
        for accumulator, metric in node.accumulators.items()
        if node.operator != "Exchange" or metric == "shuffle bytes written"
    }
    planned = {fragment.lineage for fragment in fragments.values()}
    runs: dict[object, list[StageRun]] = defaultdict(list)
    for run in execution.stages:
        owners = {lineages[number] for number in run.accumulators & lineages.keys()} & planned
        for owner in owners or [None]:
            runs[owner].append(run)
    # Every broadcast stays in memory until the statement ends, whichever stage uses it.
    broadcast_bytes = sum(execution.broadcast_bytes.values())
    profiles = {}
    for name, fragment in fragments.items():
        # No run of its own: its exchange was reused, or the source ties no run to the plan.
        own = runs.get(fragment.lineage)
        counted, timed = (
            ([*own, *runs[None]], True) if own else _find_stage_runs(execution, fragment, fragments.values())
        )
        if counted:
            files = [execution.table_files.get(table) for table in fragment.scanned]
            profile = replace(
                _merge_profiles([run.profile for run in counted]),
                broadcast_bytes=broadcast_bytes,
                input_files=None if None in files else sum(filter(None, files)),
            )
            profiles[name] = (
                profile if timed else replace(profile, task_seconds=None, cpu_seconds=None, gc_seconds=None)
            )
    return profiles


def _find_stage_runs(
    execution: SqlExecution, fragment: Fragment, plan: Collection[Fragment]
) -> tuple[list[StageRun], bool]:
    """The runs that may be this stage's, and whether they can be no other's. Only some stages read a shuffle."""
    runs = [run for run in execution.stages if bool(run.profile.shuffle_read_bytes) == fragment.reads_shuffle]
    if not runs or any(node.operator == "ReusedExchange" for fragment in plan for node in fragment.nodes):
        return execution.stages, False
    return runs, [fragment.reads_shuffle for fragment in plan].count(fragment.reads_shuffle) == 1


def _merge_profiles(profiles: Sequence[Profile]) -> Profile:
    merged: dict[str, Any] = {}
    for counter in fields(Profile):
        values = [getattr(profile, counter.name) for profile in profiles]
        if values and None not in values:
            merged[counter.name] = max(values) if counter.name in _MERGED_BY_MAX else sum(values)
    if "largest_task_share" in merged:
        # Of the run with the largest task. Among more tasks than it had, that one stays as many times the mean.
        worst = max(profiles, key=lambda profile: (profile.largest_task_share or 0) * (profile.records_in or 0))
        merged["largest_task_share"] = (worst.largest_task_share or 0) * (worst.tasks or 0) / max(merged["tasks"], 1)
    return Profile(**merged)
