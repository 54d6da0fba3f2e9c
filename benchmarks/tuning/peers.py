"""The other tuners. Each searches one task at a time, from its untuned run, without checking outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from airflow_dejavu.advisers import Adviser, Tried
from airflow_dejavu.advisers.forecast import CostEstimate
from airflow_dejavu.advisers.iterative import IterativeAdviser
from airflow_dejavu.advisers.searching import Range, SearchingAdviser
from airflow_dejavu.advisers.tpe import OptunaAdviser
from airflow_dejavu.errors import EngineError, StatementTimeoutError
from airflow_dejavu.model import ConfigOverrides, Setup
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.candidate import create_candidate_builder, create_forecaster
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.trials.search import Search, SearchStep, find_cheapest_step
from benchmarks.harness import QUICK, SEED
from benchmarks.loop import Loop

_SETTINGS = Settings(Path(), search_trials=2 if QUICK else 15)


class Cfo(SearchingAdviser):
    """FLAML's cost-frugal local search."""

    def __init__(self, settings: Settings, seed: int) -> None:
        super().__init__(settings)
        self._seed = seed
        self._searcher: Any = None

    def propose(self, ranges: Mapping[str, Range], tried: Sequence[Tried]) -> Mapping[str, int]:
        from flaml import tune
        from flaml.tune.searcher.blendsearch import CFO

        # It takes a dot in a name for nesting.
        names = {f"knob{number}": name for number, name in enumerate(ranges)}
        if self._searcher is None:
            space = {key: tune.lograndint(ranges[name].low, ranges[name].high + 1) for key, name in names.items()}
            start = {key: ranges[name].default for key, name in names.items()}
            self._searcher = CFO("cost", "min", space, low_cost_partial_config=start, seed=self._seed)
            self._last = self._searcher.suggest("0")
        cost = tried[-1].cost_gb_s or 2 * max(attempt.cost_gb_s or 0 for attempt in tried)
        result = {"cost": cost, "config": self._last, **{f"config/{key}": v for key, v in self._last.items()}}
        self._searcher.on_trial_complete(str(len(tried) - 1), result)
        self._last = next(filter(None, (self._searcher.suggest(str(len(tried))) for _ in range(100))))
        return {name: int(self._last[key]) for key, name in names.items()}


PEERS: Mapping[str, Callable[[int], Adviser]] = {
    "Optuna TPE": lambda seed: OptunaAdviser(_SETTINGS, seed),
    "FLAML CFO": lambda seed: Cfo(_SETTINGS, seed),
    "iterative": lambda seed: IterativeAdviser(_SETTINGS),
}


@dataclass(frozen=True)
class Progress:
    """After one more trial."""

    seconds: float  # of all trials so far
    best: SearchStep


def apply_to_all_statements(context: TuningContext, values: Mapping[str, int]) -> ConfigOverrides:
    """Just as they are: no margin, and nothing of the model's."""
    engine, cluster = context.engine, context.cluster
    changed = {name: value for name, value in values.items() if value != cluster.defaults[name]}
    at_launch = {name: value for name, value in changed.items() if context.is_set_at_launch(engine.knobs[name])}
    settings = engine.render_settings(
        {name: value for name, value in changed.items() if name not in at_launch}, cluster
    )
    statements = {statement.index: settings for statement in context.script.tunable if settings}
    return ConfigOverrides(engine.render_settings(at_launch, cluster), statements)


def run_search(loop: Loop, store: Store, task: str, peer: str) -> list[Progress]:
    """`store` holds the task's first night, and no setup."""
    context, template = loop.create_context(store, task), loop.get_template(store, task)
    first, spent = loop.run("first night", task, ConfigOverrides()), []

    def execute_overrides(overrides: ConfigOverrides, seconds: float) -> CostEstimate:
        run = loop.execute(task, overrides, seconds)
        spent.append(run.seconds)
        if run.failed:
            raise StatementTimeoutError if run.stopped else EngineError
        return CostEstimate(run.cost, run.seconds)

    class Resumable(Search):
        def _measure_cost(self, overrides: ConfigOverrides, best: SearchStep) -> float | None:
            def measure_step() -> tuple[float | None, float]:
                return Search._measure_cost(self, overrides, best), spent.pop()

            cost, seconds = loop.ledger.get_or_measure([peer, task, asdict(overrides)], measure_step)
            spent.append(seconds)
            return cost

    def build_overrides(setups: Sequence[Setup]) -> ConfigOverrides:
        return apply_to_all_statements(
            context, {name: choice.value for setup in setups for name, choice in setup.items()}
        )

    untuned = CostEstimate(first.cost, first.seconds)
    forecaster = replace(create_forecaster(context.cluster, template, None), untuned=untuned)
    adviser, steps, progress = PEERS[peer](1000 * SEED + list(loop.requests).index(task)), [], []
    for step in Resumable(
        create_candidate_builder(store, context, template).questions,
        forecaster,
        untuned,
        build_overrides,
        execute_overrides,
    ).run_steps(adviser):
        steps.append(step)
        progress.append(Progress(sum(spent), find_cheapest_step(steps)))
    return progress
