"""How a workload's containers fill machines."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from airflow_dejavu.advice.finding import TooLittleData
from airflow_dejavu.advice.hardware import Machine
from airflow_dejavu.advice.task_model import TaskModel
from airflow_dejavu.advice.workload import Workload

_LEAST_RUNS = 3


class Container(NamedTuple):
    cores: int
    gb: float


Load = Mapping[Container, float]  # the seconds for which cores were held in containers of each size


def check_enough_data(workload: Workload) -> TooLittleData | None:
    """Why no machine should be chosen on this workload."""
    if (runs := sum(task.runs for task in workload.tasks)) < _LEAST_RUNS:
        return TooLittleData(f"it takes {_LEAST_RUNS} runs to judge machines by, and this cluster has had {runs}")
    if not any(map(load_of, workload.models)):
        return TooLittleData("no run shows the cores and memory of its containers; set spark.executor.cores")
    return None


def load_of(model: TaskModel, changes: Mapping[str, str] | None = None) -> Load:
    """Of its workers, over all its runs."""
    stages = [(stage, model.estimate_resources(stage)) for stage in model.stages if stage.stage.roles]
    busy_gb_s = sum(demand.task_seconds * demand.worker_gb for _, demand in stages)
    if not busy_gb_s:
        return {}
    task = model.task
    measured_gb_s = sum((measured.profile.task_seconds or 0) * demand.worker_gb for measured, demand in stages)
    held_gb_s = max(task.cost_gb_s - stages[0][1].coordinator_gb * task.seconds, min(measured_gb_s, task.cost_gb_s))
    load: dict[Container, float] = defaultdict(float)
    for measured_stage, demand in stages:
        if not (
            cores := model.advice_rules.get_container_cores(
                {**model.get_settings(measured_stage.statement), **(changes or {})}
            )
        ):
            return {}
        slot_gb = model.estimate_resources(measured_stage, changes).worker_gb if changes else demand.worker_gb
        slots = max(1, model.advice_rules.count_slots(cores))
        slot_seconds = task.runs * demand.task_seconds * held_gb_s / busy_gb_s
        load[Container(cores, round(slots * slot_gb, 3))] += slot_seconds * cores / slots
    return load


def combine_loads(loads: Iterable[Load]) -> Load:
    total: dict[Container, float] = defaultdict(float)
    for load in loads:
        for container, seconds in load.items():
            total[container] += seconds
    return total


def compute_memory_gb_s(load: Load) -> float:
    return sum(seconds * container.gb / container.cores for container, seconds in load.items())


def compute_machine_seconds(load: Load, machine: Machine) -> float:
    """With every machine kept as full as can be. Infinite if some container fits none."""
    fitting = {
        container: min(machine.cores // container.cores, int(machine.memory_gb / container.gb + 1e-6))
        for container in load
    }
    if not all(fitting.values()):
        return math.inf
    if len(load) == 1:
        [(container, seconds)] = load.items()
        return seconds / (container.cores * fitting[container])
    # Small containers fill what large ones leave.
    return max(sum(load.values()) / machine.cores, compute_memory_gb_s(load) / machine.memory_gb)
