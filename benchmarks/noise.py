"""How often is luck promoted, and how often is a real gain missed? Real executions, resampled."""

import json
import math
import multiprocessing
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import median, stdev

from scipy.stats import binomtest

from airflow_dejavu.engines import Engine
from airflow_dejavu.model import ConfigOverrides
from airflow_dejavu.tuning.lookup.composition import Aim
from airflow_dejavu.tuning.trials.comparison import ProductionOutput, compare_executions, compare_with_production
from airflow_dejavu.tuning.trials.runner import MAX_STRIKES
from airflow_dejavu.tuning.trials.shadow import Execution, build_execution
from benchmarks.harness import QUICK, SEED
from benchmarks.loop import Loop, Measured
from benchmarks.tuning.experiment import create_loop
from benchmarks.tuning.rigs import ENGINES, RIGS

_TASK = "q1_small"
_REPEATS = 4 if QUICK else 16
_CASES = 10_000
_LESS_MEMORY = 0.7
_MACHINES = {"quiet": 0, "noisy": 1}  # the most of a core that a neighbour takes during a run
# How the trial is judged, and whether production's run is tried as the baseline first.
_WAYS: dict[str, tuple[Aim, bool]] = {
    "against production": ("memory", True),
    "in pairs": ("memory", False),
    "on time alone": ("time", False),
}


def _keep_busy(share: float) -> None:
    while True:
        until = time.monotonic() + 0.1 * share
        while time.monotonic() < until:
            pass
        time.sleep(0.1 * (1 - share))


@contextmanager
def run_background_load(share: float) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=_keep_busy, args=(share,), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def repeat_runs(loop: Loop, machine: str) -> list[Measured]:
    rng, runs = random.Random(SEED), []
    for number in range(_REPEATS):
        with run_background_load(rng.uniform(0, _MACHINES[machine])):
            runs.append(loop.run(f"{machine} repeat {number}", _TASK, ConfigOverrides()))
    return runs


def is_promoted(engine: Engine, runs: Sequence[Measured], way: str, memory: float, rng: random.Random) -> bool:
    """A candidate whose time is the baseline's, and whose memory is this share of it. Retries count."""
    aim, checks_production_output = _WAYS[way]
    pool: list[Measured] = []

    def draw_run() -> Measured:
        if not pool:  # without replacement, as no two real executions are equal
            pool.extend(rng.sample(runs, len(runs)))
        return pool.pop()

    def execute_arm(arm: str) -> Execution:
        execution, share = build_execution(engine, draw_run().metrics, (), 0, {}), memory if arm == "candidate" else 1
        granted = {name: int(size * share) for name, size in execution.granted.items()}
        return replace(execution, cost_gb_s=execution.cost_gb_s * share, granted=granted, production_files=0)

    for _ in range(1 + MAX_STRIKES):
        if checks_production_output:
            run = draw_run()
            counters = build_execution(engine, run.metrics, (), 0, {})
            production_output = ProductionOutput(
                run.seconds, run.cost, counters.task_seconds or 0, dict(counters.granted)
            )
            if compare_with_production(execute_arm("candidate"), production_output):
                return True
        finding = compare_executions(execute_arm, aim, rng).finding
        if finding != "slower" or aim != "memory":
            break
    return finding == "better"


def estimate_rate(outcomes: Sequence[bool]) -> tuple[float, list[float]]:
    interval = binomtest(sum(outcomes), len(outcomes)).proportion_ci()
    return sum(outcomes) / len(outcomes), [round(bound, 4) for bound in interval]


def measure_engines() -> Iterator[tuple[str, Engine, list[Measured]]]:
    for name in ENGINES:
        with RIGS[name]() as rig:
            loop, engine = create_loop(rig, "tuning"), rig.server.identify()[0]
            runs = {machine: repeat_runs(loop, machine) for machine in _MACHINES}
        yield from ((f"{name}, {machine}", engine, own) for machine, own in runs.items())


def main() -> None:
    rng, false, power, spread = random.Random(SEED), {}, {}, {}
    for name, engine, runs in measure_engines():
        spread[name] = round(stdev(math.log(run.seconds) for run in runs), 3)
        print(
            f"{name}: {len(runs)} runs, median {median(run.seconds for run in runs):.1f} s, spread {spread[name]:.0%}"
        )
        for way, (aim, _) in _WAYS.items():
            false[name, way] = estimate_rate([is_promoted(engine, runs, way, 1, rng) for _ in range(_CASES)])
            line = f"  {way:<20} identical: {false[name, way][0]:.2%}"
            if aim == "memory":
                power[name, way] = estimate_rate(
                    [is_promoted(engine, runs, way, _LESS_MEMORY, rng) for _ in range(_CASES)]
                )
                line += f"   30% less memory: {power[name, way][0]:.2%}"
            print(line)
    worst, weakest = max(false.values()), min(power.values())
    headline = {"false_promotions": worst[0], "false_promotions_interval": worst[1]}
    print(json.dumps(headline | {"power": weakest[0], "power_interval": weakest[1], "spread": spread}))


if __name__ == "__main__":
    main()
