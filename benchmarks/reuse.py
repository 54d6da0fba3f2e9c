"""The paper's experiment: how much profiling does reuse avoid on TPC-H, and how much of the saving does it keep?"""

import json
import math
import os
import random
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from pyhive import hive

from airflow_dejavu.embedded import tpch
from airflow_dejavu.embedded.hive import HiveCluster, hive_cluster, load_tpch
from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.model import ConfigOverrides, Endpoint, Profile, Request, Stage
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry, StageId, Store, Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup import decision, matching
from benchmarks.harness import QUICK, SEED, Ledger, estimate_reduction
from benchmarks.loop import SCRATCH, Loop, Measured, create_settings
from benchmarks.near import measure_borrowing

SCALE = float(os.environ.get("SCALE") or (0.1 if QUICK else 1))
QUERIES = (6, 14, 19) if QUICK else tuple(range(1, 23))
ARMS = ("everything", "exact", "ours")

_nearest = matching._find_nearest_entry


@dataclass(frozen=True)
class Tuned:
    """Where one arm left one query."""

    trial_seconds: float
    overrides: ConfigOverrides
    template: Template


class Experiment:
    def __init__(self, cluster: HiveCluster, ledger: Ledger) -> None:
        server = HiveServer2("embedded", lambda: hive.connect(cluster.host, cluster.port, database="tpch"))
        settings = create_settings(ledger.directory, cluster.shadow_queue, **cluster.sources)
        endpoint = Endpoint("embedded", "benchmark")
        requests = {number: Request(tpch.build_query(number, SEED), endpoint, database="tpch") for number in QUERIES}
        self.loop = Loop(server, settings, ledger, requests)
        with server.open_session(math.inf) as session:
            session.execute(f"CREATE DATABASE IF NOT EXISTS {SCRATCH}")
            session.execute("SELECT count(DISTINCT l_shipmode) FROM lineitem")  # warms up

    def tune(self, arm: str) -> dict[int, Tuned]:
        with ExitStack() as stack:
            if arm == "exact":
                stack.enter_context(mock.patch.object(matching, "_find_nearest_entry", _find_exact_entry))
                stack.enter_context(mock.patch.object(decision, "_COVERED", 1))
                stack.enter_context(mock.patch.object(decision, "find_unfamiliar_stages", _find_stages_without_setup))
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stores = {
                number: Store.from_directory(directory / str(number if arm == "everything" else 0))
                for number in QUERIES
            }
            seconds = {number: self._run_first_nights(stores[number], number) for number in QUERIES}
            for number, store in stores.items():
                self.loop.run_second_night(store, number)
            tuned = {}
            for number, store in stores.items():
                overrides = self.loop.look_up_task(store, number).composition.overrides
                tuned[number] = Tuned(seconds[number], overrides, self.loop.get_template(store, number))
            return tuned

    def _run_first_nights(self, store: Store, number: int) -> float:
        """The trial seconds spent until the query no longer misses."""
        if self.loop.look_up_task(store, number).outcome == "hit":
            return 0
        self.loop.run_first_night(store, number)
        return sum(trial.seconds for trial in self.loop.run_trials(store))

    def measure_fresh_runs(self, tuned: dict[str, dict[int, Tuned]]) -> dict[str, dict[int, tuple[float, float]]]:
        """Cost and seconds after tuning, in shuffled order. A setup that fails pays for the untuned rerun too."""
        expected = {(arm, n): query.overrides for arm in ARMS for n, query in tuned[arm].items()}
        expected |= {("defaults", number): ConfigOverrides() for number in QUERIES}
        order = random.Random(SEED).sample(list(expected), len(expected))
        runs: dict[tuple[str, int], Measured] = {
            (arm, number): self.loop.run("fresh", number, expected[arm, number]) for arm, number in order
        }
        totals: dict[str, dict[int, tuple[float, float]]] = {arm: {} for arm in ("defaults", *ARMS)}
        for (arm, number), run in runs.items():
            baseline = runs["defaults", number]
            assert run.failed or run.rows == baseline.rows, f"Q{number} gave other rows under {arm}"
            paid = [run, baseline] if run.failed else [run]
            totals[arm][number] = sum(measured.cost for measured in paid), sum(measured.seconds for measured in paid)
        return totals

    def compute_composition_loss(self, tuned: dict[int, Tuned]) -> float:
        """The share of containers' GB·s that a size for each vertex would save. Computed, as Hive has none."""
        engine, cluster = self.loop.server.identify()
        container, pairs = knobs.TEZ_CONTAINER.name, []
        for query in tuned.values():
            sized = []
            for stage in filter(lambda stage: stage.roles, query.template.plans[0]):
                profile = query.template.profiles.get((0, stage.name), Profile())
                own = engine.render_settings(
                    {container: engine.compute_stage_setup(stage, profile, cluster)[container].value}, cluster
                )
                sized.append((int(own.get(container, cluster.defaults[container])), profile.task_seconds or 0))
            pairs += [(max(sized)[0] * seconds, size * seconds) for size, seconds in sized]
        return estimate_reduction(pairs)[0]


