"""The settings of Trino and Presto, whose tasks run in servers and not in containers."""

import math
from types import MappingProxyType

from airflow_dejavu.advice.engine_rules.base import EngineAdviceRules
from airflow_dejavu.engines.trino import knobs
from airflow_dejavu.engines.trino.node import get_heap_bytes
from airflow_dejavu.engines.trino.plan import DISTRIBUTABLE_JOINS
from airflow_dejavu.model import GB, MB, Profile

_QUERIES_SHARE = 0.7  # of a heap; the rest is headroom


class TrinoAdviceRules(EngineAdviceRules):
    shuffle_joins = DISTRIBUTABLE_JOINS
    broadcast_switches = MappingProxyType({knobs.DISTRIBUTION.name: ("partitioned", "AUTOMATIC")})
    broadcast_bytes = 20 * MB  # of files, which are several times smaller than the 100 MB of rows that it allows

    def describe_heap_increase(self, profile: Profile) -> str:
        added = (profile.spill_bytes or 0) / (profile.tasks or 1) / _QUERIES_SHARE
        return f"Put -Xmx{math.ceil((get_heap_bytes(self.cluster.shape) + added) / GB)}G in each worker's jvm.config."

    def suggest_file_merging(self) -> tuple[str, dict[str, str]]:
        return "use no more writers than its output needs", {"scale_writers": "true"}
