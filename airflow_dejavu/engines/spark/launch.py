"""How spark-sql is launched on this machine: its installation, its defaults and a task's arguments."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from airflow_dejavu.engines.recovery import EXIT_ON_OUT_OF_MEMORY
from airflow_dejavu.engines.spark import own_event_logs
from airflow_dejavu.engines.spark.knobs import DRIVER_MEMORY, KNOBS, describe_cluster
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Cluster, Receipt

_FLAGS = {
    "--master": "spark.master",
    "--executor-memory": "spark.executor.memory",
    "--executor-cores": "spark.executor.cores",
}
_SHAPING = {
    *("--num-executors", "--total-executor-cores", "spark.executor.cores", "spark.executor.instances"),
    *("spark.cores.max", "spark.executor.memoryOverhead", "spark.task.cpus"),
}
_VARIABLES = {"SPARK_EXECUTOR_MEMORY": "spark.executor.memory", "SPARK_DRIVER_MEMORY": "spark.driver.memory"}
_METRICS_POLLING = "spark.executor.metrics.pollingInterval"
_PROPERTY = re.compile(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)\s*$", re.MULTILINE)
_APPLICATION_ID = re.compile(r"Spark master: .*, Application Id: (\S+)")


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]  # a task's options for spark-sql, as flag and value pairs, without its SQL
    own_event_logs: str
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)

    @cached_property
    def task_properties(self) -> dict[str, str]:
        pairs = list(zip(self.arguments[::2], self.arguments[1::2], strict=True))
        confs = (value.partition("=") for flag, value in pairs if flag == "--conf")
        # As in Spark, a flag beats a --conf.
        return {key.strip(): value for key, _, value in confs} | {
            _FLAGS[flag]: value for flag, value in pairs if flag in _FLAGS
        }

    def get_cluster(self) -> Cluster:
        jar = next(self._home.glob("jars/spark-core_*.jar"))
        # A task that sets a knob has pinned it, and is still on the same cluster.
        unpinned = {
            key: value
            for key, value in self.task_properties.items()
            if key not in ("spark.executor.memory", "spark.driver.memory", "spark.sql.shuffle.partitions")
        }
        properties = self._defaults | unpinned
        address = properties.get("spark.master", "local[*]")
        if address == "yarn":  # the same word on every cluster
            address = f"yarn {self.env.get('HADOOP_CONF_DIR', self.env.get('YARN_CONF_DIR', ''))}".strip()
        version = jar.stem.partition("-core_")[2].partition("-")[2]
        own_shape = not _SHAPING.isdisjoint([*self.arguments[::2], *self.task_properties])
        return describe_cluster(properties, address, version, at_launch=True, may_merge=not own_shape)

    def build_override_arguments(self, settings: Mapping[str, str]) -> list[str]:
        """Further arguments that give these settings, also where the task has a flag for one."""
        settings = {**settings, **self._build_exit_options(settings)}
        flags = [(flag, settings[key]) for flag, key in _FLAGS.items() if key in settings and flag in self.arguments]
        return [*build_conf_arguments(settings), *(word for pair in flags for word in pair)]

    def plan_event_logging(self) -> tuple[dict[str, str], Receipt]:
        """The settings that turn event logging and heap sampling on where they are off, and where the log goes."""
        properties = self._defaults | self.task_properties
        # By default the heap is sampled at heartbeats, which miss any task shorter than ten seconds.
        polling = {} if _METRICS_POLLING in properties else {_METRICS_POLLING: "100ms"}
        if properties.get("spark.eventLog.enabled", "").lower() == "true":
            return polling, {"event_logs": properties.get("spark.eventLog.dir", "/tmp/spark-events")}
        if "spark.eventLog.enabled" in self.task_properties:
            return {}, {}
        settings = own_event_logs.build_settings(self.own_event_logs, self._defaults, self.task_properties)
        return settings | polling, {"event_logs": settings["spark.eventLog.dir"], "own_event_logs": True}

    def _build_exit_options(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Lack of memory must end the JVM: a function that catches the error would go on to emit wrong rows."""
        properties = self._defaults | self.task_properties
        if KNOBS.keys().isdisjoint(settings):
            return {}
        is_local = re.fullmatch(r"local(\[.*)?", properties.get("spark.master", "local"))
        roles = {"driver" if is_local else "executor"} | ({"driver"} if DRIVER_MEMORY.name in settings else set())
        options = {}
        for role in sorted(roles):
            # An unset key is preferred, so that the cluster's own options stay off the command line.
            keys = [f"spark.{role}.{kind}JavaOptions" for kind in ("extra", "default")]
            key = next((key for key in keys if key not in properties), keys[0])
            options[key] = f"{properties.get(key, '')} {EXIT_ON_OUT_OF_MEMORY}".strip()
        return options

    @cached_property
    def _home(self) -> Path:
        program = shutil.which("spark-sql", path=self.env.get("PATH"))
        if program is None:
            raise DejavuError("spark-sql is not on the PATH")
        candidates = [self.env.get("SPARK_HOME"), Path(program).resolve().parent.parent]
        if (Path(program).parent / "find_spark_home.py").exists() and (package := find_spec("pyspark")):
            candidates += package.submodule_search_locations or []
        for candidate in candidates:
            if candidate and any(Path(candidate).glob("jars/spark-core_*.jar")):
                return Path(candidate)
        raise DejavuError(f"cannot find the Spark installation behind {program}; set SPARK_HOME")

    @cached_property
    def _defaults(self) -> dict[str, str]:
        defaults = {key: self.env[name] for name, key in _VARIABLES.items() if name in self.env}
        file = Path(self.env.get("SPARK_CONF_DIR") or self._home / "conf") / "spark-defaults.conf"
        if file.exists():
            text = re.sub(r"\\\n\s*", "", file.read_text(encoding="utf-8-sig", errors="replace"))
            defaults.update((key, value.replace("\\:", ":")) for key, value in _PROPERTY.findall(text))
        return defaults


def build_conf_arguments(settings: Mapping[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def parse_application_id(output: str) -> str | None:
    match = _APPLICATION_ID.search(output)
    return match[1] if match else None
