"""What a session's settings say of the LLAP daemons that run its queries."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from airflow_dejavu.model import MB, Cluster

MODE = "hive.execution.mode"
VERTEX_MODE = "hive.llap.execution.mode"
IO_ENABLED = "hive.llap.io.enabled"
MEMORY_MODE = "hive.llap.io.memory.mode"
CACHE_SIZE = "hive.llap.io.memory.size"
EXECUTORS = "hive.llap.daemon.num.executors"
EXECUTORS_MB = "hive.llap.daemon.memory.per.instance.mb"
CONTAINER_MB = "hive.llap.daemon.yarn.container.mb"
USES_LRFU = "hive.llap.io.use.lrfu"
LRFU_LAMBDA = "hive.llap.io.lrfu.lambda"

# Hive 4's, for keys that a session does not show.
_DEFAULTS = {
    IO_ENABLED: "true",
    MEMORY_MODE: "cache",
    CACHE_SIZE: "1Gb",
    EXECUTORS: "4",
    EXECUTORS_MB: "4096",
    CONTAINER_MB: "-1",
    USES_LRFU: "true",
    LRFU_LAMBDA: "0.1",
}


def select_daemon_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Empty unless queries run in daemons."""
    if settings.get(MODE, "").lower() != "llap" or settings.get(VERTEX_MODE, "none").lower() == "none":
        return {}
    return {key: (settings.get(key) or _DEFAULTS[key]).strip().lower() for key in (MODE, VERTEX_MODE, *_DEFAULTS)}


def has_daemons(cluster: Cluster) -> bool:
    return MODE in cluster.shape


@dataclass(frozen=True)
class Daemon:
    """How each one's memory is divided."""

    executors: int
    executor_mb: int
    cache_mb: int
    overhead_mb: int

    @classmethod
    def from_settings(cls, settings: Mapping[str, str]) -> Self:
        """From `select_daemon_settings`."""
        caches = settings[IO_ENABLED] != "false" and settings[MEMORY_MODE] == "cache"
        cache_mb = _parse_size(settings[CACHE_SIZE]) // MB if caches else 0
        executors, executors_mb = max(1, int(settings[EXECUTORS])), int(settings[EXECUTORS_MB])
        overhead_mb = max(0, int(settings[CONTAINER_MB]) - executors_mb - cache_mb)
        return cls(executors, executors_mb // executors, cache_mb, overhead_mb)

    @property
    def total_mb(self) -> int:
        return self.executors * self.executor_mb + self.cache_mb + self.overhead_mb

    @property
    def slot_gb(self) -> float:
        """A running task is charged its share of the whole daemon."""
        return self.total_mb / self.executors / 1024


def _parse_size(text: str) -> int:
    number, unit = re.split(r"(?<=\d)(?!\d) *", text, maxsplit=1)
    return int(number) << 10 * "bkmgtp".index(unit[:1] or "b")
