"""What an execution of a script did."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from airflow_dejavu.model.metrics import Receipt
from airflow_dejavu.model.setup import ConfigOverrides


class RetrySafety(Enum):
    """When a failed statement may be executed again."""

    ALWAYS = auto()  # a second execution leaves the same rows, whatever the first did
    AFTER_ABORT = auto()  # only with proof that the first committed nothing
    NEVER = auto()


class FailureCause(Enum):
    """Each value completes the sentence "statement 3 …"."""

    OUT_OF_MEMORY = "ran out of memory"
    STALL = "stalled"
    JOB_FAILURE = "failed"
    LOST_WORKER = "lost a worker"  # lack of memory and a lost node both end this way
    INFRASTRUCTURE = "lost a node or was preempted"
    CANCELLED = "was cancelled"
    OTHER = "raised an error"  # bad SQL, a lock, a lost connection: no job is known to have ended


class CommitState(Enum):
    NOT_STARTED = auto()  # the application never executed a statement
    ABORTED = auto()
    COMMITTED = auto()  # its files are in the target, and a later job of the same statement failed
    UNKNOWN = auto()


class Diagnosis(NamedTuple):
    cause: FailureCause
    commit_state: CommitState = CommitState.UNKNOWN
    in_coordinator: bool = False  # the driver or application master failed, not a worker


class Progress(NamedTuple):
    """Of a statement with running tasks. One that waits in a queue or for a lock has none."""

    position: Hashable  # changes whenever work completes
    stop_proves_abort: bool  # stopping it now gives proof that it committed nothing


@dataclass(frozen=True)
class Failure:
    statement_index: int  # the number of statements, if all of them completed first
    diagnosis: Diagnosis
    seconds: float  # spent on that statement
    error: BaseException  # as the stock operator would raise it


@dataclass(frozen=True)
class ExecutionResult:
    settings: ConfigOverrides = field(default_factory=ConfigOverrides)  # those really applied
    seconds: float = 0
    receipt: Receipt = field(default_factory=dict)
    first_statement: int = 0
    statement_seconds: Mapping[int, float] = field(default_factory=dict)  # of the statements seen to complete
    failure: Failure | None = None
