"""One real Trino for the whole run. With TRINO_PRODUCT=presto it is Presto."""

import math
import os
from contextlib import contextmanager

from airflow_dejavu.embedded.trino import start_trino


@contextmanager
def start_shared_trino(directory, database):
    """With TPC-H at scale 0.01 in the schema `default`, an empty `dejavu_scratch`, and `database` as `postgres`."""
    postgres = {
        "connector.name": "postgresql",
        "connection-url": f"jdbc:postgresql://{database.host}:{database.port}/{database.database}",
        "connection-user": database.username,
    }
    with start_trino(directory, os.environ.get("TRINO_PRODUCT", "trino"), catalogs={"postgres": postgres}) as trino:
        with trino.create_server().open_session(math.inf) as session:
            for statement in [*trino.generate_tpch_tables(0.01), "CREATE SCHEMA dejavu_scratch"]:
                session.execute(statement)
        yield trino
