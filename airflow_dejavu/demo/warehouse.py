"""The demo's engines, each with TPC-H tables, a target table per query and a scratch database."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyhive import hive

from airflow_dejavu.embedded import tpch
from airflow_dejavu.embedded.hive import hive_cluster, load_tpch
from airflow_dejavu.embedded.spark import EmbeddedSpark
from airflow_dejavu.engines import Server
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.settings import Settings

SCRATCH = "dejavu_scratch"
APPENDING_QUERY = 1

_SPARK_SCALE = 0.3
_HIVE_SCALE = 0.1


@dataclass(frozen=True)
class Warehouse:
    production: Server
    planner: Server
    settings: Settings


def build_nightly_script(query: int) -> str:
    return f"INSERT {'INTO' if query == APPENDING_QUERY else 'OVERWRITE TABLE'} q{query}\n{tpch.build_query(query)}"


@contextmanager
def _start_spark(directory: Path, queries: Iterable[int]) -> Iterator[Warehouse]:
    spark = EmbeddedSpark(directory)
    _create_tables(spark.create_spark_sql("--master", "local[2]"), spark.generate_tpch_tables(_SPARK_SCALE), queries)
    with spark.start_thrift_server() as thrift:
        yield Warehouse(spark.create_spark_sql(), thrift.server, Settings(directory, lookup_timeout_seconds=60))


@contextmanager
def _start_hive(directory: Path, queries: Iterable[int]) -> Iterator[Warehouse]:
    with hive_cluster(directory / "hive", generous=True) as cluster:
        load_tpch(cluster, _HIVE_SCALE, database="default")
        server = HiveServer2(f"{cluster.host}:{cluster.port}", lambda: hive.connect(cluster.host, cluster.port))
        _create_tables(server, [], queries)
        settings = Settings(
            directory, shadow_queue=cluster.shadow_queue, lookup_timeout_seconds=60, yarn_url=cluster.yarn_url
        )
        yield Warehouse(server, server, settings)


def _create_tables(server: Server, tables: Iterable[str], queries: Iterable[int]) -> None:
    targets = [
        f"CREATE TABLE q{n} STORED AS PARQUET AS SELECT * FROM ({tpch.build_query(n)}) q LIMIT 0" for n in queries
    ]
    statements = [*tables, *targets, f"CREATE DATABASE {SCRATCH}"]
    with server.open_session(math.inf) as session:
        for statement in statements:
            session.execute(statement)


WAREHOUSES: Mapping[str, Callable[[Path, Iterable[int]], AbstractContextManager[Warehouse]]] = {
    "spark": _start_spark,
    "hive": _start_hive,
}
