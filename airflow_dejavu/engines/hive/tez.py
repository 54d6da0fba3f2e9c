"""Profiles of Tez vertices, from the summary that Hive logs."""

from collections.abc import Mapping

from airflow_dejavu.engines.hive.log import Note
from airflow_dejavu.model import Profile

_HASH_ENTRY_BYTES = 48  # slots, kept half empty, and references
_HELD_PER_BUSY = 1.1
_START_SECONDS = 3


def build_profiles(dag: Note) -> dict[str, Profile]:
    """Hive logs times and records per vertex, but bytes only per DAG. Those are shared out by records.

    Tez can count bytes per edge, but that many counters fail a query on a cluster with the default limit.
    """
    vertices, counters = dag["vertices"], dag["counters"]
    received = {name: _count_received_records(name, vertex, counters) for name, vertex in vertices.items()}
    shuffled = {name: count if name.startswith("Reducer") else 0 for name, count in received.items()}
    sent = {name: vertex["records_out"] for name, vertex in vertices.items()}
    cpu = {name: vertex["cpu_ms"] for name, vertex in vertices.items()}

    def apportion_counter(counter: str, weights: Mapping[str, int], name: str) -> int | None:
        total = counters.get(counter, 0 if counters else None)  # a DAG without edges has no counters for them
        return None if total is None else total * weights[name] // max(sum(weights.values()), 1)

    return {
        name: Profile(
            tasks=vertex.get("tasks", get_vertex_counter(name, "GROUPED_INPUT_SPLITS", counters)),
            task_seconds=(apportion_counter("WALL_CLOCK_MILLISECONDS", cpu, name) or vertex["cpu_ms"]) / 1000,
            cpu_seconds=vertex["cpu_ms"] / 1000,
            gc_seconds=vertex["gc_ms"] / 1000,
            records_in=vertex["records_in"],
            records_out=vertex["records_out"],
            shuffle_read_bytes=apportion_counter("OUTPUT_BYTES", shuffled, name),
            shuffle_write_bytes=apportion_counter("OUTPUT_BYTES", sent, name),
            spill_bytes=apportion_counter("ADDITIONAL_SPILLS_BYTES_WRITTEN", sent, name),
            broadcast_bytes=_hash_table_bytes(received[name], counters),
            input_files=get_vertex_counter(name, "INPUT_FILES", counters),
        )
        for name, vertex in vertices.items()
    }


def estimate_container_seconds(dag: Note, has_daemons: bool = False) -> float | None:
    """A container is held while it starts, and between one task and the next."""
    if not dag["vertices"]:
        return None
    busy: float = sum(profile.task_seconds or 0 for profile in build_profiles(dag).values())
    # Tez takes each task in a daemon for a container that was used.
    counter = "TOTAL_CONTAINER_ALLOCATION_COUNT" if has_daemons else "TOTAL_CONTAINERS_USED"
    containers: int = dag["counters"].get(counter, 0)
    return busy * _HELD_PER_BUSY + containers * _START_SECONDS


def get_vertex_counter(vertex: str, counter: str, counters: Mapping[str, int]) -> int | None:
    return counters.get(f"{counter}_{vertex.replace(' ', '_')}")


def _count_received_records(name: str, vertex: Note, counters: Mapping[str, int]) -> int:
    """Records from other vertices, as opposed to tables."""
    return int(max(0, vertex["records_in"] - (get_vertex_counter(name, "RECORDS_IN", counters) or 0)))


def _hash_table_bytes(received: int, counters: Mapping[str, int]) -> int | None:
    """The most that a vertex can have loaded for map joins, whose input is all that travels unsorted."""
    if not counters.get("OUTPUT_RECORDS"):
        return 0 if counters else None
    rows = min(received, max(0, counters["OUTPUT_RECORDS"] - counters.get("REDUCE_INPUT_RECORDS", 0)))
    sent = counters.get("OUTPUT_BYTES", 0)
    # A small table's rows may well be wider than the DAG's average.
    return rows * _HASH_ENTRY_BYTES + min(sent, 4 * rows * sent // counters["OUTPUT_RECORDS"])
