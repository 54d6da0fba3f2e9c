"""Does any task that would have succeeded untuned fail, or write twice, when something breaks?"""

import json
import math
import os
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from pyhive import hive

from airflow_dejavu.embedded.hive import hive_cluster, load_tpch
from airflow_dejavu.embedded.spark import EmbeddedSpark
from airflow_dejavu.engines import Server
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from benchmarks.harness import QUICK, SEED, Ledger, isolate_airflow_home
from tests.support.postgres import start_postgres

_SCALE = 0.01
# With its usual ten connections, the embedded metastore deadlocks under fifty sessions.
_THRIFT_SERVER = {"spark.ui.enabled": "true", "spark.hadoop.datanucleus.connectionPool.maxPoolSize": "400"}
_THRIFT_SERVER["spark.hadoop.datanucleus.connectionPool.maxActive"] = "400"


def inject_each(
    faults: Sequence[Callable], server: Server, port: int, new_database: Callable[[], sa.URL], env: Mapping[str, str]
) -> Iterator[tuple[str, str | None]]:
    from benchmarks.faults.rig import open_rig

    def find_harm(fault: Callable) -> str | None:
        with open_rig(server, port, new_database, env) as fresh:
            return fault(fresh)

    for fault in random.Random(SEED).sample(faults, len(faults)):
        yield fault.__name__, Ledger("faults").get_or_measure(fault.__name__, partial(find_harm, fault))


def inject_faults(directory: Path, new_database: Callable[[], sa.URL]) -> Iterator[tuple[str, str | None]]:
    from benchmarks.faults import on_hive, on_spark, quick

    spark = EmbeddedSpark(directory / "spark")
    with spark.create_spark_sql("--master", "local[2]").open_session(math.inf) as session:
        for statement in [*spark.generate_tpch_tables(_SCALE), on_spark.CREATE_SHARED_TABLE]:
            session.execute(statement)
    with spark.start_thrift_server(_THRIFT_SERVER) as thrift:
        faults = quick.FAULTS + (() if QUICK else on_spark.FAULTS)
        yield from inject_each(faults, thrift.server, thrift.port, new_database, spark.env)
    if QUICK:
        return
    with hive_cluster(directory / "hive") as cluster:
        load_tpch(cluster, _SCALE)
        server = HiveServer2("embedded", lambda: hive.connect(cluster.host, cluster.port, database="tpch"))
        env = {"PATH": f"{cluster.bin}{os.pathsep}{os.environ['PATH']}"}
        yield from inject_each(on_hive.FAULTS, server, cluster.port, new_database, env)


def main() -> None:
    with isolate_airflow_home(), tempfile.TemporaryDirectory() as directory, start_postgres() as new_database:
        from benchmarks.faults.resumes import fail_statements

        resumes = dict(fail_statements(Path(directory, "resumes")))
        faults = {name: [harm] for name, harm in inject_faults(Path(directory), new_database)}
    for name, harms in [*sorted(faults.items()), *resumes.items()]:
        print(f"{name.replace('_', ' '):<60}{len(harms):>4}  {'; '.join(filter(None, harms)) or 'unharmed'}")
    counts = {"faults_tried": len(faults), "resumes_tried": sum(map(len, resumes.values()))}
    harmed_count = sum(bool(harm) for harms in (faults | resumes).values() for harm in harms)
    print(json.dumps(counts | {"tasks_harmed": harmed_count}))


main()
