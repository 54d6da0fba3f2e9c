"""Profiles of MapReduce jobs, from the job history server's counters or else from the log."""

from collections.abc import Mapping

from airflow_dejavu.engines.hive.log import Note
from airflow_dejavu.model import Profile

Counters = Mapping[str, int]


def build_profile(job: Note, counters: Counters | None, largest_reducer_records: int | None = None) -> Profile:
    tasks = job["maps"] + job["reduces"]
    if not counters:
        return Profile(tasks, sum(get_container_seconds(job, None)), job.get("cpu_seconds"))
    peaks = (counters.get(f"{side}_PHYSICAL_MEMORY_BYTES_MAX", 0) for side in ("MAP", "REDUCE"))  # since Hadoop 3
    sent, shuffled = counters.get("MAP_OUTPUT_RECORDS", 0), counters.get("MAP_OUTPUT_BYTES", 0)
    # Every record is written once anyway.
    spilled_again = max(0, counters.get("SPILLED_RECORDS", 0) - sent)
    reduced = counters.get("REDUCE_INPUT_RECORDS")
    return Profile(
        tasks=tasks,
        task_seconds=sum(get_container_seconds(job, counters)),
        cpu_seconds=counters.get("CPU_MILLISECONDS", 0) / 1000,
        gc_seconds=counters.get("GC_TIME_MILLIS", 0) / 1000,
        records_in=counters.get("RECORDS_IN", counters.get("MAP_INPUT_RECORDS")),
        records_out=counters.get("RECORDS_OUT_INTERMEDIATE", sent),
        shuffle_read_bytes=shuffled,
        shuffle_write_bytes=shuffled,
        spill_bytes=shuffled * spilled_again // max(sent, 1),
        peak_task_bytes=max(peaks) or None,
        largest_task_share=largest_reducer_records / reduced if largest_reducer_records and reduced else None,
        reduce_tasks=job["reduces"] or None,
    )


def get_container_seconds(job: Note, counters: Counters | None) -> tuple[float, float]:
    """Of the maps and of the reducers."""
    if counters:
        return counters.get("MILLIS_MAPS", 0) / 1000, counters.get("MILLIS_REDUCES", 0) / 1000
    # The log does not say how many tasks ran at once: at least one, and enough for the CPU time.
    seconds: float = job.get("seconds", 0)
    mapping: float = job.get("map_seconds", seconds)
    at_once = max(1, job.get("cpu_seconds", 0) / seconds) if seconds else 1
    return mapping * at_once, (seconds - mapping) * at_once


def get_granted_mb(counters: Counters, side: str) -> int | None:
    """The container size of the "MAPS" or the "REDUCES"."""
    milliseconds = counters.get(f"MILLIS_{side}", 0)
    return round(counters.get(f"MB_MILLIS_{side}", 0) / milliseconds) if milliseconds else None
