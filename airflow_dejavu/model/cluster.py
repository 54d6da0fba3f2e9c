"""Where a script runs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from airflow_dejavu.model.masking import mask_address, mask_jvm_options


@dataclass(frozen=True)
class Cluster:
    """An engine, its version and its shape. Nothing cached crosses clusters."""

    engine: str
    version: str
    address: str
    # The untuned value of every knob that can be set here; a knob that is absent cannot.
    defaults: Mapping[str, int]
    # Whatever else the engine's model depends on, such as cores per executor.
    shape: Mapping[str, str] = field(default_factory=dict)
    # True where all statements of a script share the settings its application was launched with.
    settings_at_launch: bool = False
    # False where a failed job can leave some of its rows in the target, or where no log shows whether it did.
    atomic_writes: bool = True
    # False where only YARN can tell a job that a person killed from one that failed.
    reports_kills: bool = True
    # True where an overwrite empties its target before its job starts.
    deletes_target_first: bool = False
    # Set by `mask`, as the key cannot be computed from masked values.
    unmasked_key: str = ""

    @property
    def usual(self) -> dict[str, str]:
        """The untuned value of every key that a setup can set."""
        return {**{key: str(value) for key, value in self.defaults.items()}, **self.shape}

    @property
    def key(self) -> str:
        identity = [self.engine, self.version, self.address, dict(self.defaults), dict(self.shape)]
        return self.unmasked_key or hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    def mask(self) -> Self:
        """As it is stored and displayed."""
        masked = replace(self, address=mask_address(self.address), shape=mask_jvm_options(self.shape))
        return self if masked == self else replace(masked, unmasked_key=self.key)


@dataclass(frozen=True)
class Endpoint:
    """How a task reaches its engine, so that a trial can reach it the same way. Stored encrypted."""

    channel: str  # "spark-sql", "hiveserver2", "hive-cli", "trino" or "presto"
    conn_id: str
    options: Mapping[str, Any] = field(default_factory=dict)
