"""Metrics from a query's statistics. The coordinator soon forgets them, so the receipt keeps all that is needed."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from airflow_dejavu.engines.trino.fragments import Estimate, FragmentNode, iterate_nodes
from airflow_dejavu.engines.trino.plan import add_traits, build_plan, name_stages
from airflow_dejavu.engines.trino.units import parse_bytes, parse_seconds
from airflow_dejavu.errors import MetricsMissingError
from airflow_dejavu.model import Profile, Receipt, RunMetrics, Stage, StatementMetrics

Json = Mapping[str, Any]

_BUILDERS = ("HashBuilderOperator", "SetBuilderOperator")
_PROBES = ("LookupJoinOperator", "HashSemiJoinOperator")
_EXCHANGES = ("ExchangeOperator", "MergeOperator")
_SCANS = ("TableScanOperator", "ScanFilterAndProjectOperator")
_HIVE_WRITE = re.compile(r'"locationHandle"\s*:')  # only the Hive connector's write handles have one
_ROWS_IN_A_WHOLE_FILE = 50_000  # a split with more may be part of one


def summarize_statement(query_id: str, log: Sequence[str]) -> dict[str, Any]:
    """`log` holds what /v1/query answered, if it did."""
    if not log:
        return {"query_id": query_id}
    query = json.loads(log[0])
    stages = {str(stage["plan"]["id"]): stage for stage in _iterate_stages(query) if stage.get("plan")}
    fragments = {name: list(_iterate_nodes(stage_info["plan"])) for name, stage_info in stages.items()}
    scans = [operator for stage in stages.values() for operator in _select_operators(stage, _SCANS)]
    read_bytes: dict[str, int] = {}
    for name, stage in stages.items():
        # Only a fragment's total counts, and its operators need not have the ids of its printed scans.
        own = [node.id for node in fragments[name] if node.is_scan]
        read_bytes |= {node: _sum_bytes(_select_operators(stage, _SCANS)) // len(own) for node in own}
    query_only, totals = query.get("updateType") in ("CREATE TABLE", "INSERT"), query["queryStats"]
    writes_files = query_only and bool(_HIVE_WRITE.search(log[0]))
    plan = add_traits(build_plan(fragments, query_only, read_bytes), fragments, writes_files)
    return {
        "query_id": query_id,
        "seconds": parse_seconds(totals["elapsedTime"]) - parse_seconds(totals["queuedTime"]),
        "task_seconds": parse_seconds(totals["totalScheduledTime"]),
        "records": max((scan["inputPositions"] for scan in scans), default=None),
        "plan": [asdict(stage) for stage in plan],
        "profiles": {
            name: {key: value for key, value in asdict(profile).items() if value is not None}
            for fragment, name in name_stages(fragments, query_only).items()
            for profile in [_build_profile(stages[fragment], fragments[fragment])]
        },
    }


def measure_run(receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
    if not (notes := receipt.get("statements")):
        raise MetricsMissingError("no query of it left statistics")
    if hidden := [note["query_id"] for note in notes.values() if "seconds" not in note]:
        raise MetricsMissingError(f"the coordinator did not show query {hidden[0]}; let the task's user read /v1/query")
    if unread := sorted(map(int, receipt["settings"].keys() - notes.keys())):
        raise MetricsMissingError(
            f"the statistics of statement {unread[0] + 1} could not be read; the task's log says why"
        )
    statements = {
        int(index): _measure_statement(note, receipt["slot_gb"], bool(receipt["settings"].get(index)))
        for index, note in notes.items()
    }
    return RunMetrics(sum(statement.cost_gb_s or 0 for statement in statements.values()), statements)


def _measure_statement(note: Json, slot_gb: float, tuned: bool) -> StatementMetrics:
    took, cost = note["seconds"], note["task_seconds"] * slot_gb
    if tuned:
        return StatementMetrics(took, cost, replanned=True, records=note["records"])
    profiles = {name: Profile(**fields) for name, fields in note["profiles"].items()}
    plan = tuple(map(Stage.from_json, note["plan"]))
    return StatementMetrics(took, cost, profiles, plan, records=note["records"])


def _iterate_stages(query: Json) -> Iterator[Json]:
    """Nested, or in later releases of Trino in one list."""
    waiting = list((query.get("stages") or {}).get("stages") or filter(None, [query.get("outputStage")]))
    for stage in waiting:
        yield stage
        waiting += [substage for substage in stage["subStages"] if isinstance(substage, dict)]


def _iterate_nodes(fragment: Json) -> Iterator[FragmentNode]:
    """Trino prints a run's plan without estimates, and keeps them apart. A scan's CPU cost is its size."""
    apart, tree = fragment.get("statsAndCosts") or {}, dict(_index_by_id(fragment["root"]))
    for node in iterate_nodes(json.loads(fragment["jsonRepresentation"])):
        scan = tree.get(node.id, {})
        while node.is_scan and "source" in scan:  # it is printed under the id of its filter or projection
            scan = scan["source"]
        rows, cost = (apart.get(part, {}).get(scan.get("id")) for part in ("stats", "costs"))
        if node.is_scan and rows and cost and not node.estimate:
            yield replace(node, estimate=Estimate.from_figures(rows["outputRowCount"], cost["cpuCost"]))
        else:
            yield node


def _index_by_id(node: Json) -> Iterator[tuple[str, Json]]:
    yield node["id"], node
    for field in node.values():
        for child in field if isinstance(field, list) else [field]:
            if isinstance(child, dict) and "@type" in child and "id" in child:
                yield from _index_by_id(child)


def _get_stage_stats(stage: Json) -> tuple[Json, list[Json]]:
    """Its statistics, and those of its tasks. Presto keeps both by attempt."""
    attempt = stage.get("latestAttemptExecutionInfo", stage)
    return attempt.get("stageStats") or attempt["stats"], [task["stats"] for task in attempt["tasks"]]


def _select_operators(stage: Json, kinds: Sequence[str]) -> list[Json]:
    return [summary for summary in _get_stage_stats(stage)[0]["operatorSummaries"] if summary["operatorType"] in kinds]


def _sum_bytes(operators: Sequence[Json], counter: str = "inputDataSize") -> int:
    return sum(parse_bytes(operator[counter]) for operator in operators)


def _build_profile(stage: Json, nodes: Sequence[FragmentNode]) -> Profile:
    stats, tasks = _get_stage_stats(stage)
    replicated = {node.id for node in nodes if node.replicated}
    builders, scans = _select_operators(stage, _BUILDERS), _select_operators(stage, _SCANS)
    broadcast = _sum_bytes([builder for builder in builders if builder["planNodeId"] in replicated]) // max(
        len(tasks), 1
    )
    splits = sum(scan["totalDrivers"] for scan in scans)
    scanned, records = (
        sum(scan["inputPositions"] for scan in scans),
        [task["processedInputPositions"] for task in tasks],
    )
    peaks = [parse_bytes(task.get("peakUserMemoryReservation", task.get("peakUserMemoryInBytes"))) for task in tasks]
    return Profile(
        tasks=stats["totalTasks"],
        task_seconds=parse_seconds(stats["totalScheduledTime"]),
        cpu_seconds=parse_seconds(stats["totalCpuTime"]),
        records_in=stats["processedInputPositions"],
        records_out=stats["outputPositions"],
        shuffle_read_bytes=_sum_bytes(_select_operators(stage, _EXCHANGES)),
        shuffle_write_bytes=parse_bytes(stats["outputDataSize"]),
        spill_bytes=_sum_bytes(stats["operatorSummaries"], "spilledDataSize"),
        peak_task_bytes=max(peaks, default=0) or None,  # it is sampled, and can miss a short task
        broadcast_bytes=broadcast,
        build_bytes=broadcast
        + _sum_bytes([builder for builder in builders if builder["planNodeId"] not in replicated]),
        probe_bytes=_sum_bytes(_select_operators(stage, _PROBES)),
        input_files=splits if scanned < splits * _ROWS_IN_A_WHOLE_FILE else None,
        largest_task_share=max(records) / sum(records) if sum(records) else None,
    )
