"""Boils an operation log down to ids and numbers. The log quotes the SQL, which must not be kept."""

import re
from collections.abc import Sequence
from typing import Any

Note = dict[str, Any]

_PREFIX = re.compile(r"^(?:INFO|WARN|ERROR) *: ?")
_DAG = re.compile(r"Status: Running \(Executing on (?:YARN cluster with App id (application_\d+_\d+)|MR3)")
_PHASE = re.compile(r"(?:Prepare Plan|Get Query Coordinator \(AM\)|Submit Plan|Start DAG|Run DAG) +(\d[\d,.]*s) *")
_VERTEX = re.compile(r" *((?:Map|Reducer) \d+|File Merge)((?: +-?\d[\d,.]*(?:[KMGTP]?B|s)?)+) *")
# Summaries are read by their headings, as the columns differ between releases, and on MR3.
_COLUMNS = {
    "TOTAL_TASKS": "tasks",
    "DURATION(ms)": "duration_ms",
    "CPU_TIME(ms)": "cpu_ms",
    "GC_TIME(ms)": "gc_ms",
    "INPUT_RECORDS": "records_in",
    "OUTPUT_RECORDS": "records_out",
    "ROWGROUPS": "row_groups",
    "DATA_HIT": "hit_bytes",
    "DATA_MISS": "miss_bytes",
    "ALLOCATION": "taken_bytes",
    "TOTAL_IO": "io_seconds",
    "BYTES_READ": "bytes",
}
_COUNTER = re.compile(
    r" +(NUM_FAILED_TASKS|TOTAL_CONTAINERS_USED|WALL_CLOCK_MILLISECONDS|OUTPUT_RECORDS|OUTPUT_BYTES"
    r"|REDUCE_INPUT_RECORDS|ADDITIONAL_SPILLS_BYTES_WRITTEN|(?:RECORDS_IN|GROUPED_INPUT_SPLITS|INPUT_FILES)_Map_\d+"
    r"|TOTAL_CONTAINER_ALLOCATION_COUNT|NODE_USED_COUNT|[A-Z\d]+_BYTES_READ|CACHE_(?:HIT|MISS)_BYTES|ALLOCATED_BYTES"
    r"|(?:GUARANTEED_RUNNING|SPECULATIVE_RUNNING|EXECUTOR_CPU|IO_CPU|HDFS_TIME|TOTAL_IO_TIME)_NS): (\d+)"
)


def parse_operation_log(log: Sequence[str]) -> Note:
    """`dags` has an entry for each DAG of Tez or MR3, and `jobs` for each MapReduce job."""
    note: Note = {"seconds": None, "dags": [], "jobs": []}
    dag: Note = {"vertices": {}, "counters": {}}
    job: Note = {}
    began, phases = None, []
    scheme, headings, table = "", [], dag["vertices"]
    for line in (_PREFIX.sub("", line) for entry in log for line in entry.splitlines()):
        if match := re.match(r"Completed executing command\(queryId=\S+\); Time taken: ([\d.]+) seconds", line):
            note["seconds"] = float(match[1])
        elif match := re.match(r"Query ID = \S*_\d{8}(\d\d)(\d\d)(\d\d)_", line):
            began = int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3])
        elif match := _PHASE.fullmatch(line):
            phases.append(_parse_number(match[1]))
        elif match := _DAG.match(line):
            dag = {"application": match[1], "vertices": {}, "counters": {}}
            note["dags"].append(dag)
        elif match := re.fullmatch(r"Scheme: (\w+) *", line):
            scheme = match[1]
        elif re.match(r" *VERTICES .*(CPU_TIME\(ms\)|DATA_HIT|BYTES_READ)", line):
            headings = line.split()[1:]
            table = _get_table_target(dag, headings, scheme)
        elif (match := _VERTEX.fullmatch(line)) and len(cells := match[2].split()) == len(headings):
            row = zip(headings, cells, strict=True)
            table[match[1]] = {_COLUMNS[heading]: _parse_number(cell) for heading, cell in row if heading in _COLUMNS}
        elif match := _COUNTER.fullmatch(line):
            dag["counters"].setdefault(match[1], int(match[2]))  # totals come before those of single edges
        elif match := re.match(r"Starting Job = (job_\d+_\d+)", line):
            job = {"id": match[1]}
            note["jobs"].append(job)
        elif match := re.match(r"Hadoop job information for (Stage-\d+): number of mappers: (\d+); .*: (\d+)", line):
            job.update(stage=match[1], maps=int(match[2]), reduces=int(match[3]))
        elif match := re.match(r"\S+ (\d\d):(\d\d):(\d\d),(\d+) Stage-\d+ map = (\d+)%(?:.*CPU ([\d.]+) sec)?", line):
            _record_progress(job, *(float(number or 0) for number in match.groups()))
    # A log can lack its last line. On MapReduce, the query's id and its progress both tell the time of day.
    if note["seconds"] is None and phases:
        note["seconds"] = round(sum(phases), 3)
    elif note["seconds"] is None and began is not None and "started" in job:
        note["seconds"] = round((job["started"] + job["seconds"] - began) % 86400, 3)
    return note


def _get_table_target(dag: Note, headings: Sequence[str], scheme: str) -> Note:
    """Where the rows under these headings go."""
    if "BYTES_READ" in headings:
        dag, name = dag.setdefault("schemes", {}), scheme
    else:
        name = "io" if "DATA_HIT" in headings else "vertices"
    table: Note = dag.setdefault(name, {})
    return table


def _parse_number(cell: str) -> float:
    """Such as 15,307, 601.54KB or 0.43s. Units are decimal, and the mark before two decimals is the server's own."""
    digits, unit = re.split(r"(?<=\d)(?=[A-Zs]|$)", cell, maxsplit=1)
    value = float(re.sub(r",(?=\d\d$)", ".", digits).replace(",", ""))
    return value if unit == "s" else round(value * 1000 ** "BKMGTP".index(unit[:1] or "B"))


def _record_progress(
    job: Note, hour: float, minute: float, second: float, millisecond: float, mapped: float, cpu_seconds: float
) -> None:
    now = hour * 3600 + minute * 60 + second + millisecond / 1000
    job["seconds"] = round((now - job.setdefault("started", now)) % 86400, 3)
    if mapped == 100:
        job.setdefault("map_seconds", job["seconds"])
    if cpu_seconds:
        job["cpu_seconds"] = cpu_seconds
