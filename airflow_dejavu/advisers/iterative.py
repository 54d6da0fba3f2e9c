"""Tries a few values of one knob at a time, and keeps the cheapest before it moves to the next."""

import math
from collections.abc import Mapping, Sequence

from airflow_dejavu.advisers import Tried
from airflow_dejavu.advisers.searching import Range, SearchingAdviser

_STEPS = 4


class IterativeAdviser(SearchingAdviser):
    def propose(self, ranges: Mapping[str, Range], tried: Sequence[Tried]) -> Mapping[str, int]:
        untuned = Tried({name: value_range.default for name, value_range in ranges.items()}, None)
        best = min(tried, key=lambda tried: math.inf if tried.cost_gb_s is None else tried.cost_gb_s, default=untuned)
        steps = [{name: value} for name, value_range in ranges.items() for value in _list_candidate_values(value_range)]
        done = max(0, len(tried) - 1)
        return {**best.values, **(steps[done] if done < len(steps) else {})}


def _list_candidate_values(within: Range) -> list[int]:
    """In equal ratios, nearest to the default first."""
    ratio = (within.high + 1) / (within.low + 1)
    values = sorted({round((within.low + 1) * ratio ** (step / _STEPS)) - 1 for step in range(_STEPS + 1)})
    # The nearest stands for the default itself.
    return sorted(values, key=lambda value: abs(math.log((value + 1) / (within.default + 1))))[1:]
