"""Runs every check on each cluster's workload, and ranks what they find."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from airflow_dejavu.advice import (
    authors_settings,
    executors,
    instance_types,
    llap,
    memory_per_core,
    parallelism,
    skew,
    small_files,
    spills,
    statistics,
)
from airflow_dejavu.advice.engine_rules import create_advice_rules
from airflow_dejavu.advice.finding import Finding, TooLittleData
from airflow_dejavu.advice.hardware import Hardware, Machine
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.model import Cluster
from airflow_dejavu.store import Store
from airflow_dejavu.store.paging import Row
from airflow_dejavu.store.reports import Reports
from airflow_dejavu.store.tasks import get_task_key
from airflow_dejavu.store.workload import ProfiledTask

DAYS = 30
TASKS = 200

CHECKS: Mapping[str, Callable[[Workload], Iterable[Finding | TooLittleData]]] = {
    "memory per core": memory_per_core.check_workload,
    "spills": spills.check_workload,
    "instance type": instance_types.check_workload,
    "parallelism": parallelism.check_workload,
    "thin executors": executors.check_workload,
    "skew": skew.check_workload,
    "small files": small_files.check_workload,
    "missing statistics": statistics.check_workload,
    "author's setting": authors_settings.check_workload,
    "LLAP cache": llap.check_workload,
}


def build_advice(store: Store, reports: Reports, hardware: Hardware, count: int = TASKS) -> dict[str, Any]:
    """On the `count` costliest tasks that `reports` shows. As `dejavu advise --json` prints it."""
    since = time.time() - DAYS * 86400
    tasks, unmeasured = reports.load_workload(since, count)
    by_cluster: dict[str, list[ProfiledTask]] = defaultdict(list)
    for task in tasks:
        by_cluster[task.cluster].append(task)
    cost = sum(task.runs * task.cost_gb_s for task in tasks)
    findings: list[Row] = []
    doubts: dict[tuple[str, str], set[str]] = defaultdict(set)
    for key, own in by_cluster.items():
        cluster = store.cache.get_cluster(key)
        sequence = partial(reports.list_past_runs, own, since)
        workload = Workload(
            cluster, own, sequence, _choose_machine(cluster, hardware), hardware.price_list, hardware.instance_type
        )
        name = f"{cluster.engine} at {cluster.address}"
        for kind, check in CHECKS.items():
            for finding in check(workload):
                if isinstance(finding, Finding):
                    findings.append({"kind": kind, "cluster": name, **_describe_finding(finding, cost, workload)})
                else:
                    doubts[kind, finding.reason].add(name)
    return {
        "days": DAYS,
        "tasks": len(tasks),
        "unmeasured_tasks": unmeasured,
        "is_limited": len(tasks) + unmeasured == count,
        "runs": sum(task.runs for task in tasks),
        "cost_gb_s": cost,
        "findings": sorted(findings, key=lambda row: (-(row["saving_gb_s"] or 0), -(row["saving_seconds"] or 0))),
        "too_little_data": [
            {"kind": kind, "reason": reason, "clusters": sorted(names)} for (kind, reason), names in doubts.items()
        ],
    }


def _choose_machine(cluster: Cluster, hardware: Hardware) -> Machine | None:
    advice_rules, instance = create_advice_rules(cluster), hardware.instance_type
    reported = (
        hardware.yarn_node
        if advice_rules.is_on_yarn
        else Machine(*own)
        if (own := advice_rules.get_machine_shape())
        else None
    )
    return hardware.machine or reported or (instance.machine if instance else None)


def _describe_finding(finding: Finding, cost: float, workload: Workload) -> Row:
    saving = finding.saving
    return {
        "title": finding.title,
        "saving_gb_s": saving.gb_s if saving else None,
        "saving_share": saving.gb_s / cost if saving else None,
        "saving_seconds": saving.seconds if saving else None,
        "evidence": list(finding.evidence),
        "action": finding.action,
        "settings": dict(finding.settings),
        "statements": list(finding.statements),
        "tasks": [get_task_key(task) for task in finding.tasks],
        "tried": _is_tried(finding, workload) if finding.sizes_memory else None,
    }


def _is_tried(finding: Finding, workload: Workload) -> bool:
    return all(workload.models_by_task[task].has_run_with(finding.settings) for task in finding.tasks)
