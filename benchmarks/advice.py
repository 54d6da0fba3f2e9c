"""Follows the advice on spills, parallelism and thin executors on real Spark: predicted against measured.

Each case is one spark-sql task. It runs once, `advise` reads that run's profiles, and its settings are taken word for
word. Then fresh runs with and without them are shuffled. The baseline is the task as it was.
"""

import json
import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import Hardware
from airflow_dejavu.embedded.spark import EmbeddedSpark
from airflow_dejavu.engines import Server
from airflow_dejavu.model import Endpoint, Request, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Run, Store
from airflow_dejavu.tuning.execution.adhoc import run_in_session
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.request import TuningRequest
from benchmarks.harness import QUICK, SEED, Ledger, estimate_reduction

REPEATS = 1 if QUICK else 3
THIN = {"spark.executor.cores": "1", "spark.cores.max": "2", "spark.scheduler.minRegisteredResourcesRatio": "1"}


def build_sort_query(rows: int) -> str:
    """A window, which sorts every row."""
    columns = [f"c{number}" for number in range(8)]
    hashes = ", ".join(f"xxhash64(id, {number}) AS {name}" for number, name in enumerate(columns))
    return f"""SELECT max(n ^ {" ^ ".join(columns)}) FROM (
        SELECT *, row_number() OVER (PARTITION BY id % {997 + SEED} ORDER BY id) AS n
        FROM (SELECT id, {hashes} FROM range({rows})))"""


def build_group_query(rows: int) -> str:
    return f"SELECT max(n) FROM (SELECT count(*) AS n FROM range({rows}) GROUP BY id % {9973 + SEED})"


class Case(NamedTuple):
    sql: str
    cluster: Mapping[str, str]  # its defaults


CASES = {
    "spills": Case(build_sort_query(3_000_000), {"spark.executor.memory": "512m"}),
    "parallelism": Case(
        build_group_query(1_000_000),
        {"spark.executor.memory": "1g", "spark.sql.shuffle.partitions": "1000", "spark.sql.adaptive.enabled": "false"},
    ),
    "thin executors": Case(build_group_query(40_000_000), {"spark.executor.memory": "1g", **THIN}),
}


def run_untuned(store: Store, server: Server, name: str, sql: str | Sequence[str]) -> tuple[Run, Any]:
    """Run a task in production, untuned. Gives the run, and its last statement's rows."""
    shared = not server.identify()[1].settings_at_launch
    request = Request(sql, Endpoint("hiveserver2" if shared else "spark-sql", "embedded"))
    job = TuningRequest(
        Task("advice", name), request, store, server, (lambda: server) if shared else None, mode="observe"
    )
    rows = run_in_session(Settings(Path()), job, math.inf, lambda line: None)
    return store.runs.find(task_id=name)[-1], rows


def measure_runs(store: Store, runs: Sequence[Run], **sources: str) -> None:
    while runs := collect_metrics(store, replace(Settings(Path(), metrics_patience_seconds=120), **sources), runs):
        time.sleep(0.3)


def create_server(spark: EmbeddedSpark, settings: Mapping[str, str]) -> Server:
    """With a small driver, whose cost would otherwise hide the executors'."""
    confs = {"spark.driver.memory": "640m", **settings}
    defaults = Path(spark.env["SPARK_HOME"], "conf/spark-defaults.conf").read_text()
    directory = spark.directory / f"conf-{time.monotonic_ns()}"
    directory.mkdir()
    (directory / "spark-defaults.conf").write_text(
        defaults + "".join(f"{key} {value}\n" for key, value in confs.items())
    )
    (directory / "log4j2.properties").symlink_to(Path(spark.env["SPARK_HOME"], "conf/log4j2.properties"))
    server = spark.create_spark_sql()
    server.launch = replace(server.launch, env={**spark.env, "SPARK_CONF_DIR": str(directory)})
    return server


def run_case(spark: EmbeddedSpark, kind: str, changes: Mapping[str, str]) -> dict[str, Any]:
    with TemporaryDirectory() as directory:
        store = Store.from_directory(Path(directory))
        run, rows = run_untuned(store, create_server(spark, {**CASES[kind].cluster, **changes}), kind, CASES[kind].sql)
        measure_runs(store, [run])
        [run] = store.runs.find()
        profiles = store.cache.get_template(run.cluster, run.template).profiles.values()
        findings = build_advice(store, store.open_reports(), Hardware())["findings"]
        store.release()
    return {
        "rows": rows,
        "cost_gb_s": run.cost_gb_s,
        "seconds": run.seconds,
        "spilled_mb": sum(profile.spill_bytes or 0 for profile in profiles) >> 20,
        "finding": next((finding for finding in findings if finding["kind"] == kind), None),
    }


def compare_costs(first: dict[str, Any], before: list[dict[str, Any]], after: list[dict[str, Any]]) -> dict[str, Any]:
    finding, result = first["finding"], {}
    for name, figure, predicted in (("cost", "cost_gb_s", "saving_gb_s"), ("time", "seconds", "saving_seconds")):
        saved, interval = estimate_reduction(
            [(one[figure], other[figure]) for one, other in zip(before, after, strict=True)]
        )
        result[name] = {
            "predicted": round(finding[predicted] / first[figure], 3),
            "measured": saved,
            "interval": interval,
        }
    return result | {
        "settings": finding["settings"],
        "baseline": {figure: round(fmean(run[figure] for run in before), 1) for figure in ("cost_gb_s", "seconds")},
        "spilled_mb": [max(run["spilled_mb"] for run in arm) for arm in (before, after)],
        "finding_gone": not any(run["finding"] for run in after),
        "outputs_equal": all(run["rows"] == first["rows"] for run in (*before, *after)),
    }


def main() -> None:
    ledger = Ledger("advice")
    with TemporaryDirectory(prefix="dejavu-bench-") as directory:
        spark = EmbeddedSpark(Path(directory))

        def run_arm(kind: str, changes: Mapping[str, str], repeat: object) -> dict[str, Any]:
            return ledger.get_or_measure([kind, repeat, changes, CASES[kind]], partial(run_case, spark, kind, changes))

        # These runs also warm up the file cache.
        first = {kind: run_arm(kind, {}, "advised") for kind in CASES}
        if missed := [kind for kind in CASES if not first[kind]["finding"]]:
            raise SystemExit(f"no finding of {', '.join(missed)}")
        order = [(kind, followed, repeat) for kind in CASES for followed in (False, True) for repeat in range(REPEATS)]
        random.Random(SEED).shuffle(order)
        runs = {arm: run_arm(arm[0], first[arm[0]]["finding"]["settings"] if arm[1] else {}, arm[2]) for arm in order}
    results = {}
    for kind in CASES:
        arms = ([runs[kind, followed, repeat] for repeat in range(REPEATS)] for followed in (False, True))
        results[kind.replace(" ", "_")] = compare_costs(first[kind], *arms)
    error = max(abs(result["cost"]["predicted"] - result["cost"]["measured"]) for result in results.values())
    print(json.dumps({"worst_cost_error": round(error, 3), **results}))


if __name__ == "__main__":
    main()
