"""Reads a Spark event log: one file or rolled, plain or zstd, finished or still being written."""

import io
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import fsspec
import zstandard

from airflow_dejavu.engines.spark import own_event_logs
from airflow_dejavu.engines.spark.application import (
    COLLECTING_AGGREGATE,
    FILE_BYTES_METRICS,
    FILE_COUNT_METRICS,
    Application,
    Executor,
    SqlExecution,
    StageRun,
)
from airflow_dejavu.engines.spark.failures import LACK_OF_MEMORY
from airflow_dejavu.engines.spark.traits import read_traits
from airflow_dejavu.engines.spark.tree import Node
from airflow_dejavu.errors import DejavuError, MetricsUnavailableError, describe_error
from airflow_dejavu.model import Profile

Event = dict[str, Any]

_EVENT_NAME = re.compile(rb'\{"Event": ?"[\w.]*?SparkListener(\w+)"')
_MARKER = f'"{own_event_logs.MARKER_KEY}":'.encode()
_HEADER_EVENTS = 1000  # executors can register before the application's properties are logged
_JVM_ONLY_CODECS = (".lz4", ".lzf", ".snappy")


def read_event_log(directory: str, app_id: str, job_groups: Collection[str] | None = None) -> Application:
    """Keeps only the executions in `job_groups`, if given: a shared server's log holds everyone's."""
    reader = _Reader(job_groups)
    try:
        for line in _read_log_lines(directory, app_id):
            name = _EVENT_NAME.match(line)
            if name and line.endswith(b"\n") and (handle := reader.handlers.get(name[1])):
                handle(json.loads(line))
    except Exception as error:  # each file system has errors of its own
        # `directory` may be a value of the task's.
        raise MetricsUnavailableError(f"cannot read the event log of {app_id}: {describe_error(error)}") from error
    return reader.finish()


def remove_event_log(directory: str, app_id: str) -> None:
    with suppress(OSError):
        files, entries = _list_entries(directory, app_id)
        for entry in entries:
            files.rm(entry, recursive=True)


def remove_expired_event_logs(location: str) -> None:
    """Our own under `location`, of runs that were never recorded or collected."""
    if not own_event_logs.is_remote(location):
        own_event_logs.remove_expired_local_logs(location)
        return
    files, root = fsspec.core.url_to_fs(location)
    expiry = time.time() - own_event_logs.MAX_AGE_SECONDS
    for entry in files.ls(root, detail=False):
        with suppress(OSError, DejavuError, zstandard.ZstdError):  # unreadable, and so not ours
            if all(files.modified(path).timestamp() < expiry for path in files.find(entry)):
                with closing(_read_lines(files, entry)) as lines:
                    is_ours = any(_MARKER in line for line in islice(lines, _HEADER_EVENTS))
                if is_ours:
                    files.rm(entry, recursive=True)


def _list_entries(directory: str, app_id: str) -> tuple[Any, list[str]]:
    files, root = fsspec.core.url_to_fs(directory)
    files.invalidate_cache()  # an object store's listings never expire
    named = re.compile(rf"/\.?(eventlog_v2_)?{re.escape(app_id)}([._][^/]*)?$")
    return files, [path for path in files.ls(root, detail=False) if named.search(path)]


def _read_log_lines(directory: str, app_id: str) -> Iterator[bytes]:
    files, entries = _list_entries(directory, app_id)
    paths = [path for path in entries if not path.endswith(".crc")]
    if not paths:
        raise DejavuError("it is not there; check spark.eventLog.dir and [dejavu] event_log_dir")
    return _read_lines(files, *paths)


def _read_lines(files: Any, *entries: str) -> Generator[bytes]:
    paths = list(entries)
    if files.isdir(paths[0]):
        parts = (re.search(r"/events_(\d+)_[^/]*$", path) for path in files.ls(paths[0], detail=False))
        paths = [part.string for part in sorted(filter(None, parts), key=lambda part: int(part[1]))]
    for path in paths:
        name = path.removesuffix(".inprogress").removesuffix(".compact")
        if name.endswith(_JVM_ONLY_CODECS):
            raise DejavuError("only plain and zstd logs can be read directly; set [dejavu] spark_history_url")
        with files.open(path, "rb") as stream:
            if name.endswith(".zstd"):
                # Unlike the standard readers, this one yields what an unfinished frame holds so far.
                yield from io.BufferedReader(
                    zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
                )
            else:
                yield from stream


