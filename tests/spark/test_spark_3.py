"""Resuming on Spark 3.5, and Iceberg targets, for which Spark 4.3 has no runtime."""

import math
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_dejavu.embedded import conda, maven
from airflow_dejavu.embedded.spark import EmbeddedSpark
from tests.support.channels import SMALL_THRIFT_SERVER, ThriftChannel, create_database_name
from tests.support.resume import TABLES, Query, find_harms, generate_script, get_query_indexes, tune_script

pytestmark = pytest.mark.spark

VERSION = "3.5.10"


@pytest.fixture(scope="module")
def spark_3(tmp_path_factory):
    directory = conda.get_tools_directory() / f"pyspark-{VERSION}"
    install = ["pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--target", directory]
    subprocess.run([Path(sys.executable).with_name("uv"), *install, f"pyspark=={VERSION}"], check=True)
    spark = EmbeddedSpark(tmp_path_factory.mktemp("spark-3"), directory / "pyspark")
    with spark.create_spark_sql("--master", "local[2]").open_session(math.inf) as session:
        session.execute("SHOW DATABASES")  # creates the catalog
    return spark


@pytest.fixture(scope="module")
def thrift_3(spark_3):
    jar = maven.download_jar("org.apache.iceberg", "iceberg-spark-runtime-3.5_2.12", "1.12.0")
    iceberg = {
        "spark.driver.extraClassPath": f"{spark_3.env['SPARK_HOME']}/jars/*:{jar}",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(spark_3.directory / "iceberg"),
        "spark.sql.catalog.spark_catalog": "org.apache.iceberg.spark.SparkSessionCatalog",
        "spark.sql.catalog.spark_catalog.type": "hadoop",
        "spark.sql.catalog.spark_catalog.warehouse": str(spark_3.directory / "iceberg-session"),
    }
    with spark_3.start_thrift_server(SMALL_THRIFT_SERVER | iceberg) as thrift:
        yield thrift


def test_each_statement_of_a_generated_script_can_fail(thrift_3):
    steps = generate_script(3, "spark", block_count=2)
    indexes = get_query_indexes(steps)

    assert find_harms(ThriftChannel(thrift_3, pushes_xcom=False), steps, indexes) == [None] * len(indexes)


@pytest.mark.parametrize("target", ["ice.mart.totals", "default.totals"])
@pytest.mark.parametrize("reads_snapshots", [False, True])
def test_an_iceberg_target_gets_no_setting_that_could_fail_it(thrift_3, target, reads_snapshots):
    """Harm cases fewer-partitions-with-no-way-back and watermark-in-own-metadata."""
    channel, database, target = (
        ThriftChannel(thrift_3, pushes_xcom=False),
        create_database_name(),
        f"{target}_{reads_snapshots}".lower(),
    )
    channel.create_databases([database], TABLES)
    with channel.open_session() as session:
        session.execute(f"CREATE TABLE {target} USING iceberg AS SELECT 0 AS n")
    source = f"(SELECT n FROM a WHERE n > (SELECT count(*) FROM {target}.snapshots))" if reads_snapshots else "a"
    steps = [Query("INSERT OVERWRITE TABLE b", "a"), Query(f"INSERT OVERWRITE {target}", source)]

    with tune_script(channel, steps) as script:
        outcome = script.run_statements(script.render_statements(database, 1))

    assert (outcome.error, outcome.warnings) == (None, [])
    assert [list(run.settings["statements"]) for run in outcome.runs] == [["1"]]
    with channel.open_session() as session:
        assert sorted(session.execute(f"SELECT n FROM {target}")) == ([(2,)] if reads_snapshots else [(1,), (2,)])
