import json
import os
from pathlib import Path

import pytest
from pyhive import hive

from airflow_dejavu.embedded.hive import hive_cluster, load_tpch
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.hive.configuration import describe_cluster, read_settings
from airflow_dejavu.engines.hiveserver2 import HiveServer2

STOCK_SETTINGS = {
    "hive.auto.convert.join.noconditionaltask.size": 10_000_000,
    "hive.exec.reducers.max": 1009,
    "hive.mapjoin.smalltable.filesize": 25_000_000,
    "hive.tez.container.size": -1,
    "yarn.app.mapreduce.am.command-opts": "-Xmx1024m",
    "yarn.scheduler.minimum-allocation-mb": 128,
}


@pytest.fixture(scope="session")
def engine():
    return load_engine("hive")


@pytest.fixture(scope="session")
def recorded():
    """Output of the embedded Hive 4.0.1, less the expressions, which no code reads."""
    return lambda name: (Path(__file__).with_name("recorded") / name).read_text()


@pytest.fixture(scope="session")
def cluster_with():
    def create_cluster(execution_engine, settings=()):
        shown = {**STOCK_SETTINGS, "hive.execution.engine": execution_engine, **dict(settings)}

        class Session:
            def execute(self, sql):
                return [(f"{key}={value}",) for key, value in shown.items()]

        return describe_cluster(read_settings(Session()), "hive:10000", "4.0.1")

    return create_cluster


@pytest.fixture(scope="session")
def real_hive(tmp_path_factory):
    with hive_cluster(tmp_path_factory.mktemp("hive")) as cluster:
        load_tpch(cluster, 0.01)
        yield cluster


@pytest.fixture(scope="session")
def server_on(real_hive):
    def create_server(execution_engine):
        settings = {"hive.execution.engine": execution_engine}
        return HiveServer2(
            "embedded", lambda: hive.connect(real_hive.host, real_hive.port, database="tpch", configuration=settings)
        )

    return create_server


@pytest.fixture(scope="session")
def hive_connections(real_hive):
    """Environment variables that lead Airflow's default Hive connections to the embedded cluster."""
    address = {"host": real_hive.host, "port": real_hive.port, "schema": "tpch"}
    beeline = {"conn_type": "hive_cli", "login": "etl", "password": "s3cr3t-word", "extra": {"use_beeline": True}}
    return {
        "PATH": f"{real_hive.bin}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_CONN_HIVE_CLI_DEFAULT": json.dumps(address | beeline),
        "AIRFLOW_CONN_HIVESERVER2_DEFAULT": json.dumps(address | {"conn_type": "hiveserver2"}),
    }
