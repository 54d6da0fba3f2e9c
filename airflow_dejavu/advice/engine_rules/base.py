"""The seam between the checks and an engine's settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from airflow_dejavu.engines.quoting import quote_table_name
from airflow_dejavu.model import MB, Cluster, Profile, Stage

Values = Mapping[str, str]  # the settings in force, with memory in MB


@dataclass(frozen=True)
class EngineAdviceRules:
    """An engine that overrides nothing still gets the findings that need no setting."""

    cluster: Cluster

    aliases = MappingProxyType[str, str]({})  # keys that do a knob's job, in lower case, and that knob
    parallelism = frozenset[str]()  # the knobs that decide how many tasks a stage has
    shuffle_joins = frozenset[str]()  # operators
    broadcast_switches = MappingProxyType[str, tuple[str, str]]({})  # each key's values for off and for on
    broadcast_bytes = 10 * MB  # the largest table that is broadcast by default
    file_seconds = 0.01  # to open one and read its footer

    @property
    def is_on_yarn(self) -> bool:
        return False

    @property
    def has_containers(self) -> bool:
        return False

    @property
    def server_sets_memory(self) -> bool:
        """For all tasks, when it starts."""
        return False

    def apply_to_cluster(self, values: Values) -> Cluster:
        """As the engine's model must see it, where settings change its shape."""
        return self.cluster

    def parse_number(self, key: str, text: str) -> int | None:
        """An author's value, if it is one that the models can use."""
        return int(text) or None if text.isdecimal() and len(text) < 20 else None

    def get_granted_settings(self, profile: Profile) -> dict[str, str]:
        """The settings that a profile shows to have been in force."""
        return {}

    def get_container_cores(self, values: Values) -> int | None:
        return 1

    def count_slots(self, cores: int) -> int:
        """How many tasks a container with `cores` runs at once; 0 if a task needs more."""
        return cores

    def get_machine_shape(self) -> tuple[int, float] | None:
        """A worker's cores and GB, where the engine itself tells."""
        return None

    def render_machine_memory(self, mb: int) -> dict[str, str]:
        return {"yarn.nodemanager.resource.memory-mb": str(mb)} if self.is_on_yarn else {}

    def fit_memory_knobs(self, container_gb: float) -> dict[str, int]:
        """The largest values of the knobs for workers' memory that give no larger a container."""
        return {}

    def render_container(self, memory: Mapping[str, int], cores: int | None = None) -> dict[str, str]:
        """The settings for containers of this size, also above the cluster's own."""
        return {}

    def render_spill_fix(
        self, stage: Stage, profile: Profile, values: Values, failed_sizes: Mapping[str, int]
    ) -> dict[str, str]:
        """For a stage that spills. Nothing, if memory is not why. Every size is above its knob's in `failed_sizes`."""
        return {}

    def describe_heap_increase(self, profile: Profile) -> str:
        """What to do about a spill, where no setting holds the memory."""
        return ""

    def render_skew_fix(self, stage: Stage, profile: Profile) -> dict[str, str]:
        return {}

    def suggest_file_merging(self) -> tuple[str, dict[str, str]]:
        """What the job that writes them should do, and its settings."""
        return "write fewer, larger files", {}

    def build_analyze_statement(self, table: str) -> str:
        return "ANALYZE " + quote_table_name(table, '"')

    def has_shuffle_join(self, operators: Collection[str]) -> bool:
        return not self.shuffle_joins.isdisjoint(operators)