class _Reader:
    def __init__(self, job_groups: Collection[str] | None) -> None:
        self.job_groups = job_groups
        self.application = Application()
        self.executions: dict[int, SqlExecution] = {}
        self.owners: dict[int, SqlExecution] = {}  # by stage id
        self.totals: dict[int, Counter[str]] = defaultdict(Counter)
        self.driver_metrics: dict[int, dict[int, int]] = defaultdict(dict)
        self.handlers: dict[bytes, Callable[[Event], None]] = {
            b"EnvironmentUpdate": lambda event: self.application.properties.update(event["Spark Properties"]),
            b"ApplicationStart": self.on_application_start,
            b"ApplicationEnd": self.on_application_end,
            b"ExecutorAdded": self.on_executor_added,
            b"ExecutorRemoved": self.on_executor_removed,
            b"SQLExecutionStart": self.on_execution_start,
            b"SQLAdaptiveExecutionUpdate": self.on_execution_replan,
            b"SQLExecutionEnd": self.on_execution_end,
            b"DriverAccumUpdates": self.on_driver_metrics,
            b"JobStart": self.on_job_start,
            b"TaskEnd": self.on_task_end,
            b"StageCompleted": self.on_stage_completed,
        }

    def on_application_start(self, event: Event) -> None:
        self.application.started = event["Timestamp"] / 1000

    def on_application_end(self, event: Event) -> None:
        self.application.ended = event["Timestamp"] / 1000

    def on_executor_added(self, event: Event) -> None:
        executor = Executor(event["Executor Info"]["Total Cores"], event["Timestamp"] / 1000)
        self.application.executors[event["Executor ID"]] = executor

    def on_executor_removed(self, event: Event) -> None:
        if executor := self.application.executors.get(event["Executor ID"]):
            executor.removed = event["Timestamp"] / 1000

    def on_execution_start(self, event: Event) -> None:
        plan = _build_tree(event["sparkPlanInfo"])
        if plan.reads_data:
            plan_text = event["physicalPlanDescription"]
            self.executions[event["executionId"]] = SqlExecution(
                event["description"],
                plan,
                event["time"] / 1000,
                read_traits(plan_text),
                collecting_calls=len(COLLECTING_AGGREGATE.findall(plan_text)),
            )

    def on_execution_replan(self, event: Event) -> None:
        if execution := self.executions.get(event["executionId"]):
            execution.later_plans.append(_build_tree(event["sparkPlanInfo"]))

    def on_execution_end(self, event: Event) -> None:
        if execution := self.executions.get(event["executionId"]):
            execution.ended = event["time"] / 1000
            execution.failed = bool(event.get("errorMessage"))
            if self.job_groups is not None and execution.job_group not in self.job_groups:
                del self.executions[event["executionId"]]

    def on_driver_metrics(self, event: Event) -> None:
        if event["executionId"] in self.executions:
            self.driver_metrics[event["executionId"]].update(event["accumUpdates"])

    def on_job_start(self, event: Event) -> None:
        properties = event.get("Properties") or {}
        if execution := self.executions.get(int(properties.get("spark.sql.execution.id", -1))):
            execution.job_group = properties.get("spark.jobGroup.id") or execution.job_group
            if self.job_groups is None or execution.job_group in self.job_groups:
                self.owners.update(dict.fromkeys(event["Stage IDs"], execution))

    def on_task_end(self, event: Event) -> None:
        if event["Stage ID"] not in self.owners:
            return
        totals = self.totals[event["Stage ID"]]
        reason = event["Task End Reason"]
        if reason["Reason"] != "Success":
            totals["memory_failures"] += _is_memory_failure(reason)
            return
        metrics = event["Task Metrics"]
        shuffled = metrics["Shuffle Read Metrics"]
        totals["peak"] = max(totals["peak"], metrics.get("Peak Execution Memory", 0))
        # 0 if no poll fell within the task.
        totals["heap"] = max(totals["heap"], (event.get("Task Executor Metrics") or {}).get("JVMHeapMemory", 0))
        records = metrics["Input Metrics"]["Records Read"] + shuffled["Total Records Read"]
        totals["most_records"] = max(totals["most_records"], records)
        totals.update(
            tasks=1,
            records=records,
            milliseconds=metrics["Executor Run Time"] + metrics["Executor Deserialize Time"],
            cpu_nanoseconds=metrics["Executor CPU Time"],
            gc_milliseconds=metrics["JVM GC Time"],
            read=metrics["Input Metrics"]["Bytes Read"],
            shuffle_read=shuffled["Local Bytes Read"] + shuffled["Remote Bytes Read"],
            shuffle_write=metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"],
            spill=metrics["Memory Bytes Spilled"],
            written=metrics["Output Metrics"]["Bytes Written"],
            result=metrics["Result Size"] if event["Task Type"] == "ResultTask" else 0,
        )

    def on_stage_completed(self, event: Event) -> None:
        info = event["Stage Info"]
        # Spark drops events under load. A stage without its tasks stays unknown.
        if totals := self.totals.pop(info["Stage ID"], None):
            profile = Profile(
                tasks=totals["tasks"],
                task_seconds=totals["milliseconds"] / 1e3,
                cpu_seconds=totals["cpu_nanoseconds"] / 1e9,
                gc_seconds=totals["gc_milliseconds"] / 1e3,
                records_in=totals["records"],
                shuffle_read_bytes=totals["shuffle_read"],
                shuffle_write_bytes=totals["shuffle_write"],
                spill_bytes=totals["spill"],
                peak_task_bytes=totals["peak"],
                peak_heap_bytes=totals["heap"] or None,
                result_bytes=totals["result"],
                written_bytes=totals["written"],
                largest_task_share=totals["most_records"] / max(totals["records"], 1),
            )
            accumulators = {accumulable["ID"] for accumulable in info["Accumulables"]}
            run = StageRun(profile, totals["read"], accumulators, totals["memory_failures"])
            self.owners[info["Stage ID"]].stages.append(run)

    def finish(self) -> Application:
        for number, execution in self.executions.items():
            _read_sizes(execution, self.driver_metrics[number])
            execution.broadcast_tables = [execution.plan, *execution.later_plans][-1].find_broadcast_tables()
        self.application.executions = list(self.executions.values())
        return self.application


