"""Spark's settings."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from airflow_dejavu.advice.engine_rules.base import EngineAdviceRules, Values
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.quoting import quote_table_name
from airflow_dejavu.engines.spark import knobs
from airflow_dejavu.engines.spark.units import parse_memory_mb
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Cluster, Profile, Stage

_SKEW_PIECES = 8
_MARGIN = 1.25  # a spill only shows roughly what would have fitted


class SparkAdviceRules(EngineAdviceRules):
    aliases = MappingProxyType({key.lower(): knobs.PARTITIONS.name for key in knobs.PARTITIONS.rivals})
    parallelism = frozenset({knobs.PARTITIONS.name})
    shuffle_joins = frozenset({"SortMergeJoin", "ShuffledHashJoin"})
    broadcast_switches = MappingProxyType({"spark.sql.autoBroadcastJoinThreshold": ("-1", "10m")})

    @property
    def is_on_yarn(self) -> bool:
        return self.cluster.address.startswith("yarn")

    @property
    def has_containers(self) -> bool:
        return True

    @property
    def role(self) -> str:
        """Of the process that runs tasks."""
        return "driver" if self.cluster.shape["tasks run in"] == "driver" else "executor"

    @property
    def heap_key(self) -> str:
        return f"spark.{self.role}.memory"

    @property
    def server_sets_memory(self) -> bool:
        return not self.cluster.settings_at_launch

    def apply_to_cluster(self, values: Values) -> Cluster:
        cores = values.get(knobs.EXECUTOR_CORES, self.cluster.shape["cores"])
        return replace(self.cluster, shape={**self.cluster.shape, "cores": cores})

    def parse_number(self, key: str, text: str) -> int | None:
        try:
            return parse_memory_mb(text) or None if key.endswith(".memory") else super().parse_number(key, text)
        except DejavuError:
            return None

    def get_granted_settings(self, profile: Profile) -> dict[str, str]:
        cores = math.ceil((profile.slots or 0) * knobs.get_task_cpus(self.cluster.shape))
        granted = {self.heap_key: profile.heap_mb, knobs.EXECUTOR_CORES: cores if self.role == "driver" else None}
        return {key: str(value) for key, value in granted.items() if value}

    def get_container_cores(self, values: Values) -> int | None:
        cores = values.get(knobs.EXECUTOR_CORES, self.cluster.shape["cores"])
        return int(cores) if cores.isdecimal() and self.heap_key in values else None

    def count_slots(self, cores: int) -> int:
        return cores // knobs.get_task_cpus(self.cluster.shape)

    def get_machine_shape(self) -> tuple[int, float] | None:
        worker = re.fullmatch(r"local-cluster\[\d+, *(\d+), *(\d+)\]", self.cluster.address)
        return (int(worker[1]), int(worker[2]) / 1024) if worker else None

    def render_machine_memory(self, mb: int) -> dict[str, str]:
        standalone = self.cluster.address.startswith(("spark://", "local-cluster"))
        return {"SPARK_WORKER_MEMORY": f"{mb}m"} if standalone else super().render_machine_memory(mb)

    def fit_memory_knobs(self, container_gb: float) -> dict[str, int]:
        heap = int(container_gb * 1024) // knobs.HEAP_STEP_MB * knobs.HEAP_STEP_MB
        while heap > 0 and knobs.compute_container_gb({self.heap_key: str(heap)}, self.role) > container_gb:
            heap -= knobs.HEAP_STEP_MB
        return {self.heap_key: heap}

    def render_container(self, memory: Mapping[str, int], cores: int | None = None) -> dict[str, str]:
        settings = {key: f"{knobs.round_heap_mb(mb)}m" for key, mb in memory.items()}
        return settings | ({knobs.EXECUTOR_CORES: str(cores)} if cores else {})

    def render_spill_fix(
        self, stage: Stage, profile: Profile, values: Values, failed_sizes: Mapping[str, int]
    ) -> dict[str, str]:
        needed = (
            load_engine("spark").compute_stage_setup(stage, profile, self.apply_to_cluster(values)).get(self.heap_key)
        )
        if needed is None or (self.heap_key in values and needed.value <= knobs.get_heap_mb(values, self.role)):
            return {}
        floor = knobs.KNOBS[self.heap_key].floor
        needed_mb = max(needed.value, failed_sizes.get(self.heap_key, 0) + 1)
        return self.render_container({self.heap_key: floor + math.ceil(_MARGIN * (needed_mb - floor))})

    def render_skew_fix(self, stage: Stage, profile: Profile) -> dict[str, str]:
        piece = int((profile.shuffle_read_bytes or 0) * (profile.largest_task_share or 0) / _SKEW_PIECES)
        if not piece or not self.has_shuffle_join(stage.operators):
            return {}
        return {
            "spark.sql.adaptive.enabled": "true",
            "spark.sql.adaptive.skewJoin.enabled": "true",
            "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": str(piece),
            "spark.sql.adaptive.advisoryPartitionSizeInBytes": str(piece),
            "spark.sql.adaptive.forceOptimizeSkewedJoin": "true",
        }

    def suggest_file_merging(self) -> tuple[str, dict[str, str]]:
        return "begin its SELECT with /*+ REBALANCE */", {
            "spark.sql.adaptive.coalescePartitions.parallelismFirst": "false",
            "spark.sql.adaptive.advisoryPartitionSizeInBytes": "128m",
        }

    def build_analyze_statement(self, table: str) -> str:
        return f"ANALYZE TABLE {quote_table_name(table)} COMPUTE STATISTICS"
