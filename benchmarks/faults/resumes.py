"""Fails statements of tuned scripts, and compares every table with what the stock operator leaves."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from airflow_dejavu.embedded.hive import hive_cluster
from airflow_dejavu.embedded.spark import EmbeddedSpark
from benchmarks.faults.rig import Harm
from benchmarks.harness import QUICK, SEED, Ledger
from tests.support import stalls
from tests.support.channels import (
    SMALL_THRIFT_SERVER,
    Channel,
    HiveChannel,
    SparkSqlChannel,
    ThriftChannel,
    build_faults_jar,
    build_hive_faults_jar,
)
from tests.support.resume import find_harms, generate_script, get_query_indexes

type Results = Iterator[tuple[str, list[Harm]]]

_PREFIXES = ("INSERT INTO", "INSERT OVERWRITE TABLE")


def fail_statements(directory: Path) -> Results:
    """Most failures are on a Thrift Server, where one takes seconds; an application or a Tez session takes 30."""
    spark = EmbeddedSpark(directory / "spark")
    with spark.create_spark_sql("--master", "local[2]").open_session(math.inf) as session:
        session.execute("SHOW DATABASES")  # creates the catalog
    jar = build_faults_jar(spark)
    with spark.start_thrift_server(SMALL_THRIFT_SERVER) as server:
        thrift, spark_sql = ThriftChannel(server), SparkSqlChannel(spark, server)
        yield from _fail_generated_scripts("Thrift Server", thrift, 12 if QUICK else 180)
        for prefix in _PREFIXES:
            yield _measure_case(
                f"Thrift Server: {prefix} hangs", partial(stalls.find_harm_of_hang, thrift, jar, prefix)
            )
        if QUICK:
            return
        yield from _fail_generated_scripts("spark-sql", spark_sql, 3)
        yield _measure_case("spark-sql: garbage collection", partial(stalls.find_harm_of_stall, spark_sql, jar))
        for point in ("before", "during", "after"):
            end_driver = partial(stalls.find_harm_of_driver_exit, spark_sql, jar, point)
            yield _measure_case(f"spark-sql: the driver ends {point} the commit", end_driver)
    with hive_cluster(directory / "hive") as cluster:
        jar = build_hive_faults_jar(directory)
        for name, is_beeline in (("beeline", True), ("pyhive", False)):
            hive = HiveChannel(cluster, is_beeline)
            yield from _fail_generated_scripts(name, hive, 4)
            yield _measure_case(f"{name}: garbage collection", partial(stalls.find_harm_of_stall, hive, jar))
            yield _measure_case(
                f"{name}: a job fails after the commit", partial(stalls.find_harm_of_statistics_failure, hive)
            )


def _fail_generated_scripts(name: str, channel: Channel, min_failure_count: int) -> Results:
    """Each query of each script fails in turn."""

    def fail_each_query(seed: str) -> list[Harm]:
        steps = generate_script(seed, channel.engine_name)
        return find_harms(channel, steps, get_query_indexes(steps))

    harms: list[Harm] = []
    for number in itertools.count():
        if len(harms) >= min_failure_count:
            break
        harms += Ledger("faults").get_or_measure([name, number], partial(fail_each_query, f"{SEED} {name} {number}"))
    yield f"{name}: generated scripts", harms


def _measure_case(name: str, find_harm: Callable[[], Harm]) -> tuple[str, list[Harm]]:
    return name, [Ledger("faults").get_or_measure(name, find_harm)]
