"""What a check says of a workload."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from airflow_dejavu.store.workload import ProfiledTask


@dataclass(frozen=True)
class Saving:
    """Had the change been in force for the workload's runs. Either part is negative where the change costs more."""

    gb_s: float = 0
    seconds: float = 0  # of run time

    @classmethod
    def from_parts(cls, savings: Iterable[Saving]) -> Self:
        listed = list(savings)
        return cls(sum(saving.gb_s for saving in listed), sum(saving.seconds for saving in listed))


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: Sequence[str]  # sentences, with the figures that were measured
    action: str  # a sentence that says what to change, and where
    saving: Saving | None  # None if the profiles do not tell
    settings: Mapping[str, str] = field(default_factory=dict)  # exactly as they are to be set
    statements: Sequence[str] = ()  # to be run once
    tasks: Sequence[ProfiledTask] = ()  # none for a finding about the whole cluster
    sizes_memory: bool = False  # it changes a heap, container or buffer of `tasks`, so it must say if that was tried


@dataclass(frozen=True)
class TooLittleData:
    reason: str  # what is missing, and how to get it
