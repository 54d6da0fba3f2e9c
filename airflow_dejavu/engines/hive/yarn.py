"""The REST services of the resource manager and the job history server."""

import statistics
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import requests

from airflow_dejavu.errors import MetricsUnavailableError
from airflow_dejavu.settings import split_names

_TIMEOUT_SECONDS = 10
_WAIT_TIMEOUT_SECONDS = 10  # an application ends a moment after its connection
_SLOWEST_REDUCERS = 3  # each takes a request


def fetch_application_gb_s(yarn_url: str, application: str) -> float | None:
    """None if the resource manager has forgotten it."""
    reply = get_finished_application(yarn_url, application)
    return float(reply["memorySeconds"]) / 1024 if reply else None


def get_finished_application(yarn_url: str, application: str) -> dict[str, Any] | None:
    """None if the resource manager has forgotten it."""
    deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
    while reply := _fetch_json(yarn_url, f"cluster/apps/{application}", "app"):
        if reply["state"] in ("FINISHED", "FAILED", "KILLED") and reply.get("runningContainers", 0) <= 0:
            return reply
        if time.monotonic() > deadline:
            raise MetricsUnavailableError(f"{application} is still running")
        time.sleep(0.2)
    return None


def fetch_commonest_node(yarn_url: str) -> tuple[int, float]:
    """The cores and GB that most running nodes give to containers."""
    nodes = (_fetch_json(yarn_url, "cluster/nodes?states=RUNNING", "nodes") or {}).get("node", ())
    shapes = [
        (
            node["usedVirtualCores"] + node["availableVirtualCores"],
            (node["usedMemoryMB"] + node["availMemoryMB"]) / 1024,
        )
        for node in nodes
    ]
    if not (shapes := [shape for shape in shapes if all(shape)]):
        raise MetricsUnavailableError("no node is running")
    return statistics.mode(shapes)


def fetch_job_counters(job_history_url: str, job: str) -> dict[str, int] | None:
    """None if the server does not have the job."""
    reply = _fetch_json(job_history_url, f"history/mapreduce/jobs/{job}/counters", "jobCounters") or {}
    return _extract_values(reply.get("counterGroup", ()), "totalCounterValue") or None


def fetch_largest_reducer_records(job_history_url: str, job: str) -> int | None:
    """The most input records among the reducers that took longest."""
    tasks = f"history/mapreduce/jobs/{job}/tasks"
    reducers = (_fetch_json(job_history_url, f"{tasks}?type=r", "tasks") or {}).get("task", ())
    slowest = sorted(reducers, key=lambda task: -task["elapsedTime"])[:_SLOWEST_REDUCERS]
    replies = (
        _fetch_json(job_history_url, f"{tasks}/{task['id']}/counters", "jobTaskCounters") or {} for task in slowest
    )
    counters = (_extract_values(reply.get("taskCounterGroup", ()), "value") for reply in replies)
    return max((counter.get("REDUCE_INPUT_RECORDS", 0) for counter in counters), default=0) or None


def _extract_values(groups: Iterable[Mapping[str, Any]], field: str) -> dict[str, int]:
    return {counter["name"]: counter[field] for group in groups for counter in group.get("counter", ())}


def _fetch_json(addresses: str, path: str, key: str) -> dict[str, Any] | None:
    """From the first that answers: resource managers come in pairs, of which one may be down."""
    *earlier, last = split_names(addresses) or [addresses]
    for service in earlier:
        with suppress(MetricsUnavailableError):
            return _get_from(service, path, key)
    return _get_from(last, path, key)


def _get_from(service: str, path: str, key: str) -> dict[str, Any] | None:
    url = f"{service.rstrip('/')}/ws/v1/{path}"
    try:
        response = requests.get(url, headers={"Accept": "application/json"}, timeout=_TIMEOUT_SECONDS)
        if response.status_code == 404 and "NotFoundException" in response.text:
            return None
        response.raise_for_status()
        return dict(response.json()[key])
    except (requests.RequestException, KeyError, TypeError) as error:
        # Not the error's own text: it repeats the address, which may hold a password.
        status = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
        raise MetricsUnavailableError(
            f"could not read {path} ({status}); check yarn_url and job_history_url"
        ) from error
