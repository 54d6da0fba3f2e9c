"""A finished execution's profiles and cost. The log alone gives an estimate; YARN's services make it exact."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from airflow_dejavu.engines.hive import daemon_work, knobs, mapreduce, tez, yarn
from airflow_dejavu.engines.hive.llap import Daemon
from airflow_dejavu.engines.hive.log import Note
from airflow_dejavu.errors import MetricsMissingError, MetricsUnavailableError
from airflow_dejavu.model import Knob, Profile, Receipt, RunMetrics, StatementMetrics


@dataclass
class _StatementReading:
    """Of one statement."""

    seconds: float | None
    profiles: dict[str, Profile] = field(default_factory=dict)
    # Estimated GB·s, by YARN application.
    costs: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    complete: bool = True  # false if the cost of some part could not be estimated
    daemon_cost: float | None = 0  # no application of the statement's is charged for it
    failed_tasks: int | None = None
    granted: dict[str, int] = field(default_factory=dict)


def measure_run(receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
    notes = receipt.get("statements", {})
    if not any(note["seconds"] is not None or note["dags"] or note["jobs"] for note in notes.values()):
        raise MetricsMissingError("Hive sent no operation log; set hive.server2.logging.operation.enabled to true")
    readings, daemon = {}, Daemon.from_settings(receipt["daemon"]) if "daemon" in receipt else None
    for index, note in notes.items():
        settings = {**receipt["memory"], **receipt.get("settings", {}).get(index, {})}
        readings[int(index)] = reading = _StatementReading(note["seconds"])
        _read_dags(reading, note, settings, daemon)
        _read_jobs(reading, note, settings, sources.get("job_history_url"))

    estimates: dict[str, float] = defaultdict(float)
    for reading in readings.values():
        for application, cost in reading.costs.items():
            estimates[application] += cost
    charged = {}
    if yarn_url := sources.get("yarn_url"):
        # A master that the server lends out is charged for other people's queries too, and one that
        # outlives a failed run for the run that resumes it.
        is_shared = receipt["shared_masters"] or receipt.get("shares_session")
        lent = {dag["application"] for note in notes.values() for dag in note["dags"] if is_shared}
        charged = {
            estimate: yarn.fetch_application_gb_s(yarn_url, estimate) for estimate in estimates if estimate not in lent
        }

    statements = {}
    for index, reading in readings.items():
        # One Tez application serves all statements of a connection; each bears its estimated share.
        costs = [cost * (charged.get(key) or estimates[key]) / estimates[key] for key, cost in reading.costs.items()]
        known = reading.complete or all(charged.get(cost) for cost in reading.costs)
        total = sum(costs) + reading.daemon_cost if known and reading.daemon_cost is not None else None
        statements[index] = StatementMetrics(
            reading.seconds, total, reading.profiles, resource_failures=reading.failed_tasks
        )
    every_cost = [statement.cost_gb_s for statement in statements.values()]
    granted = {name: size for reading in readings.values() for name, size in reading.granted.items()}
    return RunMetrics(None if None in every_cost else sum(filter(None, every_cost)), statements, granted)


def _read_dags(reading: _StatementReading, note: Note, settings: Mapping[str, str], daemon: Daemon | None) -> None:
    for dag in note["dags"]:
        reading.profiles.update(daemon_work.build_profiles(dag, daemon))
        if not dag["application"]:  # MR3 runs it in workers of which nothing is known
            reading.daemon_cost = None
            continue
        in_daemons = daemon_work.compute_daemon_seconds(dag)
        if daemon and in_daemons is not None and reading.daemon_cost is not None:
            reading.daemon_cost += in_daemons * daemon.slot_gb
        elif in_daemons is not None or (daemon and not daemon_work.has_container_work(dag)):
            reading.daemon_cost = None
        held = tez.estimate_container_seconds(dag, daemon is not None)
        reading.complete &= held is not None
        reading.costs[dag["application"]] += _get_allocated_gb(knobs.TEZ_CONTAINER, settings) * (held or 0)
        reading.costs[dag["application"]] += _get_allocated_gb(knobs.TEZ_MASTER, settings) * _get_master_seconds(note)
        if dag["counters"]:  # they do not say why a task failed
            reading.failed_tasks = (reading.failed_tasks or 0) + dag["counters"].get("NUM_FAILED_TASKS", 0)


def _read_jobs(reading: _StatementReading, note: Note, settings: Mapping[str, str], history_url: str | None) -> None:
    for job in note["jobs"]:
        counters = yarn.fetch_job_counters(history_url, job["id"]) if history_url else None
        if "stage" in job:
            largest = None
            if history_url and counters and job["reduces"] > 1:
                with suppress(MetricsUnavailableError):  # the cost does not depend on it
                    largest = yarn.fetch_largest_reducer_records(history_url, job["id"])
            reading.profiles[job["stage"]] = mapreduce.build_profile(job, counters, largest)
        maps, reduces = mapreduce.get_container_seconds(job, counters)
        reading.costs[job["id"].replace("job", "application")] += (
            _get_allocated_gb(knobs.MAP_CONTAINER, settings) * maps
            + _get_allocated_gb(knobs.REDUCE_CONTAINER, settings) * reduces
            + _get_allocated_gb(knobs.MR_MASTER, settings) * _get_master_seconds(note)
        )
        if counters:
            failed = counters.get("NUM_FAILED_MAPS", 0) + counters.get("NUM_FAILED_REDUCES", 0)
            reading.failed_tasks = (reading.failed_tasks or 0) + failed
            for knob, side in ((knobs.MAP_CONTAINER, "MAPS"), (knobs.REDUCE_CONTAINER, "REDUCES")):
                if size := mapreduce.get_granted_mb(counters, side):
                    reading.granted[knob.name] = size


def _get_master_seconds(note: Note) -> float:
    """Some master runs all through a statement."""
    return float(note["seconds"] or 1) / (len(note["dags"]) + len(note["jobs"]))


def _get_allocated_gb(knob: Knob, settings: Mapping[str, str]) -> float:
    return knobs.round_allocation_mb(int(settings[knob.name]), int(settings[knobs.ALLOCATION_STEP])) / 1024
