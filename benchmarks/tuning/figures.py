"""From one engine's results to its figures."""

from collections.abc import Collection, Sequence
from statistics import median

from benchmarks.harness import estimate_reduction
from benchmarks.tuning.experiment import NAMES, Results
from benchmarks.tuning.workload import CHORES, SEARCHED, TPCH

_NEAR = 0.05


def estimate_saving(
    results: Results, arm: str, baseline: str, names: Collection[str] = NAMES
) -> tuple[float, list[float]]:
    return estimate_reduction(
        [(results.fresh[baseline][name].cost_gb_s, results.fresh[arm][name].cost_gb_s) for name in names]
    )


def compute_curve(results: Results, peer: str, names: Sequence[str] = SEARCHED) -> list[tuple[float, float]]:
    """Seconds and saving after each round of trials. These are the winning trials' own costs, which flatters a peer."""
    untuned = sum(results.fresh["generous"][name].cost_gb_s for name in names)
    return [
        (sum(task.seconds for task in tasks), 1 - sum(task.best.cost_gb_s or 0 for task in tasks) / untuned)
        for tasks in zip(*(results.searches[peer][name] for name in names), strict=True)
    ]


def compute_catch_up_seconds(results: Results, peer: str, names: Sequence[str] = SEARCHED) -> tuple[float, bool]:
    """And whether it did; if not, all the seconds that it took."""
    points, ours = compute_curve(results, peer, names), estimate_saving(results, "ours alone", "generous", names)[0]
    return next(((seconds, True) for seconds, saved in points if saved >= ours - _NEAR), (points[-1][0], False))


def compute_figures(results: Results) -> dict[str, object]:
    fresh, figures = results.fresh, {}
    compared = {
        "saving_vs_generous": ("generous", NAMES),
        "saving_vs_generous_held_out": ("generous", [chore.name for chore in CHORES if chore.held_out]),
        "saving_vs_defaults": ("defaults", NAMES),
        "saving_vs_best_global": ("best global", NAMES),
        "saving_vs_best_global_tpch": ("best global", [chore.name for chore in TPCH if chore.name in NAMES]),
    }
    for key, (baseline, names) in compared.items():
        if names:
            figures[key], figures[f"{key}_interval"] = estimate_saving(results, "ours", baseline, names)
    quicker, interval = estimate_reduction(
        [(fresh["generous"][name].seconds, fresh["ours"][name].seconds) for name in NAMES]
    )

    ours = sum(spent.seconds for spent in results.trials_alone)
    caught_up = {peer: compute_catch_up_seconds(results, peer) for peer in results.searches}
    best = min(caught_up, key=caught_up.__getitem__)
    by_task = [compute_catch_up_seconds(results, best, [name])[0] * len(SEARCHED) / ours for name in SEARCHED]
    # An execution that failed is charged as an untuned run.
    trial_cost = sum(trial.cost_gb_s or results.first[trial.task].cost_gb_s for trial in results.trials)
    nightly = sum(fresh["generous"][name].cost_gb_s - fresh["ours"][name].cost_gb_s for name in NAMES)
    errors = [abs(results.predicted[name] - estimate_saving(results, "ours", "generous", [name])[0]) for name in NAMES]
    return figures | {
        "best_global": results.global_setup,
        "slowdown": -quicker,
        "slowdown_interval": [-bound for bound in reversed(interval)],
        "failed_runs": results.failed_runs,
        "search_ratio": round(caught_up[best][0] / ours, 1),
        "search_ratio_is_lower_bound": not caught_up[best][1],
        "search_ratio_by_task": [round(ratio, 1) for ratio in by_task],
        "searched": {
            "ours": {"seconds": round(ours), "saving": estimate_saving(results, "ours alone", "generous", SEARCHED)[0]},
            **{
                peer: {
                    "seconds": round(compute_curve(results, peer)[-1][0]),
                    "saving": estimate_saving(results, peer, "generous", SEARCHED)[0],
                    "seconds_to_catch_up": round(seconds) if did else None,
                }
                for peer, (seconds, did) in caught_up.items()
            },
        },
        "trial_seconds": round(sum(trial.seconds for trial in results.trials)),
        "trial_executions": len(results.trials),
        "failed_executions": sum(trial.cost_gb_s is None for trial in results.trials),
        "payback_nights": round(trial_cost / nightly, 2),
        "prediction_error": round(median(errors), 3),
        "prediction_error_worst": round(max(errors), 3),
    }
