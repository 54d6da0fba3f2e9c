"""Statistics of a template's recent runs: its untuned cost, and whether tuning slows it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean, median

from airflow_dejavu.model.metrics import is_warmer
from airflow_dejavu.store import RunSample

SLOWDOWN_LIMIT = 1.05

_RECENT = 10
_POOLED = 30
_COMPARABLE = 1.25  # in records read
# Identical runs differ by about a fifth. A template's own spread takes over as its runs add up.
_USUAL_NOISE = 0.2
_USUAL_NOISE_WEIGHT = 4
_SLACK_SECONDS = 2
_LEAST_TUNED_RUNS = 3
# In standard errors. The threshold is high because the test is repeated after every run.
_SUSPECT = 1.0
PROVEN = 3.0


@dataclass(frozen=True)
class History:
    samples: Sequence[RunSample]  # latest first
    setup_since: float = 0  # earlier tuned runs had a setup that has been revoked

    def estimate_untuned_cost(
        self, records: int | None, seconds: float, cached_share: float | None = None
    ) -> tuple[float, float] | None:
        """For a tuned run of this input and time, with its standard error."""
        untuned = [sample for sample in self._select_untuned(cached_share) if sample.cost_gb_s]
        if not untuned:
            return None
        alike = [sample for sample in untuned if _are_comparable(sample.records, records)][:_RECENT]
        costs = [sample.cost_gb_s or 0 for sample in alike or untuned[:1]]
        cost = fmean(costs)
        error = cost * _estimate_noise([math.log(cost) for cost in costs]) / math.sqrt(len(costs))
        if alike or not (records and untuned[0].records):
            return cost, error
        # Input size changes cost as it does time. The remaining difference in time is attributed to the setup.
        scale = median([1, records / untuned[0].records, seconds / max(untuned[0].seconds, 1)])
        return cost * scale, math.hypot(error * scale, cost * (scale - 1) / 2)

    def find_proven_slowdown(self) -> float | None:
        """How many times longer tuned runs take, if that is over the limit beyond noise."""
        ratio, certainty = self._compute_slowdown()
        return ratio if certainty > PROVEN else None

    def needs_control_run(self, rate: float) -> bool:
        """At the given rate, and sooner while there is nothing to compare with or a slowdown is suspected."""
        if not rate:
            return False
        streak = len(list(takewhile(lambda sample: sample.tuned, self.samples)))
        if streak < _LEAST_TUNED_RUNS:
            return streak >= 1 / rate - 1
        controls = len(self._select_comparable(tuned=False))
        unsettled = streak == len(self.samples) or (controls < _RECENT and self._compute_slowdown()[1] > _SUSPECT)
        return unsettled or streak >= 1 / rate - 1

    def _select_comparable(self, tuned: bool) -> list[RunSample]:
        latest = next((sample.records for sample in self.samples if sample.records), None)
        if tuned:
            current = [sample for sample in self.samples if sample.tuned and sample.ended_at >= self.setup_since]
        else:
            current = self._select_untuned(
                fmean([sample.cached_share or 0 for sample in self._select_comparable(tuned=True)] or [0])
            )
        return [sample for sample in current if _are_comparable(sample.records, latest)][:_POOLED]

    def _select_untuned(self, cached_share: float | None) -> list[RunSample]:
        """Select runs with at least `cached_share`: a warm cache is not caused by a setup, but bypassing one is."""
        return [
            sample for sample in self.samples if not sample.tuned and not is_warmer(cached_share, sample.cached_share)
        ]

    def _compute_slowdown(self) -> tuple[float, float]:
        return compute_pooled_slowdown([self])

    def compute_time_difference(self) -> tuple[float, float] | None:
        """Tuned runs less untuned ones, in logarithms, and its standard error."""
        tuned, untuned = (
            [math.log(sample.seconds + _SLACK_SECONDS) for sample in self._select_comparable(arm)]
            for arm in (True, False)
        )
        if len(tuned) < _LEAST_TUNED_RUNS or not untuned:
            return None
        difference = fmean(tuned) - fmean(untuned)
        error = _estimate_noise(tuned, untuned) * math.sqrt(1 / len(tuned) + 1 / len(untuned))
        return difference, error


def compute_pooled_slowdown(histories: Iterable[History]) -> tuple[float, float]:
    """How many times longer tuned runs take, and by how many standard errors that is over the limit."""
    estimates = list(filter(None, (history.compute_time_difference() for history in histories)))
    if not estimates:
        return 1, 0
    precision = sum(error**-2 for _, error in estimates)
    difference = sum(difference * error**-2 for difference, error in estimates) / precision
    return math.exp(difference), (difference - math.log(SLOWDOWN_LIMIT)) * math.sqrt(precision)


def _are_comparable(one: int | None, other: int | None) -> bool:
    return not one or not other or max(one, other) <= _COMPARABLE * min(one, other)


def _estimate_noise(*groups: Sequence[float]) -> float:
    """The pooled standard deviation of these logarithms."""
    squares = sum((value - fmean(group)) ** 2 for group in groups for value in group)
    freedom = sum(len(group) - 1 for group in groups)
    return math.sqrt((squares + _USUAL_NOISE_WEIGHT * _USUAL_NOISE**2) / (freedom + _USUAL_NOISE_WEIGHT))
