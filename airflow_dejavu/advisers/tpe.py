"""Searches with Optuna's tree-structured Parzen estimator."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec

lazy import optuna

from airflow_dejavu.advisers import Tried
from airflow_dejavu.advisers.searching import Range, SearchingAdviser
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.settings import Settings

_RANDOM_TRIALS = 5  # Optuna's own ten would be most of a search


class OptunaAdviser(SearchingAdviser):
    def __init__(self, settings: Settings, seed: int = 0) -> None:
        if find_spec("optuna") is None:
            raise DejavuError("the adviser `optuna` needs Optuna; install airflow-dejavu with its `optuna` extra")
        super().__init__(settings)
        self._seed = seed

    def propose(self, ranges: Mapping[str, Range], tried: Sequence[Tried]) -> Mapping[str, int]:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        space: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.IntDistribution(value_range.low, value_range.high, log=value_range.low > 0)
            for name, value_range in ranges.items()
        }
        seed = hash((self._seed, len(tried))) % 2**32
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
        failure = 2 * max((attempt.cost_gb_s or 0 for attempt in tried), default=0)
        for previous in tried:
            cost = failure if previous.cost_gb_s is None else previous.cost_gb_s
            study.add_trial(optuna.create_trial(params=dict(previous.values), distributions=space, value=cost))
        return study.ask(space).params
