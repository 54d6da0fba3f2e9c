"""A real PostgreSQL server."""

import os
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from tenacity import retry, stop_after_delay, wait_fixed

from airflow_dejavu.embedded import conda
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port


@contextmanager
def start_postgres():
    """Yields a function that creates an empty database and returns its URL."""
    # PostgreSQL refuses to run as root, and nobody else may be able to enter the checkout.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="dejavu-postgres-") as name:
        directory, port = Path(name), find_free_port()
        programs = conda.install_packages(str(directory / "programs") if user else "postgresql", "postgresql") / "bin"
        if user:
            directory.chmod(0o777)
        quietly = {"user": user, "cwd": directory, "stdout": subprocess.DEVNULL}
        subprocess.run([programs / "initdb", "data", "-U", "dejavu", "-A", "trust", "-N"], check=True, **quietly)
        server = subprocess.Popen(
            [
                programs / "postgres",
                "-D",
                "data",
                "-h",
                LOOPBACK,
                "-p",
                str(port),
                "-k",
                "",
                "-F",
                "--log-min-messages=fatal",
            ],
            **quietly,
        )
        url = sa.URL.create("postgresql+psycopg", "dejavu", host=LOOPBACK, port=port, database="postgres")

        @retry(stop=stop_after_delay(30), wait=wait_fixed(0.2), reraise=True)
        def create_database():
            database = f"test_{uuid.uuid4().hex}"
            with sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
                connection.exec_driver_sql(f"CREATE DATABASE {database}")
            return url.set(database=database)

        try:
            yield create_database
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
