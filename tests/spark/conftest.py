import math

import pytest

from airflow_dejavu.embedded.spark import EmbeddedSpark


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    spark = EmbeddedSpark(tmp_path_factory.mktemp("spark"))
    statements = [
        *spark.generate_tpch_tables(0.01),
        "CREATE DATABASE dejavu_scratch",
        "CREATE TABLE revenue_by_flag (flag STRING, revenue DECIMAL(25, 2)) USING parquet",
        "CREATE TABLE tax_by_mode LIKE revenue_by_flag",
        "CREATE TABLE discount_by_status LIKE revenue_by_flag",
    ]
    with spark.create_spark_sql("--master", "local[2]").open_session(math.inf) as session:
        for statement in statements:
            session.execute(statement)
    return spark


@pytest.fixture(scope="package")
def thrift(spark):
    with spark.start_thrift_server({"spark.eventLog.enabled": "true", "spark.ui.enabled": "true"}) as thrift:
        yield thrift


@pytest.fixture
def session(thrift):
    with thrift.server.open_session(math.inf) as session:
        yield session


@pytest.fixture
def on_spark(spark, thrift, airflow_home, monkeypatch):
    """Points operators run in this process at the embedded Spark."""
    for name, value in spark.env.items():
        if not name.startswith("AIRFLOW"):
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("AIRFLOW_CONN_SPARK_THRIFT", f"hiveserver2://127.0.0.1:{thrift.port}/default")
