"""Joined tables that the planner knows too little of."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_dejavu.advice.broadcasts import MissedBroadcast, find_missed_broadcasts
from airflow_dejavu.advice.finding import Finding, Saving, TooLittleData
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.model import Plan
from airflow_dejavu.store.workload import ProfiledTask


def check_workload(workload: Workload) -> Iterator[Finding | TooLittleData]:
    readers: dict[str, list[ProfiledTask]] = defaultdict(list)
    missed: list[MissedBroadcast] = []
    for model in workload.models:
        plans = filter(_has_join, model.task.plans.values())
        tables = {table for plan in plans for stage in plan for table in stage.unestimated if table}
        for table in sorted(tables):
            readers[table].append(model.task)
        if tables:
            missed += (broadcast for broadcast in find_missed_broadcasts(model) if broadcast.side.unestimated)
    if readers:
        context = f"{next(iter(readers))} has" if len(readers) == 1 else f"{len(readers)} tables have"
        yield Finding(
            f"{context} no statistics",
            [broadcast.evidence for broadcast in missed]
            or ["Their joins are ordered, and broadcast or shuffled, by guess."],
            "Run this now, and after each large load.",
            Saving.from_parts(broadcast.saving for broadcast in missed) if missed else None,
            statements=[workload.advice_rules.build_analyze_statement(table) for table in readers],
            tasks=list(dict.fromkeys(task for tasks in readers.values() for task in tasks)),
        )


def _has_join(plan: Plan) -> bool:
    return any("Join" in name for stage in plan for name in stage.operators)
