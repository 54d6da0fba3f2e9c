"""`make bench-samples`, on a Spark Thrift Server. The baseline is the exact query, in an open session there."""

import json
import math
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any

from airflow_dejavu.embedded.spark import EmbeddedSpark
from airflow_dejavu.engines import Rows, Server, Session
from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.samples import upkeep
from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.samples.estimator import Answer, estimate_query
from airflow_dejavu.samples.links import Links
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store
from benchmarks.harness import QUICK, SEED, Ledger, estimate_reduction
from benchmarks.samples import data, first_seen
from benchmarks.samples.data import Query

BUILDS = 1 if QUICK else 3
TIME_BOUNDS = (0.5, 1, 2)  # each build takes one
FIVE_PERCENT = Bounds(0.05, 0.95, None)
BUDGET_GB = 0.1
ENDPOINT = Endpoint("hiveserver2", "benchmark")
# For both arms: the JVM's optimising compiler, and as many partitions as cores.
SERVER = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=4",
    "spark.driver.memory": "4g",
    "spark.sql.shuffle.partitions": "2",
}


class Rig(ExitStack):
    """Spark is started only if a measurement is missing."""

    def __init__(self, directory: Path, statements: Sequence[str]) -> None:
        super().__init__()
        self.directory, self.statements, self._store = directory, statements, Store.from_directory(directory)

    @cached_property
    def spark(self) -> EmbeddedSpark:
        spark = EmbeddedSpark(self.directory)
        with spark.create_spark_sql("--master", "local[2]").open_session(math.inf) as session:
            for statement in self.statements:
                session.execute(statement)
        return spark

    @cached_property
    def server(self) -> Server:
        return self.enter_context(self.spark.start_thrift_server(SERVER)).server

    @cached_property
    def session(self) -> Session:
        return self.enter_context(self.server.open_session(math.inf))

    def load_settings(self) -> Settings:
        return Settings(self.directory, "dejavu_scratch", sample_budget_gb=BUDGET_GB, sample_from_gb=0.001)

    def store(self) -> Store:
        return self._store

    def connect(self, endpoint: Endpoint, shadow: bool = False) -> Server:
        return self.server

    def has_shadow_login(self, endpoint: Endpoint) -> bool:
        return False


def run_exact_query(rig: Rig, query: Query) -> tuple[Rows, float]:
    """The quicker of two runs."""
    session, seconds = rig.session, []
    for _ in range(1 if QUICK else 2):
        started = time.monotonic()
        rows = session.execute(query.sql)
        seconds.append(time.monotonic() - started)
    return rows, min(seconds)


def build_and_ask(rig: Rig, queries: Sequence[Query], number: int) -> dict[str, Any]:
    """With new random draws. The queries are asked once to warm up, and then in a new order."""
    with Links(rig, 3600) as links:

        def run_estimate(query: Query, bounds: Bounds = FIVE_PERCENT) -> Answer:
            return estimate_query(links, Request(query.sql, ENDPOINT), bounds)

        list(upkeep.drop_samples(links, links.store.families.list_ready()))
        links.store.families.delete_query_shapes()
        for query in queries:
            with suppress(ReplayNotAllowedError):  # which notes its columns
                run_estimate(query)
        started = time.monotonic()
        built = list(upkeep.build_samples(links, upkeep.plan_samples(links)))
        assert {outcome.verdict for outcome in built} == {"built"}, built
        seconds, bound = time.monotonic() - started, TIME_BOUNDS[number % len(TIME_BOUNDS)]
        for query in queries:
            run_estimate(query)
        answers = {
            query: run_estimate(query) for query in random.Random(f"{SEED} {number}").sample(queries, len(queries))
        }
        strata = {column for outcome in built for column in outcome.strata}
        return {
            "families": built,
            "seconds": seconds,
            "answers": answers,
            "timed": [(bound, run_estimate(query, Bounds(None, 0.95, bound))) for query in queries],
            "uniform": {
                query: count_uniform_groups(rig, query, answers[query]) for query in queries if query.key in strata
            },
            "sized": {
                sql: first_seen.size_query(links, Request(sql, ENDPOINT)) for sql in data.NEVER_RUN if not number
            },
        }


