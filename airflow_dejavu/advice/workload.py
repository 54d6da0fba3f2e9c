"""What a check looks at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from airflow_dejavu.advice.engine_rules import EngineAdviceRules, create_advice_rules
from airflow_dejavu.advice.hardware import InstanceType, Machine
from airflow_dejavu.advice.task_model import TaskModel
from airflow_dejavu.engines import load_engine
from airflow_dejavu.model import Cluster
from airflow_dejavu.store.workload import PastRun, ProfiledTask


@dataclass(frozen=True)
class Workload:
    """One cluster's recent tasks, as far as the reader may see them."""

    cluster: Cluster
    tasks: Sequence[ProfiledTask]  # costliest first, and never empty
    # Their latest successful runs, oldest first. Calling it reads the store.
    sequence: Callable[[], Sequence[PastRun]] = list
    machine: Machine | None = None
    price_list: Sequence[InstanceType] = ()
    instance_type: InstanceType | None = None  # the one in use

    @cached_property
    def advice_rules(self) -> EngineAdviceRules:
        return create_advice_rules(self.cluster)

    @cached_property
    def models(self) -> list[TaskModel]:
        engine = load_engine(self.cluster.engine)
        return [TaskModel(task, engine, self.advice_rules) for task in self.tasks]

    @cached_property
    def models_by_task(self) -> dict[ProfiledTask, TaskModel]:
        return {model.task: model for model in self.models}

    def lacks_counter(self, counter: str) -> bool:
        """Whether no profile has it."""
        return all(getattr(profile, counter) is None for task in self.tasks for profile in task.profiles.values())
