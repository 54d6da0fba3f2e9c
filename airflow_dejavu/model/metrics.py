"""What was measured of an execution. None always means unknown, never zero."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_dejavu.model.plan import Plan

MB = 1 << 20
GB = 1 << 30

_EQUALLY_WARM = 0.1

# JSON from which an engine locates an execution's metrics later. It contains no SQL.
Receipt = dict[str, Any]


@dataclass(frozen=True)
class Profile:
    """One stage's counters. Each scales with the input_bytes of the stage it was measured on."""

    tasks: int | None = None
    task_seconds: float | None = None
    cpu_seconds: float | None = None
    gc_seconds: float | None = None
    records_in: int | None = None
    records_out: int | None = None
    shuffle_read_bytes: int | None = None
    shuffle_write_bytes: int | None = None
    spill_bytes: int | None = None
    peak_task_bytes: int | None = None  # the largest working memory of any one task
    broadcast_bytes: int | None = None  # in memory, of the tables sent whole to every worker
    build_bytes: int | None = None  # that its joins put in hash tables, each copy of a broadcast counted once
    probe_bytes: int | None = None  # that its joins looked up in them
    result_bytes: int | None = None  # returned to the coordinator
    written_bytes: int | None = None  # to its target's files
    input_files: int | None = None
    largest_task_share: float | None = None  # of the stage's input records; near 1 among many tasks is skew
    # The resources granted, where they can differ from the cluster's defaults. They do not scale with input.
    heap_mb: int | None = None  # of the process that ran its tasks
    slots: int | None = None  # tasks that could run at once
    reduce_tasks: int | None = None  # where a stage maps too, largest_task_share is among these alone
    # Of a scan in a server that caches data. Bytes are as they are stored.
    cache_hit_bytes: int | None = None
    cache_miss_bytes: int | None = None
    storage_bytes: int | None = None  # read from storage, through the cache or past it
    io_seconds: float | None = None  # fetching, decompressing and decoding
    storage_seconds: float | None = None  # the part of that spent waiting for storage
    cache_taken_bytes: int | None = None  # the cache space that its cache misses occupied
    cache_size_bytes: int | None = None  # over all servers; does not scale
    # Of memory that the engine's own counters miss.
    peak_heap_bytes: int | None = None  # the largest sample of a JVM's used heap while its tasks ran, garbage included
    collecting_calls: int | None = None  # in its statement's plan, of aggregates that keep every value; does not scale


@dataclass(frozen=True)
class StatementMetrics:
    seconds: float | None
    cost_gb_s: float | None
    profiles: Mapping[str, Profile] = field(default_factory=dict)  # by stage name
    plan: Plan | None = None  # where the engine logs the plan it started from
    resource_failures: int | None = None  # tasks that ran out of memory, even if their retry succeeded
    replanned: bool = False  # by our settings, so that its profiles are not those of the untuned plan
    records: int | None = None  # of its largest scan, where its stages' input depends on the plan


@dataclass(frozen=True)
class RunMetrics:
    cost_gb_s: float | None  # of the whole execution, start-up included
    statements: Mapping[int, StatementMetrics]  # by statement index; one that left no trace is absent
    granted: Mapping[str, int] = field(default_factory=dict)  # knob values in the engine's own record

    @property
    def cached_share(self) -> float | None:
        return compute_cached_share(
            profile for statement in self.statements.values() for profile in statement.profiles.values()
        )


def compute_cached_share(profiles: Iterable[Profile]) -> float | None:
    """Of the bytes scanned: 0 is a cold run and 1 a warm one. None where there is no cache."""
    scans = [profile for profile in profiles if profile.cache_hit_bytes is not None]
    hit = sum(scan.cache_hit_bytes or 0 for scan in scans)
    read = hit + sum(scan.cache_miss_bytes or scan.storage_bytes or 0 for scan in scans)
    return hit / read if read else None


def is_warmer(share: float | None, other: float | None) -> bool:
    """Whether a run found so much more in a cache than another that this may be why it was cheaper."""
    return (share or 0) > (other or 0) + _EQUALLY_WARM