def _is_memory_failure(reason: Event) -> bool:
    """Whether a task ran out of memory itself, and was not lost with its node, preempted or killed."""
    # A FetchFailed or a TaskKilled may quote another process's OutOfMemoryError, such as a shuffle service's.
    is_own = reason["Reason"] in ("ExceptionFailure", "ExecutorLostFailure")
    return is_own and reason.get("Exit Caused By App", True) and bool(LACK_OF_MEMORY.search(json.dumps(reason)))


def _build_tree(info: Event) -> Node:
    node = Node.from_label(info["nodeName"])
    node.children = [_build_tree(child) for child in info["children"]]
    node.accumulators = {metric["accumulatorId"]: metric["name"] for metric in info["metrics"]}
    return node


def _read_sizes(execution: SqlExecution, values: dict[int, int]) -> None:
    for node in (node for plan in [execution.plan, *execution.later_plans] for node in plan.walk()):
        measured = {number: name for number, name in node.accumulators.items() if number in values}
        if node.operator == "BroadcastExchange":
            execution.broadcast_bytes.update({n: values[n] for n, name in measured.items() if name == "data size"})
        elif node.operator == "Scan":
            if counts := [values[number] for number, name in measured.items() if name in FILE_COUNT_METRICS]:
                execution.table_files[node.table] = max(*counts, execution.table_files.get(node.table, 0))
            sizes = [values[number] for number, name in measured.items() if name in FILE_BYTES_METRICS]
            # Scans through a Hive SerDe do not report their files' size.
            sizes = sizes or [run.read_bytes for run in execution.stages if run.accumulators & node.accumulators.keys()]
            if sizes:
                execution.table_bytes[node.table] = max(*sizes, execution.table_bytes.get(node.table, 0))
