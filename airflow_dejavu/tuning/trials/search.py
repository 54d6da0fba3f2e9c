"""Runs an adviser that searches: ask, execute, tell."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from airflow_dejavu.advisers import Adviser, Question, Tried, ask_adviser, get_trial_count
from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster
from airflow_dejavu.errors import EngineError, StatementTimeoutError
from airflow_dejavu.model import ConfigOverrides, Setup
from airflow_dejavu.tuning.trials.comparison import compute_max_winning_seconds

_FORECAST_ERROR = 1.25


@dataclass(frozen=True)
class SearchStep:
    setups: Sequence[Setup]  # one per question
    overrides: ConfigOverrides
    cost_gb_s: float | None


def find_cheapest_step(steps: Sequence[SearchStep]) -> SearchStep:
    return min(steps, key=lambda step: math.inf if step.cost_gb_s is None else step.cost_gb_s)


@dataclass(frozen=True)
class Search:
    questions: Sequence[Question]
    forecaster: Forecaster
    untuned: CostEstimate  # as `execute` would give it
    inject: Callable[[Sequence[Setup]], ConfigOverrides]
    execute: Callable[[ConfigOverrides, float], CostEstimate]  # within so many seconds; raises EngineError

    def run_steps(self, adviser: Adviser) -> Iterator[SearchStep]:
        """The first is the untuned execution. Answers that come to the same settings share one execution."""
        steps = [SearchStep([{}] * len(self.questions), ConfigOverrides(), self.untuned.cost_gb_s)]
        yield steps[0]
        for _ in range(get_trial_count(adviser)):
            setups = ask_adviser(
                adviser, [self._build_question(number, steps) for number in range(len(self.questions))]
            )
            overrides = self.inject(setups)
            same = [step.cost_gb_s for step in steps if step.overrides == overrides]
            steps.append(
                SearchStep(
                    setups, overrides, same[0] if same else self._measure_cost(overrides, find_cheapest_step(steps))
                )
            )
            yield steps[-1]

    def _build_question(self, number: int, steps: Sequence[SearchStep]) -> Question:
        tried = [Tried({name: c.value for name, c in step.setups[number].items()}, step.cost_gb_s) for step in steps]
        return replace(self.questions[number], tried=tried)

    def _measure_cost(self, overrides: ConfigOverrides, best: SearchStep) -> float | None:
        """It is stopped once it is too slow, or has cost more than the best so far."""
        expected = self.untuned.cost_gb_s * (1 - self.forecaster.predict_saving(overrides))
        overtaken = _FORECAST_ERROR * self.untuned.seconds * (best.cost_gb_s or 0) / expected if expected else math.inf
        too_slow = compute_max_winning_seconds(self.untuned.seconds)
        try:
            return self.execute(overrides, min(overtaken, too_slow)).cost_gb_s
        except StatementTimeoutError:
            return max(expected, _FORECAST_ERROR * (best.cost_gb_s or 0)) if overtaken < too_slow else None
        except EngineError:
            return None
