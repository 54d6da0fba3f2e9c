"""Reads an application from the REST API of its driver or of a history server."""

import re
from collections.abc import Collection, Iterator
from itertools import count
from typing import Any
from urllib.parse import quote

import pendulum
import requests

from airflow_dejavu.engines.spark.application import (
    COLLECTING_AGGREGATE,
    FILE_BYTES_METRICS,
    FILE_COUNT_METRICS,
    Application,
    Executor,
    SqlExecution,
    StageRun,
)
from airflow_dejavu.engines.spark.explain import parse_tree
from airflow_dejavu.engines.spark.failures import LACK_OF_MEMORY
from airflow_dejavu.engines.spark.traits import read_traits
from airflow_dejavu.engines.spark.tree import Node
from airflow_dejavu.engines.spark.units import parse_printed_bytes
from airflow_dejavu.errors import MetricsUnavailableError, PlanUnavailableError
from airflow_dejavu.model import Profile

_PAGE = 500
_TIMEOUT_SECONDS = 30
# The API has only the text of a task's end reason. These are the ones that the application did not cause.
_EXTERNAL_FAILURE = re.compile(
    r"ExecutorLostFailure \(executor \S+ exited unrelated to the running tasks\)|FetchFailed\(|TaskKilled|Resubmitted"
)


def read_rest_api(url: str, app_id: str, job_groups: Collection[str] | None = None) -> Application:
    try:
        with requests.Session() as http:
            return _Api(http, f"{url.rstrip('/')}/api/v1/applications/{quote(app_id, safe='')}").fetch_application(
                job_groups
            )
    except (requests.RequestException, KeyError, IndexError, PlanUnavailableError) as error:
        # Not the error's text: it would repeat any password in the address.
        raise MetricsUnavailableError(f"Spark's REST API did not give {app_id} ({type(error).__name__})") from error


