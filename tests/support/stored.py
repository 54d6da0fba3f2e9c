"""What tests need of a store and the product never asks for."""

from pathlib import Path

import sqlalchemy as sa

from airflow_dejavu.store import KeySource
from airflow_dejavu.store.tables import trials

TEST_KEY = "dGVzdHMgb2YgYWlyZmxvdy1kZWphdnUgdXNlIHRoaXM="
TEST_KEYS = KeySource((TEST_KEY,))


def list_trials(store):
    with store._database.begin() as connection:
        return connection.execute(sa.select(trials).order_by(trials.c.started_at)).all()


def read_store_bytes(url):
    """SQLite's file with its journals, or the files of every table and index in the PostgreSQL database."""
    if url.get_backend_name() == "sqlite":
        file = Path(url.database)
        return b"".join(path.read_bytes() for path in file.parent.glob(f"{file.name}*"))
    with sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        files = connection.exec_driver_sql(
            "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class "
            "WHERE pg_relation_filepath(oid) IS NOT NULL AND NOT relisshared"
        )
        contents = b"".join(files.scalars())
        # Long values are compressed in the files.
        for name in sa.inspect(connection).get_table_names():
            contents += repr(connection.exec_driver_sql(f"SELECT * FROM {name}").all()).encode()
        return contents
