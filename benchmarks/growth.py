"""Times cases on a small and a large input, side by side."""

import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean

from benchmarks.harness import estimate_reduction

Cases = Mapping[tuple[str, int], Callable[[], object]]  # by name and size; each name has the same two sizes


def run_program(program: str, *words: object, **env: str) -> bytes:
    command = [Path(sys.executable).with_name(program), *map(str, words)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, check=True).stdout


def measure_rounds(rounds: int, cases: Callable[[], Cases], rng: random.Random) -> dict[str, dict]:
    """Each round runs every case, shuffled. The first round only warms up."""
    seconds = defaultdict(list)
    for _ in range(rounds + 1):
        drawn = list(cases().items())
        rng.shuffle(drawn)
        for key, case in drawn:
            started = time.perf_counter()
            case()
            seconds[key].append(time.perf_counter() - started)
    results, sizes = {}, sorted({size for _, size in seconds})
    for name in sorted({name for name, _ in seconds}):
        small, large = (seconds[name, size][1:] for size in sizes)
        less, interval = estimate_reduction(list(zip(small, large, strict=True)))
        results[name] = {
            "small_ms": round(1000 * fmean(small)),
            "large_ms": round(1000 * fmean(large)),
            "worst_large_ms": round(1000 * max(large)),
            "growth": round(1 - less, 2),
            "interval": [round(1 - bound, 2) for bound in reversed(interval)],
        }
    return results


def find_largest(results: Mapping[str, dict], figure: str) -> dict:
    name = max(results, key=lambda result: results[result][figure])
    return {"name": name, **results[name]}


def print_results(results: Mapping[str, dict]) -> None:
    for name, figures in results.items():
        print(f"{name:42}{json.dumps(figures)}")