def count_uniform_groups(rig: Rig, query: Query, answer: Answer) -> int:
    """How many a uniform sample of as many rows finds."""
    drawn = f"rand() < {answer.sample_rows / data.ROWS}"
    return len(rig.session.execute(f"SELECT DISTINCT {query.key} FROM orders WHERE {query.where} AND {drawn}"))


def compute_coverage(truths: dict[Query, Rows], builds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Figures from rows that were all kept are exact. They are checked, and not counted."""
    held, per_answer, exact_figures, unbounded = defaultdict(list), [], 0, 0
    for query, answer in (item for build in builds for item in build["answers"].items()):
        keys, hits = int(bool(query.key)), []
        true = {tuple(row[:keys]): row[keys:] for row in truths[query]}
        for row in answer.rows:
            for kind, interval, truth in zip(query.kinds, row[keys:], true[tuple(row[:keys])], strict=True):
                if interval.low is None:
                    unbounded += 1
                elif interval.low == interval.high and math.isclose(interval.value, truth):
                    exact_figures += 1
                else:
                    hits.append(interval.low <= truth <= interval.high)
                    held[kind].append(hits[-1])
        per_answer.append((len(hits), len(hits) - sum(hits)))
    share, interval = estimate_reduction(per_answer)
    return {
        "coverage": share,
        "coverage_interval": interval,
        "estimates": sum(map(len, held.values())),
        "coverage_by_aggregate": {kind: [round(fmean(hits), 3), len(hits)] for kind, hits in sorted(held.items())},
        "exact_figures": exact_figures,
        "figures_without_bound": unbounded,
    }


def main() -> None:
    ledger, queries = Ledger(f"samples-{data.ROWS}"), data.build_workload()
    statements = ledger.get_or_measure("data", partial(data.generate_tables, ledger.directory / "data"))
    with tempfile.TemporaryDirectory(prefix="dejavu-bench-") as directory, Rig(Path(directory), statements) as rig:
        shuffled = random.Random(SEED).sample(queries, len(queries))
        exacts = ledger.get_or_measure("exact", lambda: {query: run_exact_query(rig, query) for query in shuffled})
        builds = [ledger.get_or_measure(["build", n], partial(build_and_ask, rig, queries, n)) for n in range(BUILDS)]
        rig.close()
        sized = dict([*builds[0]["sized"].items()][: 1 if QUICK else None])
        runs = [
            ledger.get_or_measure(
                ["never run", sql], lambda sql=sql: first_seen.measure_errors(rig.spark, rig.store(), sql, sized[sql])
            )
            for sql in sized
        ]

    truths, speedups = {query: rows for query, (rows, _) in exacts.items()}, []
    for query in queries:
        answers = [build["answers"][query] for build in builds]
        seconds = median(answer.seconds for answer in answers)
        speedups.append(exacts[query][1] / seconds)
        print(f"{exacts[query][1]:5.1f} s exact, {seconds:.2f} s from {answers[0].sample}: {query.sql}")
    rng = random.Random(SEED)
    resampled = quantiles((median(rng.choices(speedups, k=len(speedups))) for _ in range(2000)), n=40)
    stratified = [(len(truths[q]), len(it["answers"][q].rows), n) for it in builds for q, n in it["uniform"].items()]
    timed = defaultdict(list)
    for bound, answer in (item for build in builds for item in build["timed"]):
        timed[bound].append(answer.met)
    result = {
        "rows": data.ROWS,
        "builds": BUILDS,
        **compute_coverage(truths, builds),
        "speedup": round(median(speedups), 1),
        "speedup_interval": [round(resampled[0], 1), round(resampled[-1], 1)],
        "error_bounds_met": round(fmean(answer.met for build in builds for answer in build["answers"].values()), 3),
        "groups": sum(true for true, _, _ in stratified),
        "groups_lost": sum(true - group_count for true, group_count, _ in stratified),
        "groups_lost_uniform": sum(true - group_count for true, _, group_count in stratified),
        "time_bounds_met": round(fmean(met for results in timed.values() for met in results), 3),
        "time_bounds_met_by_seconds": {bound: round(fmean(results), 3) for bound, results in timed.items()},
        "build_seconds": [round(build["seconds"]) for build in builds],
        "families": [[family.strata, family.rows, family.bytes] for family in builds[0]["families"]],
        "never_run": {arm: first_seen.summarize_errors([run[arm] for run in runs]) for arm in runs[0]},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
