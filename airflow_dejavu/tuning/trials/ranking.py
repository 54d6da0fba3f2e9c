"""Which misses are worth a trial, and in what order."""

import heapq
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from airflow_dejavu.advisers.model import ModelAdviser
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Store, TrialRequest
from airflow_dejavu.tuning.candidate import create_forecaster, propose_candidate
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.composition import estimate_stage_weight
from airflow_dejavu.tuning.lookup.matching import load_cached_entries, match_stages

_DAY = 86400
_RUNS_PER_TRIAL = 2
_REPAID_WITHIN_DAYS = 30
_LEAST_SAVING = 0.1  # what a trial can prove, whatever the forecast
_SHORT_SECONDS = 60
_NEGLIGIBLE = 1 / 2000  # of what all tasks cost in a day


@dataclass(frozen=True)
class _ExpectedGain:
    """What tuning one miss would bring. Nothing, for one that has not been measured."""

    seconds: float = 0
    cost_gb_s: float = 0
    daily_saving: float = 0
    kinds: Mapping[Hashable, float] = field(default_factory=dict)  # of stage without a setup, by share of their work


def rank_trial_requests(store: Store, misses: Sequence[TrialRequest]) -> Iterator[tuple[TrialRequest, str]]:
    """Each with the reason, if any, why its trial would not pay.

    First come those that someone asked for. Then, again and again, the one whose stages stand for the most saving that
    is still uncovered, in all queued tasks together, per second of its trial.
    """
    stakes = [_estimate_gain(store, miss) for miss in misses]
    uncovered: Counter[Hashable] = Counter()
    for stake in stakes:
        uncovered.update({kind: share * stake.daily_saving for kind, share in stake.kinds.items()})
    daily_cost = max(day["cost_gb_s"] for day in store.open_reports().list_days(7))

    def compute_gain(stake: _ExpectedGain) -> float:
        return max(stake.daily_saving, sum(uncovered[kind] for kind in stake.kinds))

    def get_sort_key(number: int) -> tuple[bool, float, int]:
        return not misses[number].forced, -compute_gain(stakes[number]) / max(stakes[number].seconds, 1), number

    waiting = sorted(map(get_sort_key, range(len(misses))))
    while waiting:
        *_, number = listed = heapq.heappop(waiting)
        if (current := get_sort_key(number)) != listed:
            heapq.heappush(waiting, current)
            continue
        miss, stake = misses[number], stakes[number]
        reason = "" if miss.forced else _find_skip_reason(stake, compute_gain(stake), daily_cost)
        yield miss, reason
        if not reason and miss.not_before <= time.time():
            for kind in stake.kinds:
                del uncovered[kind]


def _find_skip_reason(stake: _ExpectedGain, daily_gain: float, daily_cost: float) -> str:
    if daily_gain * _REPAID_WITHIN_DAYS < _RUNS_PER_TRIAL * stake.cost_gb_s:
        return f"it runs too rarely to repay a trial within {_REPAID_WITHIN_DAYS} days"
    if stake.cost_gb_s and stake.seconds < _SHORT_SECONDS and daily_gain < _NEGLIGIBLE * daily_cost:
        return f"it is too short to matter: it could save {daily_gain:.1f} of the {daily_cost:.0f} GB·s used in a day"
    return ""


def _estimate_gain(store: Store, miss: TrialRequest) -> _ExpectedGain:
    run = store.runs.find_latest_success(miss.cluster, miss.template)
    if not (run and run.cost_gb_s and miss.request):
        return _ExpectedGain()
    template = store.cache.get_template(miss.cluster, miss.template)
    saving, work = _LEAST_SAVING, Counter[Hashable]()
    with suppress(Exception):  # one miss must not end the night; its turn will show what is wrong
        context = TuningContext.from_store(store, miss.cluster, miss.request)
        overrides = propose_candidate(store, context, template, ModelAdviser()).composition.overrides
        saving = max(saving, create_forecaster(context.cluster, template, run).predict_saving(overrides))
        matches = match_stages(context, template, load_cached_entries(store, context, template))
        for match in {match.stage_id: match for match in matches if match.entry is None}.values():
            signature = compute_signature(match.stage)
            kind = miss.cluster, signature.get_operator_kinds(context.engine.heavy_operators), signature.magnitude
            work.update({kind: estimate_stage_weight(template, match)})
    history = store.runs.get_history(miss.cluster, miss.template)
    runs_per_day = len(history) / max(1, (time.time() - history[-1].ended_at) / _DAY)
    shares = {kind: seconds / work.total() for kind, seconds in work.items()}
    return _ExpectedGain(run.seconds, run.cost_gb_s, runs_per_day * run.cost_gb_s * saving, shares)
