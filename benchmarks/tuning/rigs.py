"""The engines, with generous defaults and the workload's tables."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import requests
from pyhive import hive

from airflow_dejavu.embedded.hive import hive_cluster, load_tpch
from airflow_dejavu.embedded.spark import EmbeddedSpark
from airflow_dejavu.engines import Server
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.model import MB
from airflow_dejavu.settings import Settings
from benchmarks.loop import SCRATCH, create_settings
from benchmarks.tuning.workload import CHORES, MART, SCALES

Values = Mapping[str, int]

_DYNAMIC = "hive.exec.dynamic.partition.mode"


@dataclass(frozen=True)
class Rig:
    name: str
    server: Server
    settings: Settings
    own_defaults: Mapping[str, str]  # the engine's, in place of the generous ones
    global_setups: Sequence[Values]  # cheapest first
    settle: Callable[[], None] = lambda: None  # waits for what a stopped run has left


@contextmanager
def start_hive() -> Iterator[Rig]:
    site = {_DYNAMIC: "nonstrict", "hive.query.results.cache.enabled": "false"}
    with (
        tempfile.TemporaryDirectory(prefix="dejavu-bench-") as directory,
        hive_cluster(Path(directory), True, site) as yarn,
    ):
        for database, scale in SCALES.items():
            load_tpch(yarn, scale, database)
        server = HiveServer2("embedded", lambda: hive.connect(yarn.host, yarn.port))
        _create_tables(server, [])

        def wait_until_idle() -> None:
            for _ in range(150):
                metrics = requests.get(f"{yarn.yarn_url}/ws/v1/cluster/metrics", timeout=10).json()["clusterMetrics"]
                if not metrics["allocatedMB"]:
                    return
                time.sleep(0.2)

        container, master = "hive.tez.container.size", "tez.am.resource.memory.mb"
        coarse = {master: 384, "tez.grouping.min-size": 256 * MB, "hive.exec.reducers.max": 3}
        setups = [coarse | {container: size} for size in (256, 384, 512, 640, 768, 1024, 2048)]
        defaults = {container: "1024", master: "1024"}
        yield Rig(
            "hive",
            server,
            create_settings(Path(directory), yarn.shadow_queue, **yarn.sources),
            defaults,
            setups,
            wait_until_idle,
        )


@contextmanager
def start_spark() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="dejavu-bench-") as directory:
        spark = EmbeddedSpark(Path(directory))
        tables = []
        for database, scale in SCALES.items():
            tables += [f"CREATE DATABASE {database}", f"USE {database}", *spark.generate_tpch_tables(scale)]
        _create_tables(spark.create_spark_sql("--master", "local[2]"), tables)
        executor, driver = "spark.executor.memory", "spark.driver.memory"
        sizes = sorted(product((512, 640, 768, 1024, 2048), repeat=2), key=sum)
        setups = [{executor: first, driver: second, "spark.sql.shuffle.partitions": 2} for first, second in sizes]
        server = spark.create_spark_sql("--conf", f"spark.hadoop.{_DYNAMIC}=nonstrict")
        yield Rig("spark", server, create_settings(Path(directory), ""), {executor: "1g", driver: "1g"}, setups)


def _create_tables(server: Server, tables: Sequence[str]) -> None:
    """Which also warms the engine up."""
    with server.open_session(math.inf) as session:
        for statement in (*tables, f"CREATE DATABASE {MART}", f"CREATE DATABASE {SCRATCH}"):
            session.execute(statement)
        for chore in CHORES:
            for statement in (f"USE {chore.database}", *chore.set_up):
                session.execute(statement)


RIGS = {"hive": start_hive, "spark": start_spark}
ENGINES = (os.environ.get("ENGINES") or " ".join(RIGS)).split()
