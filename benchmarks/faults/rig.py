"""Tasks on a real engine, and whether they were harmed."""

import json
import math
import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import sqlalchemy as sa

from airflow_dejavu import TunedSQLOperator
from airflow_dejavu.embedded.process import LOOPBACK
from airflow_dejavu.engines import Server, Session
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.store import Store
from tests.support.tasks import RecordingLog, execute_operator, promote_values

SCRATCH = "dejavu_scratch"
NATIONS = 25

Harm = str | None


@dataclass
class Rig:
    """The engine has TPC-H's tables. `target` is a new table, which each run of a task should fill exactly once."""

    server: Server
    session: Session
    port: int
    home: Path
    new_database: Callable[[], sa.URL]
    stack: ExitStack
    target: str = field(default_factory=lambda: f"faults_{uuid.uuid4().hex[:8]}")
    log: RecordingLog = field(default_factory=RecordingLog)  # of the latest task

    @property
    def store(self) -> Store:
        return AirflowHost().store()

    @property
    def append(self) -> str:
        return f"INSERT INTO {self.target} SELECT n_nationkey, count(*) FROM nation GROUP BY n_nationkey"

    @property
    def overwrite(self) -> str:
        return self.append.replace("INTO", "OVERWRITE TABLE")

    def configure(self, **options: object) -> None:
        os.environ.update({f"AIRFLOW__DEJAVU__{name.upper()}": str(value) for name, value in options.items()})

    def keep_store_at(self, url: sa.URL) -> None:
        os.environ["AIRFLOW_CONN_DEJAVU_DEFAULT"] = f"postgres://{url.username}@{url.host}:{url.port}/{url.database}"

    def set_engine_port(self, port: int) -> None:
        [(database,)] = self.session.execute("SELECT current_database()")
        address = {"host": LOOPBACK, "port": port, "schema": database}
        os.environ["AIRFLOW_CONN_ENGINE"] = json.dumps(address | {"conn_type": "hiveserver2"})
        os.environ["AIRFLOW_CONN_BEELINE"] = json.dumps(
            address | {"conn_type": "hive_cli", "extra": {"use_beeline": True}}
        )

    def create_task(self, sql: str | list[str] | None = None, **options: Any) -> TunedSQLOperator:
        return TunedSQLOperator(task_id="task", conn_id="engine", sql=sql or self.append, retries=0, **options)

    def run(self, operator: Any = None, rows: int = NATIONS, emptied: bool = True) -> Harm:
        operator = operator or self.create_task()
        if emptied:
            self.session.execute(f"TRUNCATE TABLE {self.target}")
        try:
            execute_operator(operator, logical_date=mock.Mock(isoformat=str))
        except Exception as error:  # noqa: BLE001 - whatever it is, the task has failed
            return f"it failed: {str(error)[-600:]}"
        finally:
            self.log = operator.logged
        return None if (row_count := self.count_rows()) == rows else f"it left {row_count} rows, not {rows}"

    def count_rows(self) -> int:
        if self.server.identify()[0].name == "spark":
            self.session.execute(f"REFRESH TABLE {self.target}")
        return len(self.session.execute(f"SELECT * FROM {self.target}"))

    def tune(self, values: Mapping[str, int]) -> None:
        """Give the latest run's stages this setup, with no trial."""
        promote_values(self.store, self.server.identify()[0], self.store.runs.find()[-1], values)

    def assert_warned(self, words: str) -> None:
        assert any(words in line for line in self.log.get_own_lines("warning")), (
            f"the fault did not strike: {self.log.get_own_lines()}"
        )

    def start_relay(self, port: int, verdict: Callable[[bytes], str]) -> int:
        return self.stack.enter_context(_run_relay(port, verdict))


@contextmanager
def open_rig(server: Server, port: int, new_database: Callable[[], sa.URL], env: Mapping[str, str]) -> Iterator[Rig]:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dejavu-faults-")))
        stack.enter_context(mock.patch.dict(os.environ, env, AIRFLOW_HOME=str(home)))
        made = Rig(server, stack.enter_context(server.open_session(math.inf)), port, home, new_database, stack)
        made.set_engine_port(port)
        made.configure(scratch_database=SCRATCH)
        made.session.execute(f"CREATE DATABASE IF NOT EXISTS {SCRATCH}")
        stored = (
            "USING parquet" if server.identify()[0].name == "spark" else "TBLPROPERTIES ('external.table.purge'='true')"
        )
        made.session.execute(f"CREATE TABLE {made.target} (k BIGINT, n BIGINT) {stored}")
        yield made


@contextmanager
def _run_relay(port: int, verdict: Callable[[bytes], str]) -> Iterator[int]:
    """A network that can fail. Of each request, `verdict` says "pass", "swallow", or "cut" once it has passed."""
    sockets: list[socket.socket] = []

    def forward_data(source: socket.socket, sink: socket.socket, judge: Callable[[bytes], str]) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if (action := judge(data)) == "cut":
                    source.shutdown(socket.SHUT_RDWR)
                if action != "swallow":
                    sink.sendall(data)
                if action == "cut":
                    return  # the server does not learn of it, and carries on

    def accept_clients(listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection((LOOPBACK, port))
                sockets.extend([client, server])
                for way in ((client, server, verdict), (server, client, lambda data: "pass")):
                    threading.Thread(target=forward_data, args=way, daemon=True).start()

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=accept_clients, args=[listener], daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            for open_socket in [listener, *sockets]:
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)
                open_socket.close()
