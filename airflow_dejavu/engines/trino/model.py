"""Computes from a fragment's untuned profile how its joins should run, and on how many threads."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from airflow_dejavu.engines.trino import knobs
from airflow_dejavu.engines.trino.node import compute_slot_gb, get_heap_bytes
from airflow_dejavu.engines.trino.plan import BLIND, DISTRIBUTABLE_JOINS, JOIN
from airflow_dejavu.model import MB, Choice, Cluster, Profile, Setup, Stage, StageResourceEstimate

_USUAL_BROADCAST_MB = 100  # Presto does not show its limit
_HEAP_SHARE = 0.1  # a third of what a query may take of a node by default
_LOPSIDED = 4  # times what probes it
_GROWTH = 2
_ROWS_PER_THREAD = 100_000
_EXCHANGED_BYTES_PER_SECOND = 200 * MB
_THREAD_START_SECONDS = 0.005


class _JoinSizes(NamedTuple):
    build: int
    probe: int
    workers: int

    @property
    def broadcast_moves_less(self) -> bool:
        return self.build * self.workers < self.build + self.probe

    def __str__(self) -> str:
        workers = f"{self.workers} workers" if self.workers > 1 else "one worker"
        return f"its joins hold {self.build / MB:.1f} MB and look up {self.probe / MB:.1f} MB on {workers}"


def compute_stage_setup(stage: Stage, profile: Profile, cluster: Cluster) -> Setup:
    setup = {}
    if "reduce" in stage.roles and profile.records_in is not None and profile.tasks and "cores" in cluster.shape:
        setup[knobs.CONCURRENCY.name] = _choose_thread_count(
            profile.records_in // profile.tasks, int(cluster.shape["cores"])
        )
    if joins := _measure_joins(stage, profile):
        setup |= (_choose_without_estimates if BLIND in stage.roles else _choose_with_estimates)(stage, joins, cluster)
    return {name: choice for name, choice in setup.items() if name in cluster.defaults}


def _choose_thread_count(rows: int, cores: int) -> Choice:
    useful = min(cores, math.ceil(rows / _ROWS_PER_THREAD))
    threads = max(knobs.CONCURRENCY.floor, 1 << max(useful - 1, 0).bit_length())
    return Choice(threads, f"each task gets {rows:,} rows, and a node has {cores} cores")


def _measure_joins(stage: Stage, profile: Profile) -> _JoinSizes | None:
    if JOIN not in stage.roles or profile.build_bytes is None or profile.probe_bytes is None or not profile.tasks:
        return None
    return _JoinSizes(profile.build_bytes, profile.probe_bytes, profile.tasks)


def _choose_without_estimates(stage: Stage, joins: _JoinSizes, cluster: Cluster) -> Setup:
    """The sides of each join stay as they are, so the run has measured exactly what would be broadcast."""
    setup = {}
    limit = cluster.defaults.get(knobs.BROADCAST_SIZE.name, _USUAL_BROADCAST_MB) * MB
    added = joins.build - joins.build / joins.workers  # on each worker
    if added <= limit and joins.build <= _HEAP_SHARE * get_heap_bytes(cluster.shape) and joins.broadcast_moves_less:
        setup[knobs.DISTRIBUTION.name] = Choice(knobs.BROADCAST, f"no table has statistics, and {joins}")
    elif cluster.defaults.get(knobs.DISTRIBUTION.name) == knobs.BROADCAST:
        setup[knobs.DISTRIBUTION.name] = Choice(knobs.PARTITIONED, str(joins))
    if cluster.defaults.get(knobs.REORDERING.name) == knobs.UNTOUCHED:
        setup[knobs.REORDERING.name] = Choice(knobs.AS_WRITTEN, "cross joins can be avoided without statistics")
        setup.pop(knobs.DISTRIBUTION.name, None)  # what was measured is another order
    return setup


def _choose_with_estimates(stage: Stage, joins: _JoinSizes, cluster: Cluster) -> Setup:
    """A forced broadcast would undo the optimiser's choice of sides, so none is ever given here."""
    defaults = cluster.defaults
    if (defaults.get(knobs.DISTRIBUTION.name), defaults.get(knobs.REORDERING.name)) != (knobs.AUTOMATIC, knobs.BY_COST):
        reason = "its tables have statistics, so the optimiser can choose"
        return {
            knobs.DISTRIBUTION.name: Choice(knobs.AUTOMATIC, reason),
            knobs.REORDERING.name: Choice(knobs.BY_COST, reason),
        }
    if joins.build > _LOPSIDED * joins.probe + MB:
        reason = f"its statistics mislead the optimiser: {joins}"
        return {
            knobs.DISTRIBUTION.name: Choice(knobs.PARTITIONED, reason),  # or the sides would be flipped all the same
            knobs.REORDERING.name: Choice(knobs.AS_WRITTEN, reason),
        }
    room_mb = 1 << math.ceil(_GROWTH * joins.build / MB).bit_length()
    if (
        not DISTRIBUTABLE_JOINS.isdisjoint(stage.operators)
        and joins.broadcast_moves_less
        and defaults.get(knobs.BROADCAST_SIZE.name, math.inf)
        < room_mb
        <= _HEAP_SHARE * get_heap_bytes(cluster.shape) / MB
    ):
        return {knobs.BROADCAST_SIZE.name: Choice(room_mb, str(joins))}
    return {}


def estimate_stage_resources(
    stage: Stage, profile: Profile, settings: Mapping[str, str], cluster: Cluster
) -> StageResourceEstimate:
    seconds = measured = profile.task_seconds or profile.cpu_seconds or 0
    if joins := _measure_joins(stage, profile):
        distribution, partitioned = settings.get(knobs.DISTRIBUTION.name), DISTRIBUTABLE_JOINS & stage.operators.keys()
        moved = joins.build + joins.probe if partitioned else joins.build * joins.workers
        if distribution in ("BROADCAST", "AUTOMATIC") or knobs.BROADCAST_SIZE.name in settings:
            seconds += (joins.build * joins.workers - moved) / _EXCHANGED_BYTES_PER_SECOND
        if knobs.REORDERING.name in settings:  # at best the smaller side is held
            seconds -= max(0, joins.build - joins.probe) / _EXCHANGED_BYTES_PER_SECOND
    if "reduce" in stage.roles and (threads := settings.get(knobs.CONCURRENCY.name)):
        spared = cluster.defaults[knobs.CONCURRENCY.name] - int(threads)
        seconds -= spared * (profile.tasks or 1) * _THREAD_START_SECONDS
    return StageResourceEstimate(max(seconds, measured / 4), compute_slot_gb(cluster.shape))
