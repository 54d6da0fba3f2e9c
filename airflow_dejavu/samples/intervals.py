"""Closed-form intervals: Horvitz and Thompson's for totals, and the delta method for arithmetic on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from airflow_dejavu.samples.measures import Arithmetic, Measure, Quantile, Total
from airflow_dejavu.samples.statistics import Statistics

FEWEST_ROWS = 30  # fewer say too little about their own spread
_FEWEST_BEYOND_QUANTILE = 8

_Slopes = dict[Total | Quantile, float]


@dataclass(frozen=True)
class Interval:
    value: float | None  # None is NULL
    low: float | None  # both ends are None if too few rows were drawn to tell
    high: float | None

    @property
    def error(self) -> float:
        """The distance to its further end, as a share of the value."""
        if self.value is None or self.low is None or self.high is None:
            return math.inf
        reach = max(self.value - self.low, self.high - self.value)
        return reach / abs(self.value) if self.value else math.inf if reach else 0

    def __str__(self) -> str:
        if self.value is None:
            return "NULL"
        if self.low is None or self.high is None:
            return f"{self.value:,.6g} (no bound)"
        if self.low == self.high:
            return f"{self.value:,.15g}"
        digits = max(0, 2 - math.floor(math.log10(self.high - self.low)))  # more would be noise
        return f"{self.value:,.{digits}f} ({self.low:,.{digits}f} to {self.high:,.{digits}f})"


class Reading(NamedTuple):
    interval: Interval
    error: float
    likely_error: float  # finite even where there is no interval, to tell how many more rows it needs


def read_interval(measure: Measure, row: Mapping[str, float | None], asked: Statistics, complete: bool) -> Reading:
    """`complete` says that a group without a drawn row has no row in the table either."""
    value, slopes = _linearise_measure(measure, row, asked)
    if row["heaviest"] == 1 or (complete and row["heaviest"] is None):
        return Reading(Interval(value, value, value), 0, 0)
    numbers = {leaf: asked.leaves[leaf] for leaf in slopes}
    drawn = min((_count_effective_rows(leaf, row[f"drawn{n}"] or 0) for leaf, n in numbers.items()), default=0)
    totals = [(n, slopes[leaf]) for leaf, n in numbers.items() if isinstance(leaf, Total)]
    terms = [one * other * (row[f"cov{min(a, b)}_{max(a, b)}"] or 0) for a, one in totals for b, other in totals]
    below = above = asked.z * math.sqrt(max(0, sum(terms)))
    # Rows that all agree say nothing of those not drawn.
    known = drawn >= FEWEST_ROWS and (not terms or sum(terms) > 1e-12 * sum(map(abs, terms)))
    for leaf, n in numbers.items():
        if isinstance(leaf, Quantile):  # its covariance with the others is unknown, so margins add up
            middle, low, high = row[f"value{n}"], row[f"low{n}"], row[f"high{n}"]
            if middle is None or low is None or high is None:
                known = False
                continue
            moves = slopes[leaf] * (low - middle), slopes[leaf] * (high - middle)
            below, above = below - min(moves), above + max(moves)
    if value is not None and known and math.isfinite(value + below + above):
        interval = Interval(value, value - below, value + above)
        return Reading(interval, interval.error, interval.error)
    return Reading(Interval(value, None, None), math.inf, asked.z / math.sqrt(drawn + 1))


def _count_effective_rows(leaf: Total | Quantile, drawn: float) -> float:
    if isinstance(leaf, Total):
        return drawn
    return drawn * min(1, min(leaf.share, 1 - leaf.share) * FEWEST_ROWS / _FEWEST_BEYOND_QUANTILE)


def _linearise_measure(
    measure: Measure, row: Mapping[str, float | None], asked: Statistics
) -> tuple[float | None, _Slopes]:
    """Its value, and how that moves with each total and quantile in it."""
    if isinstance(measure, Total | Quantile):
        value = row[f"value{asked.leaves[measure]}"]
        return (value or 0.0) if isinstance(measure, Total) and measure.is_count else value, {measure: 1.0}
    if not isinstance(measure, Arithmetic):
        return measure, {}
    (left, of_left), (right, of_right) = (
        _linearise_measure(measure.left, row, asked),
        _linearise_measure(measure.right, row, asked),
    )
    if left is None or right is None or {"/": right, "nullif": left}.get(measure.operator) == 0:
        return None, of_left | of_right
    match measure.operator:
        case "*":
            value, by_left, by_right = left * right, right, left
        case "/":
            value, by_left, by_right = left / right, 1 / right, -left / right / right
        case "-":
            value, by_left, by_right = left - right, 1, -1
        case _:  # NULLIF has 0 on its right
            value, by_left, by_right = left + right, 1, 1
    return value, {
        leaf: by_left * of_left.get(leaf, 0) + by_right * of_right.get(leaf, 0) for leaf in of_left | of_right
    }