class _Api:
    def __init__(self, http: requests.Session, base: str) -> None:
        self.http = http
        self.base = base

    def get(self, path: str, **parameters: str | int) -> Any:
        response = self.http.get(self.base + path, params=parameters, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        return response.json()

    def fetch_application(self, job_groups: Collection[str] | None) -> Application:
        attempt = self.get("")["attempts"][0]
        jobs = {
            job["jobId"]: job for job in self.get("/jobs") if job_groups is None or job.get("jobGroup") in job_groups
        }
        executions = []
        for summary in self.fetch_summaries():
            ids = [*summary["successJobIds"], *summary["failedJobIds"], *summary["runningJobIds"]]
            if own_jobs := [jobs[number] for number in ids if number in jobs]:
                executions.append(self.fetch_execution(summary["id"], own_jobs))
        return Application(
            properties=dict(self.get("/environment")["sparkProperties"]),
            started=attempt["startTimeEpoch"] / 1000,
            ended=attempt["endTimeEpoch"] / 1000 if attempt["completed"] else None,
            executors={
                executor["id"]: Executor(
                    executor["totalCores"],
                    _parse_time(executor["addTime"]),
                    _parse_time(executor["removeTime"]) if "removeTime" in executor else None,
                )
                for executor in self.get("/allexecutors")
                if executor["totalCores"]
            },
            executions=sorted(
                (execution for execution in executions if execution.plan.reads_data),
                key=lambda execution: execution.started,
            ),
        )

    def fetch_summaries(self) -> Iterator[dict[str, Any]]:
        for offset in count(0, _PAGE):
            page = self.get("/sql", details="false", planDescription="false", offset=offset, length=_PAGE)
            yield from page
            if len(page) < _PAGE:
                return

    def fetch_execution(self, number: int, jobs: list[dict[str, Any]]) -> SqlExecution:
        details = self.get(f"/sql/{number}", details="true", planDescription="true")
        started = _parse_time(details["submissionTime"])
        execution = SqlExecution(
            details["description"],
            parse_tree(details["planDescription"]),
            started,
            read_traits(details["planDescription"]),
            collecting_calls=len(COLLECTING_AGGREGATE.findall(details["planDescription"])),
            ended=None if details["status"] == "RUNNING" else started + details["duration"] / 1000,
            failed=details["status"] == "FAILED",
            job_group=jobs[0].get("jobGroup"),
            stages=[
                run
                for stage in sorted({n for job in jobs for n in job["stageIds"]})
                for run in self.fetch_stage_runs(stage)
            ],
        )
        for final in (node for node in execution.plan.walk() if node.operator == "FinalPlan"):
            execution.broadcast_tables |= final.find_broadcast_tables()
        for printed in details["nodes"]:
            node = Node.from_label(printed["nodeName"])
            for metric in printed["metrics"]:
                size = parse_printed_bytes(metric["value"])
                if size is not None and node.operator == "Scan" and metric["name"] in FILE_BYTES_METRICS:
                    execution.table_bytes[node.table] = max(size, execution.table_bytes.get(node.table, 0))
                elif size is not None and (node.operator, metric["name"]) == ("BroadcastExchange", "data size"):
                    execution.broadcast_bytes[printed["nodeId"]] = size
                elif node.operator == "Scan" and metric["name"] in FILE_COUNT_METRICS:
                    files = int(re.sub(r"\D", "", metric["value"]) or 0)  # printed with separators
                    execution.table_files[node.table] = max(files, execution.table_files.get(node.table, 0))
        return execution

    def fetch_stage_runs(self, number: int) -> Iterator[StageRun]:
        for attempt in self.get(f"/stages/{number}", details="false", withSummaries="true", quantiles="1.0"):
            if not attempt["numCompleteTasks"]:
                continue
            most = attempt.get("taskMetricsDistributions")  # of any one task
            records = attempt["inputRecords"] + attempt["shuffleReadRecords"]
            profile = Profile(
                tasks=attempt["numCompleteTasks"],
                task_seconds=(attempt["executorRunTime"] + attempt["executorDeserializeTime"]) / 1e3,
                cpu_seconds=attempt["executorCpuTime"] / 1e9,
                gc_seconds=attempt["jvmGcTime"] / 1e3,
                records_in=records,
                shuffle_read_bytes=attempt["shuffleReadBytes"],
                shuffle_write_bytes=attempt["shuffleWriteBytes"],
                spill_bytes=attempt["memoryBytesSpilled"],
                peak_task_bytes=int(most["peakExecutionMemory"][0]) if most else None,
                # The driver's heartbeats count towards it too, which can only overstate it.
                peak_heap_bytes=(attempt.get("peakExecutorMetrics") or {}).get("JVMHeapMemory") or None,
                result_bytes=0 if attempt["shuffleWriteBytes"] else attempt["resultSize"],
                written_bytes=attempt["outputBytes"],
                largest_task_share=_get_max_records(most) / max(records, 1) if most else None,
            )
            yield StageRun(profile, attempt["inputBytes"], memory_failures=self.count_memory_failures(attempt))

    def count_memory_failures(self, attempt: dict[str, Any]) -> int:
        if not attempt["numFailedTasks"]:
            return 0
        tasks = self.get(f"/stages/{attempt['stageId']}/{attempt['attemptId']}/taskList", status="failed", length=_PAGE)
        messages = (task.get("errorMessage", "") for task in tasks)
        return sum(bool(LACK_OF_MEMORY.search(message)) for message in messages if not _EXTERNAL_FAILURE.match(message))


def _get_max_records(most: dict[str, Any]) -> float:
    return float(max(most["inputMetrics"]["recordsRead"][0], most["shuffleReadMetrics"]["readRecords"][0]))


def _parse_time(text: str) -> float:
    return pendulum.from_format(text.removesuffix("GMT"), "YYYY-MM-DDTHH:mm:ss.SSS").timestamp()
