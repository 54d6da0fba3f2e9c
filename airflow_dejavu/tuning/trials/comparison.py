"""Decides whether a candidate beats the baseline: from counters first, then from executions in shuffled pairs."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Literal

from airflow_dejavu.model.metrics import is_warmer
from airflow_dejavu.store.cache import ScopedValues
from airflow_dejavu.tuning.lookup.composition import Aim
from airflow_dejavu.tuning.trials.shadow import Execution

Arm = Literal["baseline", "candidate"]
Finding = Literal["better", "unverifiable", "no gain", "slower", "differs", "starved"]

# Identical runs differ by a fifth. Less memory shows in one pair, which need only rule out a gross slowdown.
_MEMORY_PAIRS = 2
_MEMORY_GAIN = 0.9
_HELD_GAIN = 0.85  # in memory held on average, which a quick or slow run hardly changes
_GROSS_SLOWDOWN = 1.5
_SLACK_SECONDS = 2
# Any other gain must pass a paired t-test. The critical values for p = 0.003, by the number of pairs.
_CRITICAL_T = {4: 7.0, 6: 4.6, 8: 3.9}
_TIMED_GAIN = 0.95
_FILE_GROWTH = 2
_SLACK_FILES = 4


@dataclass(frozen=True)
class ComparisonResult:
    finding: Finding
    reason: str
    failed_sizes: ScopedValues = frozendict()  # at which the candidate ran out of memory


@dataclass(frozen=True)
class ProductionOutput:
    """An untuned production run, which can stand in for the baseline."""

    seconds: float
    cost_gb_s: float
    task_seconds: float
    granted: dict[str, int]


def compute_max_winning_seconds(baseline_seconds: float) -> float:
    return _GROSS_SLOWDOWN * baseline_seconds + _SLACK_SECONDS


def compare_with_production(candidate: Execution, production_output: ProductionOutput) -> ComparisonResult | None:
    """Return a result only if the candidate wins. Production ran at another time, so other cases need pairs."""
    files = candidate.production_files
    if files is None or _has_too_many_files(candidate.files, files) or candidate.resource_failures:
        return None
    # The run's time includes starting up, which could hide a slow query. Its tasks' time does not.
    if candidate.task_seconds is None or candidate.task_seconds > compute_max_winning_seconds(
        production_output.task_seconds
    ):
        return None
    baseline = Execution(production_output.seconds, production_output.cost_gb_s, production_output.granted, 0, (), 0)
    # Nor is the candidate credited with a start-up that only the run's cost includes.
    stretch = max(1, production_output.seconds / max(candidate.seconds, 1e-3))
    whole = replace(candidate, seconds=stretch * candidate.seconds, cost_gb_s=stretch * candidate.cost_gb_s)
    judged = _compare_by_memory({"baseline": [baseline], "candidate": [whole]})
    return ComparisonResult("better", f"{judged.reason} in production") if judged.finding == "better" else None


def compare_executions(execute: Callable[[Arm], Execution], aim: Aim, rng: random.Random) -> ComparisonResult:
    seen: dict[Arm, list[Execution]] = {"baseline": [], "candidate": []}
    verifiable = True
    if aim == "time":
        execute("baseline")  # the first execution pays for cold caches
    for _ in range(max(_CRITICAL_T) if aim == "time" else _MEMORY_PAIRS):
        for arm in rng.sample(list(seen), 2):
            seen[arm].append(execute(arm))
        if is_warmer(seen["candidate"][-1].cached_share, seen["baseline"][-1].cached_share):
            seen["baseline"][-1] = execute("baseline")
        baseline, candidate = seen["baseline"][-1], seen["candidate"][-1]
        if is_warmer(candidate.cached_share, baseline.cached_share):
            return ComparisonResult("no gain", "it found more in the server's cache than the baseline did")
        if candidate.resource_failures > baseline.resource_failures:
            return ComparisonResult("starved", "some of its tasks ran out of memory")
        if _has_too_many_files(candidate.files, baseline.files):
            return ComparisonResult("differs", f"it wrote {candidate.files} files instead of {baseline.files}")
        if verifiable and not candidate.has_same_output(baseline):
            if execute("baseline").has_same_output(baseline):
                return ComparisonResult("differs", "its output differs from the baseline's")
            verifiable = False
        if not (verifiable or aim == "memory"):
            return ComparisonResult("no gain", "unverifiable: two untuned runs gave different output")

        judgement = {"memory": _compare_by_memory, "time": _compare_by_time, "cache": _compare_by_slowdown}[aim](seen)
        if judgement.finding == "better" or (aim == "time" and _is_certain_loss(_compute_gains(seen))):
            break
    if judgement.finding == "better" and not verifiable:
        return ComparisonResult("unverifiable", f"two untuned runs gave different output; {judgement.reason}")
    return judgement


def _has_too_many_files(candidate: int, baseline: int) -> bool:
    return candidate > _FILE_GROWTH * baseline + _SLACK_FILES


def _select_quickest(seen: dict[Arm, list[Execution]]) -> list[Execution]:
    """Select the fastest execution of each arm, as noise only adds time."""
    return [min(executions, key=lambda execution: execution.seconds) for executions in seen.values()]


def _compare_by_slowdown(seen: dict[Arm, list[Execution]]) -> ComparisonResult:
    """For a setup that benefits other tasks, only the slowdown is checked."""
    baseline, candidate = _select_quickest(seen)
    finding: Finding = "slower" if candidate.seconds > compute_max_winning_seconds(baseline.seconds) else "better"
    return ComparisonResult(finding, f"it took {candidate.seconds:.1f} s instead of {baseline.seconds:.1f} s")


def _compare_by_memory(seen: dict[Arm, list[Execution]]) -> ComparisonResult:
    if (harm := _compare_by_slowdown(seen)).finding == "slower":
        return harm
    baseline, candidate = _select_quickest(seen)
    if candidate.granted:
        holds_less = any(value < baseline.granted.get(name, 0) for name, value in candidate.granted.items())
    else:
        holds_less = candidate.cost_gb_s * baseline.seconds <= _HELD_GAIN * baseline.cost_gb_s * candidate.seconds
    if not holds_less:
        return ComparisonResult("no gain", "the engine gave it about as much memory as before")
    better = candidate.cost_gb_s <= _MEMORY_GAIN * baseline.cost_gb_s
    return ComparisonResult("better" if better else "no gain", _describe_costs(baseline.cost_gb_s, candidate.cost_gb_s))


def _compare_by_time(seen: dict[Arm, list[Execution]]) -> ComparisonResult:
    before, after = (fmean(execution.seconds for execution in executions) for executions in seen.values())
    if after > compute_max_winning_seconds(before):
        return ComparisonResult("slower", f"it took {after:.1f} s instead of {before:.1f} s")
    gains = _compute_gains(seen)
    proven = len(gains) in _CRITICAL_T and fmean(gains) * math.sqrt(len(gains)) > _CRITICAL_T[len(gains)] * stdev(gains)
    costs = _describe_costs(*(fmean(execution.cost_gb_s for execution in executions) for executions in seen.values()))
    better = proven and fmean(gains) >= -math.log(_TIMED_GAIN)
    summary = f"{costs} over {len(gains)} pairs" if len(gains) > 1 else costs
    doubt = ", which could be luck" if fmean(gains) > 0 and not proven else ""
    return ComparisonResult("better" if better else "no gain", summary + doubt)


def _is_certain_loss(gains: list[float]) -> bool:
    """After one pair, the candidate is rejected only if it cost more."""
    return fmean(gains) <= (0 if len(gains) == 1 else -math.log(_TIMED_GAIN))


def _compute_gains(seen: dict[Arm, list[Execution]]) -> list[float]:
    pairs = zip(seen["baseline"], seen["candidate"], strict=True)
    return [math.log(max(baseline.cost_gb_s, 1e-6) / max(candidate.cost_gb_s, 1e-6)) for baseline, candidate in pairs]


def _describe_costs(baseline: float, candidate: float) -> str:
    return f"it cost {candidate:.1f} GB·s against {baseline:.1f}"
