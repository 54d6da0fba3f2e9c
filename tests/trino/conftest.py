import json
import math

import pytest
import requests

from airflow_dejavu.engines import load_engine


@pytest.fixture(scope="session")
def engine(real_trino):
    return load_engine(real_trino.product)


@pytest.fixture(scope="session")
def sql(real_trino):
    """Runs statements in one session, and gives the rows of the last."""

    def execute(*statements):
        with real_trino.create_server().open_session(math.inf) as session:
            return [session.execute(statement) for statement in statements][-1]

    return execute


@pytest.fixture(scope="session")
def queries(real_trino):
    """What the coordinator knows of the queries that hold some text, oldest first."""

    def find(text):
        login = {f"X-{real_trino.product}-User": "dejavu"}
        known = requests.get(f"http://127.0.0.1:{real_trino.port}/v1/query", headers=login).json()
        return sorted((query for query in known if text in query["query"]), key=lambda query: query["queryId"])

    return find


@pytest.fixture
def connect(real_trino, airflow_home, monkeypatch):
    """Defines Airflow's connection `warehouse`."""

    def define(schema="default", **extra):
        address = {"host": "127.0.0.1", "port": real_trino.port, "login": "etl", "schema": schema}
        connection = address | {"conn_type": real_trino.product, "extra": extra}
        monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(connection))

    define()
    return define
