"""Knobs, and the values chosen for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from airflow_dejavu.model.plan import Stage


class Effect(Enum):
    """What can go wrong with a knob, which decides the scripts it may be given to."""

    WORKER_MEMORY = "worker memory"  # too little fails or stalls a job
    COORDINATOR_MEMORY = "coordinator memory"  # likewise, and one value serves the whole script
    SPLITS = "splits"  # changes how rows are divided: splits, partitions or joins
    SHARED_CACHE = "shared cache"  # 0 bypasses the cache, which benefits other queries


@dataclass(frozen=True)
class Knob:
    """A setting on the allow-list. Values are integers; memory is in MB."""

    name: str
    effect: Effect
    floor: int
    ceiling: int | None = None  # None: the cluster's own value, which its owner knows to be grantable
    grows: bool = False  # the part above the floor is proportional to the input
    moves_rows: bool = False  # a memory knob that can also change splits or joins
    averaged: bool = False  # merged over stages as a cost-weighted mean; otherwise as the maximum
    role: str | None = None  # only stages with this role determine its value
    needs_own_profile: bool = False  # a cached value is given only where the stage's own profile leads to it too
    can_fail_job: bool = False  # though it is no memory knob
    rivals: tuple[str, ...] = ()  # an author who sets one of these keys has pinned this knob too

    @property
    def is_memory(self) -> bool:
        return self.effect in (Effect.WORKER_MEMORY, Effect.COORDINATOR_MEMORY)

    @property
    def can_fail_statement(self) -> bool:
        """Such a knob is given only to statements that could be resumed."""
        return self.is_memory or self.can_fail_job

    def get_max_value(self, default: int) -> int:
        return max(self.ceiling or 0, default)

    def applies_to_stage(self, stage: Stage) -> bool:
        return self.role in stage.roles if self.role else bool(stage.roles)


@dataclass(frozen=True)
class Choice:
    value: int
    reason: str


Setup = Mapping[str, Choice]  # by knob name


@dataclass(frozen=True)
class StageResourceEstimate:
    """The predicted resource use of one stage under given settings."""

    task_seconds: float  # of all its tasks, with their start-up and spills
    worker_gb: float  # reserved for each running task
    coordinator_gb: float = 0
    held_slots: int = 0  # for tasks, reserved all through a run whether busy or not


@dataclass(frozen=True)
class ConfigOverrides:
    """Engine settings for one execution of a script."""

    launch: Mapping[str, str] = field(default_factory=dict)  # for the whole application
    statements: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # by statement index

    def __bool__(self) -> bool:
        return bool(self.launch) or any(self.statements.values())
