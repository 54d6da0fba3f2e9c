"""The work that a hit adds to a task. Each task has a process of its own, forked from one that has loaded Airflow."""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

CHANNELS = {
    "spark-sql": ("apache.spark.operators.spark_sql", "SparkSqlOperator", "TunedSparkSqlOperator"),
    "beeline": ("apache.hive.operators.hive", "HiveOperator", "TunedHiveOperator"),
    "pyhive": ("common.sql.operators.sql", "SQLExecuteQueryOperator", "TunedSQLOperator"),
}
# With LIMIT 0 it is the same template, and Hive runs no job, whose noise would hide what is measured.
QUERY = "SELECT o_clerk, count(*) AS n FROM orders JOIN customer ON o_custkey = c_custkey GROUP BY o_clerk LIMIT {}"


def time_task(channel: str, tuned: bool, limit: int = 0, statements: int = 1) -> float:
    worker = multiprocessing.get_context("forkserver")
    stock = (f"airflow.providers.{module}" for module, _, _ in CHANNELS.values())
    worker.set_forkserver_preload(["airflow.sdk.execution_time.task_runner", *stock])
    with ProcessPoolExecutor(1, worker) as pool:
        return pool.submit(_run_task, channel, tuned, limit, statements).result()


@contextmanager
def start_engines_with_hits(directory: Path, lengths: Sequence[int] = (1,)) -> Iterator[None]:
    """With a hit on every channel, for scripts of so many statements.

    spark-sql is never started: its settings are just arguments.
    """
    from airflow_dejavu.embedded.hive import hive_cluster, load_tpch
    from airflow_dejavu.embedded.spark import EmbeddedSpark
    from airflow_dejavu.engines import load_engine
    from airflow_dejavu.provider.host import AirflowHost
    from tests.support.offline import PLAN
    from tests.support.tasks import promote_values

    with hive_cluster(directory / "hive") as cluster:
        load_tpch(cluster, 0.01)
        spark = EmbeddedSpark(directory / "spark").env
        address = {"host": cluster.host, "port": cluster.port, "schema": "tpch"}
        env = {
            "AIRFLOW__DEJAVU__CONTROL_RATE": "0",
            "SPARK_HOME": spark["SPARK_HOME"],
            "PATH": f"{cluster.bin}{os.pathsep}{spark['PATH']}",
            "AIRFLOW_CONN_BEELINE": json.dumps(address | {"conn_type": "hive_cli", "extra": {"use_beeline": True}}),
            "AIRFLOW_CONN_PYHIVE": json.dumps(address | {"conn_type": "hiveserver2"}),
        }
        with mock.patch.dict(os.environ, env):
            store = AirflowHost().store()
            for channel, statements in product(CHANNELS, lengths):
                time_task(channel, tuned=True, limit=10, statements=statements)
                run = store.runs.find()[-1]
                engine = load_engine(store.cache.get_cluster(run.cluster).engine)
                if channel == "spark-sql":
                    plan = engine.parse_plan(PLAN.format(size="200.0 MiB", extra="Project"))
                    plans = dict.fromkeys(range(statements), plan)
                    store.cache.save_plans(run.cluster, run.template, plans, {}, engine.heavy_operators, time.time())
                promote_values(store, engine, run, {name: knob.floor for name, knob in engine.knobs.items()})
            misses = len(store.runs.find())
            yield
            assert all(run.settings for run in store.runs.find()[misses:]), "some run was not tuned"


def _run_task(channel: str, tuned: bool, limit: int, statements: int) -> float:
    """Timed from where a worker has loaded Airflow and the stock operator."""
    module, stock_name, tuned_name = CHANNELS[channel]
    assert "airflow_dejavu.store" not in sys.modules, "its imports would not be timed"
    operator = getattr(import_module(f"airflow.providers.{module}"), stock_name)
    queries = [QUERY.format(limit)] * statements
    sql = ";\n".join(queries)
    options = {
        "spark-sql": {"sql": sql, "master": "yarn"},
        "beeline": {"hql": sql, "hive_cli_conn_id": "beeline", "schema": "tpch"},
        "pyhive": {"sql": queries, "conn_id": "pyhive"},
    }
    instance = SimpleNamespace(dag_id="dag", task_id=channel, run_id="run", map_index=-1, try_number=1, hostname="")
    with mock.patch("airflow.providers.apache.spark.hooks.spark_sql.SparkSqlHook.run_query"):
        started = time.perf_counter()
        if tuned:
            operator = getattr(import_module("airflow_dejavu"), tuned_name)
        operator(task_id=channel, **options[channel]).execute({"ti": instance, "logical_date": datetime.now(UTC)})
        return time.perf_counter() - started
