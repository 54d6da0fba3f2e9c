"""Hive's settings, on Tez and on MapReduce."""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from airflow_dejavu.advice.engine_rules.base import EngineAdviceRules, Values
from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.engines.hive.configuration import ENGINE
from airflow_dejavu.engines.quoting import quote_table_name
from airflow_dejavu.model import MB, Effect, Profile, Stage

_RECORD_INDEX_BYTES = 16  # that each record takes in a sort buffer, beside itself
_SPILLS_AT = 0.8  # of the buffer
_LARGEST_BUFFER_MB = 2047
_CONTAINER_PER_BUFFER = 3  # a buffer should take at most 40% of a heap, which is 80% of its container


class HiveAdviceRules(EngineAdviceRules):
    parallelism = frozenset(knob.name for knob in (knobs.TEZ_SPLIT, knobs.MR_SPLIT, knobs.REDUCERS))
    shuffle_joins = frozenset({"Join", "MergeJoin"})
    broadcast_switches = MappingProxyType({"hive.auto.convert.join": ("false", "true")})

    @property
    def is_on_yarn(self) -> bool:
        return True

    @property
    def has_containers(self) -> bool:
        """Not where daemons run the tasks."""
        return bool(self._list_container_knobs())

    def fit_memory_knobs(self, container_gb: float) -> dict[str, int]:
        step = int(self.cluster.shape[knobs.ALLOCATION_STEP])
        return dict.fromkeys(self._list_container_knobs(), int(container_gb * 1024) // step * step)

    def render_container(self, memory: Mapping[str, int], cores: int | None = None) -> dict[str, str]:
        # The tuner never goes above the cluster's own size, so neither does `render_settings`.
        roomy = replace(self.cluster, defaults={**self.cluster.defaults, **dict.fromkeys(memory, 1 << 30)})
        return knobs.render_settings(memory, roomy)

    def render_spill_fix(
        self, stage: Stage, profile: Profile, values: Values, failed_sizes: Mapping[str, int]
    ) -> dict[str, str]:
        on_tez = self.cluster.shape[ENGINE] == "tez"
        container = (knobs.TEZ_CONTAINER if on_tez else knobs.MAP_CONTAINER).name
        buffer = knobs.TEZ_SORT_BUFFER if on_tez else knobs.MR_SORT_BUFFER
        sorters = (profile.tasks or 0) - (profile.reduce_tasks or 0)
        if container not in self.cluster.defaults or sorters < 1 or "map" not in stage.roles:
            return {}
        sorted_bytes = (profile.shuffle_write_bytes or 0) + _RECORD_INDEX_BYTES * (profile.records_out or 0)
        needed = min(math.ceil(sorted_bytes / sorters / _SPILLS_AT / MB), _LARGEST_BUFFER_MB)
        if needed <= int(values[buffer]):
            return {}  # Tez also counts as spilled what a reducer merges on disk
        size = needed * _CONTAINER_PER_BUFFER
        if size <= int(values[container]):
            return {buffer: str(needed)}
        return self.render_container({container: max(size, failed_sizes.get(container, 0) + 1)}) | {buffer: str(needed)}

    def suggest_file_merging(self) -> tuple[str, dict[str, str]]:
        kinds = ("tezfiles",) if self.cluster.shape[ENGINE] == "tez" else ("mapfiles", "mapredfiles")
        return "merge its output", {f"hive.merge.{kind}": "true" for kind in kinds}

    def build_analyze_statement(self, table: str) -> str:
        return f"ANALYZE TABLE {quote_table_name(table)} COMPUTE STATISTICS FOR COLUMNS"

    def _list_container_knobs(self) -> list[str]:
        return [name for name in self.cluster.defaults if knobs.KNOBS[name].effect is Effect.WORKER_MEMORY]
