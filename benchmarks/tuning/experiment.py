"""One engine's experiment: first nights, our trials, the peers' searches, and then fresh runs of every arm."""

import random
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster
from airflow_dejavu.model import ConfigOverrides, Endpoint, Request
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.candidate import create_forecaster
from airflow_dejavu.tuning.trials.comparison import compute_max_winning_seconds
from benchmarks.harness import QUICK, SEED, Ledger
from benchmarks.loop import Loop, Measured, Spent
from benchmarks.tuning.peers import PEERS, Progress, apply_to_all_statements, run_search
from benchmarks.tuning.rigs import Rig, Values
from benchmarks.tuning.workload import CHORES, SEARCHED

NAMES = tuple(chore.name for chore in CHORES)

_GIVEN_UP = 3  # times its untuned run, as in production
_SCREENED = 3


@dataclass(frozen=True)
class Results:
    first: dict[str, CostEstimate]
    fresh: dict[str, dict[str, CostEstimate]]  # by arm and task
    global_setup: Values
    trials: Sequence[Spent]
    trials_alone: Sequence[Spent]  # for the searched tasks, with no other task to share a cache with
    predicted: dict[str, float]  # saving against the generous defaults
    searches: dict[str, dict[str, list[Progress]]]  # by peer and task
    failed_runs: int


def create_loop(rig: Rig, benchmark: str) -> Loop:
    requests = {
        chore.name: Request(chore.sql, Endpoint(rig.name, "benchmark"), database=chore.database) for chore in CHORES
    }
    ledger = Ledger(f"{benchmark}-{rig.name}{'-quick' if QUICK else ''}")
    return Loop(rig.server, rig.settings, ledger, requests, rig.settle)


class Experiment:
    def __init__(self, rig: Rig) -> None:
        self.rig, self.loop, self.rng = rig, create_loop(rig, "tuning"), random.Random(SEED)
        self.first = {
            name: self.loop.run("first night", name, ConfigOverrides()) for name in self._shuffle_items(NAMES)
        }

    def run(self) -> Results:
        loop, whole, few = self.loop, self._prepare_store(NAMES), self._prepare_store(SEARCHED)
        trials, trials_alone = (
            loop.run_trials(store, lambda outcome: print(outcome, file=sys.stderr)) for store in (whole, few)
        )
        for store, names in ((whole, NAMES), (few, SEARCHED)):
            for name in names:
                loop.run_second_night(store, name)
        untuned = self._prepare_store(SEARCHED)
        searches: dict[str, dict[str, list[Progress]]] = {peer: {} for peer in PEERS}
        for peer, name in self._shuffle_items([(peer, name) for peer in PEERS for name in SEARCHED]):
            searches[peer][name] = run_search(loop, untuned, name, peer)

        ours = {name: loop.look_up_task(whole, name).overrides for name in NAMES}
        contexts = {name: loop.create_context(whole, name) for name in NAMES}
        arms = {
            "generous": dict.fromkeys(NAMES, ConfigOverrides()),
            "defaults": dict.fromkeys(NAMES, ConfigOverrides(self.rig.own_defaults)),
            "ours": ours,
            "ours alone": {name: loop.look_up_task(few, name).overrides for name in SEARCHED},
            **{peer: {name: steps[-1].best.overrides for name, steps in own.items()} for peer, own in searches.items()},
        }
        predicted = {name: self._create_forecaster(whole, name).predict_saving(ours[name]) for name in NAMES}
        # Tried first, as they are the likeliest to rule a global setup out.
        hungriest = [("best global", name) for name in sorted(NAMES, key=predicted.__getitem__)[:_SCREENED]]
        for setup in self.rig.global_setups:
            arms["best global"] = {name: apply_to_all_statements(contexts[name], setup) for name in NAMES}
            if all(
                self._is_within_time(arm, name, arms[arm][name]) for arm, name in [*hungriest, *self._order_runs(arms)]
            ):
                break
        runs = {
            arm: {name: self._run_fresh(name, overrides) for name, overrides in own.items()}
            for arm, own in arms.items()
        }
        return Results(
            {name: CostEstimate(run.cost, run.seconds) for name, run in self.first.items()},
            {
                arm: {name: self._compute_total_cost(name, run) for name, run in own.items()}
                for arm, own in runs.items()
            },
            setup,
            trials,
            trials_alone,
            predicted,
            searches,
            sum(run.failed for run in runs["ours"].values()),
        )

    def _prepare_store(self, names: Sequence[str]) -> Store:
        store = Store.from_directory(Path(tempfile.mkdtemp(dir=self.rig.settings.home)))
        for name in names:
            self.loop.run_first_night(store, name)
        return store

    def _order_runs(self, arms: dict[str, dict[str, ConfigOverrides]]) -> list[tuple[str, str]]:
        """A task's arms run next to each other, so that the machine's drift hits them alike."""
        rng = random.Random(SEED)
        tasks = rng.sample(NAMES, len(NAMES))
        return [(arm, name) for name in tasks for arm in rng.sample(list(arms), len(arms)) if name in arms[arm]]

    def _is_within_time(self, arm: str, name: str, overrides: ConfigOverrides) -> bool:
        run = self._run_fresh(name, overrides)
        usual = (
            max(self.first[name].seconds, self._run_fresh(name, ConfigOverrides()).seconds)
            if arm == "best global"
            else None
        )
        return usual is None or (not run.failed and run.seconds <= compute_max_winning_seconds(usual))

    def _run_fresh(self, name: str, overrides: ConfigOverrides) -> Measured:
        return self.loop.run("fresh", name, overrides, _GIVEN_UP * self.first[name].seconds + 10)

    def _compute_total_cost(self, name: str, run: Measured) -> CostEstimate:
        """A run that fails pays for the untuned rerun too."""
        if not run.failed:
            return CostEstimate(run.cost, run.seconds)
        rerun = self._run_fresh(name, ConfigOverrides())
        return CostEstimate((run.metrics.cost_gb_s or rerun.cost) + rerun.cost, run.seconds + rerun.seconds)

    def _create_forecaster(self, store: Store, name: str) -> Forecaster:
        forecaster = create_forecaster(
            self.loop.create_context(store, name).cluster, self.loop.get_template(store, name), None
        )
        return replace(forecaster, untuned=CostEstimate(self.first[name].cost, self.first[name].seconds))

    def _shuffle_items(self, items: Sequence[object]) -> list:
        return self.rng.sample(items, len(items))
