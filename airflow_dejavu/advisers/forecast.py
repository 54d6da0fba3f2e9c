"""Predicts the cost and time of a script under a setup."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

from airflow_dejavu.engines import load_engine
from airflow_dejavu.model import MB, Cluster, ConfigOverrides, Plan, Profile, Stage, StageResourceEstimate

# For a stage that has never run.
_BYTES_PER_CPU_SECOND = 30 * MB
_SHUFFLED_SHARE = 0.25
_HASH_TABLE_EXPANSION = 5
_TASK_BYTES = 128 * MB
_START_SECONDS = 8
_PARALLELISM = 2


class CostEstimate(NamedTuple):
    cost_gb_s: float
    seconds: float


@dataclass(frozen=True)
class Forecaster:
    cluster: Cluster
    plans: Mapping[int, Plan]
    profiles: Mapping[tuple[int, str], Profile]  # by statement and stage name; sizes stand in for what is missing
    untuned: CostEstimate | None = None  # as measured, which anchors every prediction
    measured_under: ConfigOverrides = field(
        default_factory=ConfigOverrides
    )  # where that run had more than the cluster's defaults

    def predict_cost(self, overrides: ConfigOverrides) -> CostEstimate:
        before, after = self._sum_estimates(self.measured_under), self._sum_estimates(overrides)
        seconds = _START_SECONDS + before.task_seconds / (before.held_slots or _PARALLELISM)
        slot_seconds = before.held_slots * seconds or before.task_seconds
        if self.untuned:
            seconds = self.untuned.seconds
            workers_cost = max(0, self.untuned.cost_gb_s - before.coordinator_gb * seconds)
            slot_seconds = workers_cost / before.worker_gb if before.worker_gb else 0
        added = after.task_seconds - before.task_seconds
        new_seconds = max(seconds / 2, seconds + added / max(1, slot_seconds / max(seconds, 1e-3)))
        slot_seconds = max(slot_seconds / 2, slot_seconds + added)
        return CostEstimate(after.coordinator_gb * new_seconds + after.worker_gb * slot_seconds, new_seconds)

    def predict_saving(self, overrides: ConfigOverrides) -> float:
        """Return the predicted saving as a fraction of the untuned cost."""
        untuned = self.predict_cost(ConfigOverrides()).cost_gb_s
        return 1 - self.predict_cost(overrides).cost_gb_s / untuned if untuned else 0

    def describe_forecast(self, overrides: ConfigOverrides) -> str:
        cost, seconds = self.predict_cost(overrides)
        return f"predicted for a whole run: {cost:.1f} GB·s in {seconds:.0f} s"

    def _sum_estimates(self, overrides: ConfigOverrides) -> StageResourceEstimate:
        engine = load_engine(self.cluster.engine)
        demands = [
            engine.estimate_stage_resources(
                stage,
                complete_profile(self.profiles.get((index, stage.name), Profile()), stage),
                {**overrides.launch, **overrides.statements.get(index, {})},
                self.cluster,
            )
            for index, plan in self.plans.items()
            for stage in plan
            if stage.roles
        ]
        busy = sum(demand.task_seconds for demand in demands)
        if not busy:
            return StageResourceEstimate(0, 0)
        worker_gb = sum(demand.worker_gb * demand.task_seconds for demand in demands) / busy
        return replace(demands[0], task_seconds=busy, worker_gb=worker_gb)


def complete_profile(profile: Profile, stage: Stage) -> Profile:
    """Return `profile` with unmeasured counters estimated from the catalog's table sizes."""
    size = stage.input_bytes or 0
    reduces = "reduce" in stage.roles and "map" not in stage.roles
    shuffled = int(size * _SHUFFLED_SHARE)
    read = shuffled if reduces else size
    tasks = profile.tasks or 1 + read // _TASK_BYTES
    assumed = Profile(
        tasks=tasks,
        cpu_seconds=read / _BYTES_PER_CPU_SECOND,
        shuffle_read_bytes=shuffled if "reduce" in stage.roles else 0,
        shuffle_write_bytes=int(read * _SHUFFLED_SHARE),
        spill_bytes=0,
        peak_task_bytes=read // tasks,
        broadcast_bytes=stage.held_bytes * _HASH_TABLE_EXPANSION,
        result_bytes=0,
    )
    measured = {field.name: value for field in fields(Profile) if (value := getattr(profile, field.name)) is not None}
    return replace(assumed, **measured)
