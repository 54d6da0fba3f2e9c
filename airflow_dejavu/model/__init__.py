"""Frozen values shared by every layer. No I/O."""

from airflow_dejavu.model.catalog import Checksum, Column, Files, TableFacts
from airflow_dejavu.model.cluster import Cluster, Endpoint
from airflow_dejavu.model.execution import (
    CommitState,
    Diagnosis,
    ExecutionResult,
    Failure,
    FailureCause,
    Progress,
    RetrySafety,
)
from airflow_dejavu.model.metrics import GB, MB, Profile, Receipt, RunMetrics, StatementMetrics
from airflow_dejavu.model.plan import Plan, PlanTraits, Sink, Stage
from airflow_dejavu.model.request import KnobRules, Request, Task
from airflow_dejavu.model.setup import Choice, ConfigOverrides, Effect, Knob, Setup, StageResourceEstimate

__all__ = [
    "GB",
    "MB",
    "Checksum",
    "Choice",
    "Cluster",
    "Column",
    "CommitState",
    "ConfigOverrides",
    "Diagnosis",
    "Effect",
    "Endpoint",
    "ExecutionResult",
    "Failure",
    "FailureCause",
    "Files",
    "Knob",
    "KnobRules",
    "Plan",
    "PlanTraits",
    "Profile",
    "Progress",
    "Receipt",
    "Request",
    "RetrySafety",
    "RunMetrics",
    "Setup",
    "Sink",
    "Stage",
    "StageResourceEstimate",
    "StatementMetrics",
    "TableFacts",
    "Task",
]
