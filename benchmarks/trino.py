"""What do session properties save on Trino, on TPC-H tables with statistics and without?"""

import json
import math
import os
import random
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from airflow_dejavu.embedded import tpch
from airflow_dejavu.embedded.trino import EmbeddedTrino, start_trino
from airflow_dejavu.model import ConfigOverrides, Endpoint, Request
from airflow_dejavu.store import Store
from benchmarks.harness import QUICK, SEED, Ledger, estimate_reduction
from benchmarks.loop import SCRATCH, Loop, Measured, create_settings

SCALE = float(os.environ.get("SCALE") or (0.05 if QUICK else 0.5))
QUERIES = (3, 12) if QUICK else (1, 3, 5, 7, 9, 10, 12, 18)
HALVES = ("without_statistics", "with_statistics")  # schemas over the same files
ROUNDS = 1 if QUICK else 3
WARM_UPS = 1 if QUICK else 2

Pair = tuple[Measured, Measured]  # with the defaults, and as the look-up says


def load_tables(trino: EmbeddedTrino) -> None:
    with trino.create_server().open_session(math.inf) as session:
        session.execute(f"CREATE SCHEMA {SCRATCH}")
        for half in HALVES:
            for statement in (f"CREATE SCHEMA {half}", *trino.generate_tpch_tables(SCALE, half)):
                session.execute(statement)
        for table in tpch.TABLES:
            session.execute(f"ANALYZE with_statistics.{table}")


def run_fresh_round(loop: Loop, overrides_by_task: dict[str, ConfigOverrides], number: int) -> dict[str, Pair]:
    """Both arms are run even where nothing was promoted, so that the noise shows."""
    rng, pairs = random.Random(f"{SEED} {number}"), {}
    for task in rng.sample(list(overrides_by_task), len(overrides_by_task)):
        arms = {"defaults": ConfigOverrides(), "ours": overrides_by_task[task]}
        runs = {arm: loop.execute(task, arms[arm]) for arm in rng.sample(list(arms), 2)}
        assert not runs["ours"].failed, f"{task} failed when tuned"
        assert runs["ours"].rows == runs["defaults"].rows, f"{task} gave other rows when tuned"
        pairs[task] = runs["defaults"], runs["ours"]
    return pairs


def tune_tasks(loop: Loop, store: Store) -> tuple[dict[str, ConfigOverrides], int]:
    """What each task gets after its first night, and the seconds of all trials."""
    for task in loop.requests:
        loop.run_first_night(store, task)
    spent = loop.run_trials(store, partial(print, file=sys.stderr))
    return {task: loop.look_up_task(store, task).overrides for task in loop.requests}, round(
        sum(s.seconds for s in spent)
    )


def compute_figures(
    pairs: dict[str, list[Pair]], overrides_by_task: dict[str, ConfigOverrides], prefix: str = ""
) -> dict[str, object]:
    tasks = [task for task in pairs if task.startswith(prefix)]
    runs = [pair for task in tasks for pair in pairs[task]]
    saving, saving_interval = estimate_reduction([(before.cost, after.cost) for before, after in runs])
    quicker, quicker_interval = estimate_reduction([(before.seconds, after.seconds) for before, after in runs])
    return {
        "saving_vs_defaults": saving,
        "saving_vs_defaults_interval": saving_interval,
        "slowdown": -quicker,
        "slowdown_interval": [-bound for bound in reversed(quicker_interval)],
        "queries": len(tasks),
        "tuned": sum(bool(overrides_by_task[task]) for task in tasks),
        "default_cost_gb_s": round(sum(before.cost for before, _ in runs) / ROUNDS, 1),
    }


def main() -> None:
    ledger = Ledger(f"trino-sf{SCALE:g}")
    requests = {
        f"{half} Q{number}": Request(
            tpch.build_query(number, SEED), Endpoint("trino", "benchmark"), database=f"hive.{half}"
        )
        for half in HALVES
        for number in QUERIES
    }
    with (
        tempfile.TemporaryDirectory(prefix="dejavu-bench-") as directory,
        start_trino(Path(directory), quick_start=False) as trino,
    ):
        loop = Loop(trino.create_server(), create_settings(ledger.directory, ""), ledger, requests)

        @cache
        def warm_up() -> Loop:
            load_tables(trino)
            for task in WARM_UPS * list(requests):
                loop.execute(task, ConfigOverrides())
            return loop

        overrides_by_task, trial_seconds = ledger.get_or_measure(
            "tuned", lambda: tune_tasks(warm_up(), Store.from_directory(Path(directory)))
        )
        rounds = ledger.get_or_measure(
            "fresh", lambda: [run_fresh_round(warm_up(), overrides_by_task, n) for n in range(ROUNDS)]
        )

    pairs = {task: [round_pairs[task] for round_pairs in rounds] for task in requests}
    for task, overrides in overrides_by_task.items():
        own = compute_figures({task: pairs[task]}, overrides_by_task)
        summary = f"saving {own['saving_vs_defaults']:+.2f} of {own['default_cost_gb_s']:4} GB·s"
        print(f"{task:<24}{summary}, slowdown {own['slowdown']:+.2f}  {overrides.statements.get(0, 'untuned')}")
    halves = {half: compute_figures(pairs, overrides_by_task, f"{half} ") for half in HALVES}
    print(
        json.dumps(
            {"scale": SCALE, **compute_figures(pairs, overrides_by_task), "trial_seconds": trial_seconds, **halves}
        )
    )


if __name__ == "__main__":
    main()
