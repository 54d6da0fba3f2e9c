"""Probes the smallest sample, and goes on to the family and size that meet the bounds."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.samples.intervals import Reading
from airflow_dejavu.samples.reading import Sample
from airflow_dejavu.store import Family

_AIM = 0.9  # of the error bound, as the probe's own spread is an estimate too
_TIME_MARGIN = 1.5


@dataclass(frozen=True)
class Group:
    keys: Sequence[object]
    readings: Sequence[Reading]
    heaviest: float  # of its rows' weights


@dataclass(frozen=True)
class Probe:
    sample: Sample
    groups: Sequence[Group]
    seconds: float
    complete: bool  # no group can be missing

    @property
    def error(self) -> float:
        errors = (reading.error for group in self.groups for reading in group.readings)
        return max(errors, default=0 if self.complete else math.inf)

    def predict_error(self, larger: Sample) -> float:
        """Variance goes with a row's weight less one."""
        shrink = self.sample.cap / larger.cap
        errors = (
            reading.likely_error * math.sqrt(max(0, group.heaviest * shrink - 1) / (group.heaviest - 1))
            for group in self.groups
            for reading in group.readings
            if 1 < group.heaviest < math.inf and reading.likely_error < math.inf
        )
        return max(errors, default=2 * math.sqrt(shrink))  # it drew no row that counts


def search_samples(families: Sequence[Family], bounds: Bounds, started: float, run: Callable[[Sample], Probe]) -> Probe:
    target, probes = bounds.error or 0, list[Probe]()

    def fits_time_bound(sample: Sample) -> bool:
        left = (bounds.seconds or math.inf) - (time.monotonic() - started)
        return not probes or _TIME_MARGIN * _predict_seconds(probes, sample) <= left

    def find_sufficient_samples(probe: Probe) -> list[Sample]:
        return [sample for sample in probe.sample.list_larger_samples() if probe.predict_error(sample) <= _AIM * target]

    for family in families:
        if fits_time_bound(Sample(family, 0)):
            probes.append(run(Sample(family, 0)))
            if probes[-1].error <= target:
                return probes[-1]
            if find_sufficient_samples(probes[-1]):
                break
    best = min(probes, key=lambda probe: (not find_sufficient_samples(probe), _predict_least_error(probe)))
    while best.error > target:
        expected = [*find_sufficient_samples(best), None][0]
        reachable = [
            sample
            for sample in best.sample.list_larger_samples()
            if fits_time_bound(sample) and (not expected or sample.cap <= expected.cap)
        ]
        if not reachable:
            break
        probes.append(best := run(reachable[-1]))
    return best


def _predict_least_error(probe: Probe) -> float:
    return min(map(probe.predict_error, probe.sample.list_larger_samples()), default=probe.error)


def _predict_seconds(probes: Sequence[Probe], sample: Sample) -> float:
    """Until two sizes have run, half of the time is taken to grow with the rows."""
    last = probes[-1]
    per_row = last.seconds / max(last.sample.rows, 1) / 2
    if smaller := [probe for probe in probes if 2 * probe.sample.rows < last.sample.rows]:
        fitted = (last.seconds - smaller[-1].seconds) / (last.sample.rows - smaller[-1].sample.rows)
        per_row = max(fitted, per_row / 2)
    return last.seconds + per_row * max(0, sample.rows - last.sample.rows)
