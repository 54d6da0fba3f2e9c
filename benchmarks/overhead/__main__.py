"""Each beside the stock operator, or the small store, in one run: warmed up, shuffled and repeated."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from statistics import median, quantiles

import sqlalchemy as sa

from benchmarks.harness import QUICK, SEED, Ledger, isolate_airflow_home
from benchmarks.overhead import parse, task
from tests.support.postgres import start_postgres

TASK_SECONDS = 30
SIZES = (1_000, 10_000 if QUICK else 100_000)

_RESAMPLES = 1000
_rng = random.Random(SEED)

Timings = dict[Hashable, list[float]]


def run_shuffled_rounds(
    arms: Sequence[Hashable], rounds: int, seconds_of: Callable[..., float], warm_up: int = 1
) -> Timings:
    timings = defaultdict(list)
    for _ in range(warm_up + rounds):
        for arm in _rng.sample(arms, len(arms)):
            timings[arm].append(seconds_of(arm))
    return {arm: values[warm_up:] for arm, values in timings.items()}


def estimate_interval(figure: Callable[..., float], *samples: Sequence[float]) -> tuple[float, list[float]]:
    """With a 95% bootstrap interval."""
    again = sorted(figure(*(_rng.choices(sample, k=len(sample)) for sample in samples)) for _ in range(_RESAMPLES))
    return round(figure(*samples), 4), [round(again[int(_RESAMPLES * tail)], 4) for tail in (0.025, 0.975)]


def time_tasks(home: Path, url: sa.URL) -> Timings:
    from airflow_dejavu.store import tables
    from benchmarks.fleet import open_store

    os.environ["AIRFLOW_CONN_DEJAVU_DEFAULT"] = f"postgres://{url.username}@{url.host}:{url.port}/{url.database}"
    database = sa.create_engine(open_store(url).url)

    def time_arm(arm: tuple[str, str]) -> float:
        if arm[1] != "first":
            return task.time_task(arm[0], tuned=arm[1] == "tuned")
        with database.begin() as connection:
            connection.execute(sa.update(tables.memos).values(noted_at=0))
        seconds = task.time_task(arm[0], tuned=True)
        with database.begin() as connection:
            connection.execute(sa.update(tables.memos).values(noted_at=2**40))
        return seconds

    arms = [(channel, kind) for channel in task.CHANNELS for kind in ("stock", "tuned", "first")]
    with task.start_engines_with_hits(home):
        return run_shuffled_rounds([arm for arm in arms if arm != ("spark-sql", "first")], 3 if QUICK else 9, time_arm)


def time_look_ups(new_database: Callable[[], sa.URL]) -> tuple[Timings, float]:
    from benchmarks.fleet import build_fleet, open_store
    from benchmarks.overhead.lookup import time_look_up, time_miss, time_until_start

    urls = {size: new_database() for size in SIZES}
    members = {size: build_fleet(url, size, SEED) for size, url in urls.items()}
    stores, near = {size: open_store(url) for size, url in urls.items()}, []

    def time_arm(arm: tuple[int, str]) -> float:
        store, member = stores[arm[0]], _rng.choice(members[arm[0]])
        if arm[1] == "whole":
            return time_until_start(store, member)
        if arm[1] == "miss":
            return time_miss(store, member)
        seconds, is_near = time_look_up(store, member)
        near.extend([is_near] * (arm[0] == SIZES[1]))
        return seconds

    timings = run_shuffled_rounds([(size, "bare") for size in SIZES], 1500, time_arm, warm_up=20)
    timings |= run_shuffled_rounds([(size, "whole") for size in SIZES], 400, time_arm, warm_up=20)
    timings |= run_shuffled_rounds([(size, "miss") for size in SIZES], 100, time_arm, warm_up=5)
    return timings, sum(near) / len(near)


def compute_p99(seconds: Sequence[float]) -> float:
    return quantiles(seconds, n=100)[98]


def main() -> None:
    ledger, figures = Ledger("overhead-quick" if QUICK else "overhead"), {}
    with isolate_airflow_home() as home, start_postgres() as new_database:
        # First, while this process has loaded nothing of ours that a DAG processor would not have.
        parses = ledger.get_or_measure(
            "parse",
            lambda: run_shuffled_rounds(parse.ARMS, 5 if QUICK else 25, lambda arm: parse.time_parsing(arm, home)),
        )
        tasks = ledger.get_or_measure("tasks", lambda: time_tasks(home, new_database()))
        look_ups, near = ledger.get_or_measure("look-ups", lambda: time_look_ups(new_database))

    def report_figure(name: str, estimated: tuple[float, list[float]]) -> None:
        figures[name], figures[f"{name}_interval"] = estimated

    added = {
        arm: estimate_interval(
            lambda ours, stock: (median(ours) - median(stock)) / TASK_SECONDS, seconds, tasks[arm[0], "stock"]
        )
        for arm, seconds in tasks.items()
        if arm[1] != "stock"
    }
    for (channel, kind), (share, interval) in sorted(added.items()):
        when = ", first run of the hour" * (kind == "first")
        print(f"{channel}{when}: adds {share} of a {TASK_SECONDS} s task {interval}")
    report_figure("task_overhead", max(added_share for arm, added_share in added.items() if arm[1] == "tuned"))
    report_figure("task_overhead_first", max(added_share for arm, added_share in added.items() if arm[1] == "first"))
    for name, arm in (("parse_ratio", "tuned"), ("parse_ratio_policy", "policy")):
        report_figure(
            name, estimate_interval(lambda ours, stock: median(ours) / median(stock), parses[arm], parses["stock"])
        )
    for name, kind in (("lookup", "bare"), ("whole_lookup", "whole"), ("miss_lookup", "miss")):
        small, large = (look_ups[size, kind] for size in SIZES)
        report_figure(
            f"{name}_growth", estimate_interval(lambda one, other: compute_p99(one) / compute_p99(other), large, small)
        )
        report_figure(f"{name}_p99_ms", estimate_interval(lambda seconds: 1000 * compute_p99(seconds), large))
    print(
        json.dumps(figures | {"stock_parse_seconds": round(median(parses["stock"]), 3), "near_share": round(near, 3)})
    )


main()