def _find_exact_entry(stage: Stage, relatives: Sequence[Entry]) -> Entry | None:
    return _nearest(stage, [entry for entry in relatives if entry.signature == compute_signature(stage).key])


def _find_stages_without_setup(store: Store, context: TuningContext, matches: Sequence[matching.Match]) -> set[StageId]:
    return {match.stage_id for match in matches if match.entry is None}


def print_chart(tuned: dict[str, dict[int, Tuned]]) -> None:
    longest = max(query.trial_seconds for arm in ARMS for query in tuned[arm].values())
    print("Profiling seconds per query: █ spent on misses, ░ avoided by hits")
    for number in QUERIES:
        whole, spent = (tuned[arm][number].trial_seconds for arm in ("everything", "ours"))
        bar = "█" * round(50 * spent / longest) + "░" * round(50 * max(0, whole - spent) / longest)
        print(f"Q{number:<3}{bar:<51}{spent:5.0f} of {whole:.0f}")


def main() -> None:
    ledger = Ledger(f"reuse-sf{SCALE:g}")
    with tempfile.TemporaryDirectory(prefix="dejavu-bench-") as directory, hive_cluster(Path(directory)) as cluster:
        load_tpch(cluster, SCALE)
        experiment = Experiment(cluster, ledger)
        tuned = {arm: experiment.tune(arm) for arm in ARMS}
        fresh = experiment.measure_fresh_runs(tuned)
        context = experiment.loop.create_context(Store.from_directory(Path(directory, "store")), QUERIES[0])
        loss = experiment.compute_composition_loss(tuned["everything"])

    def estimate_avoided(arm: str) -> tuple[float, list[float]]:
        return estimate_reduction(
            [(tuned["everything"][n].trial_seconds, tuned[arm][n].trial_seconds) for n in QUERIES]
        )

    def estimate_saving(arm: str, figure: int) -> tuple[float, list[float]]:
        return estimate_reduction([(fresh["defaults"][n][figure], fresh[arm][n][figure]) for n in QUERIES])

    stages = [stage for query in tuned["everything"].values() for stage in query.template.plans[0] if stage.roles]
    savings = {arm: estimate_saving(arm, 0) for arm in ARMS}
    print_chart(tuned)
    templates = {number: query.template for number, query in tuned["everything"].items()}
    print("A container borrowed from another query's stage, by kinship and by orders of magnitude apart")
    for (kinship, distance), (pairs, short, excess) in measure_borrowing(context, templates).items():
        print(f"{kinship:<16}{distance:<12}{pairs:6} pairs {short:6.1%} too small {excess:+6.1%} memory")
    untried = [number for number in QUERIES if not tuned["ours"][number].trial_seconds]
    cheaper, cheaper_interval = estimate_reduction([(fresh["everything"][n][0], fresh["ours"][n][0]) for n in untried])
    figures = {
        "scale": SCALE,
        "queries": len(QUERIES),
        "stages": len(stages),
        "distinct_signatures": len({compute_signature(stage) for stage in stages}),
        "profiling_avoided": estimate_avoided("ours")[0],
        "profiling_avoided_interval": estimate_avoided("ours")[1],
        "profiling_avoided_exact": estimate_avoided("exact")[0],
        "saving_kept": round(savings["ours"][0] / savings["everything"][0], 3) if savings["everything"][0] else None,
        "saving_vs_defaults": savings["ours"][0],
        "saving_vs_defaults_interval": savings["ours"][1],
        "saving_vs_defaults_exact": savings["exact"][0],
        "saving_vs_defaults_everything": savings["everything"][0],
        "slowdown": -estimate_saving("ours", 1)[0],
        "composition_loss": loss,
        "borrowing_loss": -cheaper,
        "borrowing_loss_interval": [-bound for bound in reversed(cheaper_interval)],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
