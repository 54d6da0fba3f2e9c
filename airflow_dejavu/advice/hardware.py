"""The machines that a cluster runs on, and those that it could."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.store import Store

USABLE = 0.8  # of an instance's memory; the rest is for its system and daemons
MOST_CORES = 4096
MOST_MEMORY_GB = 100_000

_OPTION = "hardware"


@dataclass(frozen=True)
class Machine:
    """What one worker gives to containers."""

    cores: int
    memory_gb: float

    def __str__(self) -> str:
        return f"{self.cores} cores and {self.memory_gb:.4g} GB"


@dataclass(frozen=True)
class InstanceType:
    name: str
    cores: int
    memory_gb: float
    price_per_hour: float

    @property
    def machine(self) -> Machine:
        return Machine(self.cores, self.memory_gb * USABLE)


@dataclass(frozen=True)
class Hardware:
    """What the user and YARN have said."""

    machine: Machine | None = None
    yarn_node: Machine | None = None
    price_list: Sequence[InstanceType] = ()
    in_use: str = ""  # the name of an instance type

    def __post_init__(self) -> None:
        if self.in_use and not self.price_list:
            raise DejavuError(f"the instance type {self.in_use!r} needs a price list; give one with --prices")
        if self.in_use and not self.instance_type:
            [closest] = difflib.get_close_matches(self.in_use, [instance.name for instance in self.price_list], 1, 0)
            raise DejavuError(f"the price list has no instance type {self.in_use!r}; did you mean {closest}?")

    @property
    def instance_type(self) -> InstanceType | None:
        return next(
            (instance for instance in self.price_list if instance.name.casefold() == self.in_use.casefold()), None
        )

    @classmethod
    def from_store(cls, store: Store) -> Self:
        stored = json.loads(store.get_options().get(_OPTION, "{}"))
        machine, yarn_node = (
            Machine(**stored[name]) if stored.get(name) else None for name in ("machine", "yarn_node")
        )
        price_list = tuple(InstanceType(**fields) for fields in stored.get("price_list", ()))
        return cls(machine, yarn_node, price_list, stored.get("in_use", ""))

    def save_to_store(self, store: Store) -> None:
        store.set_option(_OPTION, json.dumps(asdict(self)))
