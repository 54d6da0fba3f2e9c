"""What a DAG's vertices did in LLAP daemons, from the summary that Hive logs."""

from collections.abc import Mapping
from dataclasses import replace

from airflow_dejavu.engines.hive import tez
from airflow_dejavu.engines.hive.llap import Daemon
from airflow_dejavu.engines.hive.log import Note
from airflow_dejavu.model import MB, Profile

_RUNNING = ("GUARANTEED_RUNNING_NS", "SPECULATIVE_RUNNING_NS")
_COMPUTING = ("EXECUTOR_CPU_NS", "IO_CPU_NS")
_NANOSECONDS = 1e9


def compute_daemon_seconds(dag: Note) -> float | None:
    """That its tasks ran in daemons. None if the log shows no daemon."""
    return _sum_counted_seconds(dag, *_RUNNING)


def has_container_work(dag: Note) -> bool:
    return bool(dag["vertices"]) and not _weigh_daemon_vertices(dag)


def build_profiles(dag: Note, daemon: Daemon | None) -> dict[str, Profile]:
    """Those of `tez.build_profiles`, completed. Daemons count time only per DAG, so it is shared out by records."""
    pairs, running, computing = (
        tez.build_profiles(dag),
        compute_daemon_seconds(dag),
        _sum_counted_seconds(dag, *_COMPUTING),
    )
    inside = _weigh_daemon_vertices(dag)
    if running is not None:
        for name, share in _normalize_weights(inside).items():
            pairs[name] = replace(
                pairs[name], task_seconds=running * share, cpu_seconds=computing and computing * share, gc_seconds=None
            )
    scans = dag.get("io") or (_apportion_reads(dag, inside) if running is not None else {})
    # Each daemon has its own cache, and only those that the DAG reached can have held its data.
    size = daemon.cache_mb * MB * dag["counters"].get("NODE_USED_COUNT", 0) if daemon else 0
    missed = _normalize_weights({name: scan["miss_bytes"] for name, scan in scans.items()})
    # Hive counts the room that ORC takes, but not that of text, which has no row groups.
    allocated = _normalize_weights(
        {name: scan["miss_bytes"] for name, scan in scans.items() if scan.get("row_groups", 1)}
    )
    waited, taken = _sum_counted_seconds(dag, "HDFS_TIME_NS"), dag["counters"].get("ALLOCATED_BYTES", 0)
    for name in scans.keys() & pairs.keys():
        scan = scans[name]
        pairs[name] = replace(
            pairs[name], storage_bytes=_get_storage_bytes(dag, name, scan), cache_size_bytes=size or None
        )
        if scan["hit_bytes"] or scan["miss_bytes"]:
            pairs[name] = replace(
                pairs[name],
                cache_hit_bytes=scan["hit_bytes"],
                cache_miss_bytes=scan["miss_bytes"],
                io_seconds=scan["io_seconds"],
                storage_seconds=waited and waited * missed[name],
                cache_taken_bytes=scan.get("taken_bytes") or round(taken * allocated.get(name, 0)) or None,
            )
        elif "io" not in dag:  # with the summary, two zeros are a format whose hits Hive does not count
            pairs[name] = replace(pairs[name], cache_hit_bytes=0, cache_miss_bytes=0)
    return pairs


def _weigh_daemon_vertices(dag: Note) -> dict[str, int]:
    """With a weight for each vertex. Only one in a container tells its CPU time."""
    return {name: vertex["records_in"] + 1 for name, vertex in dag["vertices"].items() if not vertex["cpu_ms"]}


def _apportion_reads(dag: Note, inside: Mapping[str, int]) -> dict[str, Note]:
    """Hive lists reads by vertex only where hive.llap.io.enabled is spelt out as true."""
    counters = dag["counters"]
    scanned = {
        name: tez.get_vertex_counter(name, "RECORDS_IN", counters) or 0 for name in inside if name.startswith("Map")
    }
    stored = _sum_storage_bytes(
        {key.split("_")[0]: size for key, size in counters.items() if key.endswith("_BYTES_READ")}
    )
    return {
        name: {
            "hit_bytes": round(counters.get("CACHE_HIT_BYTES", 0) * share),
            "miss_bytes": round(counters.get("CACHE_MISS_BYTES", 0) * share),
            "io_seconds": (_sum_counted_seconds(dag, "TOTAL_IO_TIME_NS") or 0) * share,
            "storage_bytes": stored and round(stored * share),
        }
        for name, share in _normalize_weights(scanned).items()
    }


def _get_storage_bytes(dag: Note, name: str, scan: Note) -> int | None:
    listed = {scheme: read[name]["bytes"] for scheme, read in dag.get("schemes", {}).items() if name in read}
    return _sum_storage_bytes(listed) if listed else scan.get("storage_bytes")


def _sum_storage_bytes(by_scheme: Mapping[str, int]) -> int | None:
    """Beside any other file system, local files are only shuffled data."""
    remote = [size for scheme, size in by_scheme.items() if scheme != "FILE"]
    return sum(remote) if remote else by_scheme.get("FILE")


def _sum_counted_seconds(dag: Note, *counters: str) -> float | None:
    counted = [dag["counters"][name] for name in counters if name in dag["counters"]]
    return sum(counted) / _NANOSECONDS if counted else None


def _normalize_weights(weights: Mapping[str, int]) -> dict[str, float]:
    total = sum(weights.values()) or 1
    return {name: weight / total for name, weight in weights.items()}
