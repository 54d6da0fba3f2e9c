"""What a session's settings say of its cluster."""

import re
from collections.abc import Mapping

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.hive import knobs, llap
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import GB, MB, Cluster

ENGINE = "hive.execution.engine"

# The engines' own defaults for keys that no file on the server's class path sets.
_BUILT_IN: Mapping[str, object] = {
    knobs.TEZ_MASTER.name: 1024,
    knobs.TEZ_SPLIT.name: 50 * MB,
    knobs.TEZ_LARGEST_SPLIT: GB,
    knobs.TEZ_SORTER: "PIPELINED",
    knobs.TEZ_SORT_BUFFER: 100,
    knobs.TEZ_BROADCAST_BUFFER: 100,
    knobs.MR_MASTER.name: 1536,
    knobs.MR_SPLIT.name: 256_000_000,
    knobs.MR_SORT_BUFFER: 100,
    knobs.AGGREGATED_KEYS: 1_000_000,
    knobs.ALLOCATION_STEP: 1024,
    knobs.MAP_CONTAINER.name: -1,
    knobs.REDUCE_CONTAINER.name: -1,
    knobs.CACHE.name: "true",  # in a daemon
    **dict.fromkeys(knobs.JAVA_OPTIONS.values(), ""),
}
_HEAP_UNITS = {"": 1 / MB, "k": 1 / 1024, "m": 1, "g": 1024}


def read_settings(session: Session) -> dict[str, str]:
    """The values in effect, with Hive's fallbacks from one key to another followed."""
    shown = ("\t".join(row).partition("=") for row in session.execute("SET -v"))
    settings = {key: str(value) for key, value in _BUILT_IN.items()} | {key: value for key, _, value in shown}
    for knob in (knobs.MAP_CONTAINER, knobs.REDUCE_CONTAINER):
        options = knobs.JAVA_OPTIONS[knob]
        settings[options] = settings[options] or settings.get("mapred.child.java.opts", "")
        if int(settings[knob.name]) <= 0:
            settings[knob.name] = str(_compute_container_from_heap(settings[options]))
    if int(settings.get(knobs.TEZ_CONTAINER.name, -1)) <= 0:
        settings[knobs.TEZ_CONTAINER.name] = settings[knobs.MAP_CONTAINER.name]
        settings[knobs.TEZ_OPTIONS] = settings[knobs.MAP_OPTIONS]
    return settings


def describe_cluster(settings: Mapping[str, str], address: str, version: str) -> Cluster:
    engine = settings.get(ENGINE)
    if engine not in knobs.BY_ENGINE:
        raise DejavuError(f"Hive on {engine} cannot be tuned; set {ENGINE} to tez or mr")
    defaults, shape = {}, [ENGINE, knobs.ALLOCATION_STEP]
    if engine == "tez" and (daemon := llap.select_daemon_settings(settings)):
        # A container's size and buffers also steer the tasks in daemons, whose memory is not ours to set.
        switch = {knobs.CACHE.name: 1} if llap.Daemon.from_settings(daemon).cache_mb else {}
        return Cluster("hive", version, address, switch, {key: settings[key] for key in shape} | daemon)
    for knob in knobs.BY_ENGINE[engine]:
        options = knobs.JAVA_OPTIONS.get(knob)
        if (knob is knobs.TEZ_MASTER and shares_masters(settings)) or not settings.get(knob.name, "").isdigit():
            continue
        defaults[knob.name] = int(settings[knob.name])
        shape += [options, *knobs.PER_HEAP_MB.get(knob, ())] if options else []
    shape += [knobs.TEZ_LARGEST_SPLIT, knobs.TEZ_SORTER] if engine == "tez" else [knobs.SMALL_TABLE]
    versions = {knobs.TEZ_VERSION: _get_tez_version(settings, version)} if engine == "tez" else {}
    return Cluster(
        "hive",
        version,
        address,
        defaults,
        {key: settings[key] for key in shape} | versions,
        atomic_writes=_logs_moves_in_order(settings),
        reports_kills=engine == "tez",
    )


def _logs_moves_in_order(settings: Mapping[str, str]) -> bool:
    """Only then does the operation log show whether a failed statement had loaded its target."""
    return (
        settings.get("hive.server2.logging.operation.enabled", "true").lower() == "true"
        and settings.get("hive.server2.logging.operation.level", "").upper() != "NONE"
        and not (settings[ENGINE] == "mr" and settings.get("hive.exec.parallel", "").lower() == "true")
    )


def shares_masters(settings: Mapping[str, str]) -> bool:
    """Whether the server lends connections Tez masters that it started beforehand."""
    pooled = settings.get("hive.server2.tez.initialize.default.sessions") == "true"
    queues = settings.get("hive.server2.tez.default.queues", "")
    return bool(pooled and queues) or bool(settings.get("hive.server2.tez.interactive.queue"))


def build_unset_statement(key: str) -> str:
    """Hive cannot make a key undefined again, and its RESET leaves such a key as it is."""
    return f"SET {key}={_BUILT_IN[key]}" if key in _BUILT_IN else f"RESET {key}"


def _get_tez_version(settings: Mapping[str, str], hive_version: str) -> str:
    if jar := re.search(r"tez-api-(\d+\.\d+\.\d+)", settings.get("system:java.class.path", "")):
        return jar[1]
    return knobs.BROKEN_SORTER_VERSION if hive_version.startswith("4.0") else "unknown"  # Hive 4.0.1 is built on it


def _compute_container_from_heap(java_options: str) -> int:
    """As Hadoop 3 sizes a container when only its heap is set."""
    heaps = re.findall(r"-Xmx(\d+)([kmg]?)", java_options, re.IGNORECASE)
    return round(int(heaps[-1][0]) * _HEAP_UNITS[heaps[-1][1].lower()] / 0.8) if heaps else 1024
