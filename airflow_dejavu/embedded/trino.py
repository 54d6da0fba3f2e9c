"""Trino or Presto from conda-forge: one node on loopback, with the catalogs `hive`, on local files, and `tpch`."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import requests
from tenacity import Retrying, stop_after_delay, wait_fixed

from airflow_dejavu.embedded import conda, tpch
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port, run_in_background
from airflow_dejavu.engines.trino.session import Coordinator
from airflow_dejavu.errors import EngineError

Product = Literal["trino", "presto"]
Catalogs = Mapping[str, Mapping[str, str]]

_START_SECONDS = 180
_ANNOUNCE_SECONDS = 60
_QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xverify:none")
_NET_HOOKS = Path(__file__).with_name("hive") / "NetHooks.java"


@dataclass(frozen=True)
class _Distribution:
    version: str
    java: int
    main_class: str
    hive_plugin: str
    client: str


_DISTRIBUTIONS = {
    "trino": _Distribution("434", 17, "io.trino.server.TrinoServer", "hive", "trino.dbapi"),
    "presto": _Distribution("0.284", 8, "com.facebook.presto.server.PrestoServer", "hive-hadoop2", "prestodb.dbapi"),
}


@dataclass(frozen=True)
class EmbeddedTrino:
    product: Product
    directory: Path
    port: int

    def connect(self, schema: str = "default", **options: Any) -> Any:
        client = import_module(_DISTRIBUTIONS[self.product].client)
        return client.connect(LOOPBACK, self.port, **{"user": "dejavu", "catalog": "hive", "schema": schema} | options)

    def create_server(self, schema: str = "default") -> Coordinator:
        return Coordinator(self.product, f"{LOOPBACK}:{self.port}", lambda: self.connect(schema))

    def generate_tpch_tables(self, scale: float, schema: str = "default") -> Iterable[str]:
        """Generates the data, and gives the statements that declare it. The tables have no statistics."""
        data = tpch.generate_tables(self.directory / f"tpch-{scale}", scale, "parquet")
        for table, columns in tpch.TABLES.items():
            yield build_external_table_ddl(f"{schema}.{table}", columns.replace("STRING", "VARCHAR"), data / table)


def build_external_table_ddl(name: str, columns: str, parquet_directory: Path) -> str:
    location = f"file://{parquet_directory}".replace("'", "''")
    return f"CREATE TABLE {name} ({columns}) WITH (format = 'PARQUET', external_location = '{location}')"


@contextmanager
def start_trino(
    directory: Path,
    product: Product = "trino",
    settings: Mapping[str, str] | None = None,
    quick_start: bool = True,
    catalogs: Catalogs = frozendict(),
) -> Iterator[EmbeddedTrino]:
    """`settings` go into config.properties. A quick start leaves out the JVM's optimising compiler.

    `catalogs` has the properties of further catalogs, whose plugin is named by their `connector.name`.
    """
    distribution, trino = _DISTRIBUTIONS[product], EmbeddedTrino(product, directory, find_free_port())
    prefix = conda.install_packages(product, f"{product}-server={distribution.version}", f"openjdk={distribution.java}")
    home, java_home = prefix / "opt" / f"{product}-server", prefix / "lib" / "jvm" if product == "trino" else prefix
    (directory / "plugin").mkdir(parents=True, exist_ok=True)
    for plugin in (distribution.hive_plugin, "tpch", *(catalog["connector.name"] for catalog in catalogs.values())):
        with suppress(FileExistsError):
            (directory / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    _write_configuration(trino, settings or {}, catalogs)
    command = [
        *(str(java_home / "bin" / "java"), "-cp", str(home / "lib" / "*"), "-Xmx3g"),
        *(_QUICK_START if quick_start else ("-XX:+UseG1GC",)),
        *("-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={directory}", "-Dconfig=etc/config.properties"),
        *(_build_loopback_options(java_home, directory) if product == "presto" else ()),
        distribution.main_class,
    ]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HADOOP_", "HIVE_"))}
    with run_in_background(command, directory / "server.log", inherited) as process:
        _wait_until_started(trino, process)
        with trino.create_server().open_session(time.monotonic() + _START_SECONDS) as session:
            # The node takes work only once it has announced its catalogs to itself.
            retrying = Retrying(stop=stop_after_delay(_ANNOUNCE_SECONDS), wait=wait_fixed(0.5), reraise=True)
            retrying(session.execute, "SELECT max(name) FROM tpch.tiny.region")
            session.execute('CREATE SCHEMA IF NOT EXISTS "default"')
        yield trino
        process.kill()  # an orderly end takes seconds, and it holds nothing unsaved


def _write_configuration(trino: EmbeddedTrino, settings: Mapping[str, str], catalogs: Catalogs) -> None:
    config = {
        "node.environment": "embedded",
        "node.bind-ip": LOOPBACK,
        "node.internal-address": LOOPBACK,
        "http-server.http.port": str(trino.port),
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://{LOOPBACK}:{trino.port}",
    }
    hive = {
        "connector.name": _DISTRIBUTIONS[trino.product].hive_plugin,
        "hive.metastore": "file",
        "hive.metastore.catalog.dir": f"file://{trino.directory / 'warehouse'}",
    }
    if trino.product == "presto":
        config |= {"coordinator": "true", "discovery-server.enabled": "true"}
        hive |= {"hive.allow-drop-table": "true", "hive.allow-rename-table": "true"}
    else:
        hive |= {"hive.security": "allow-all"}
    files = {"config": config | dict(settings), "catalog/hive": hive, "catalog/tpch": {"connector.name": "tpch"}}
    files |= {f"catalog/{name}": dict(properties) for name, properties in catalogs.items()}
    (trino.directory / "etc" / "catalog").mkdir(parents=True, exist_ok=True)
    for name, properties in files.items():
        text = "".join(f"{key}={value}\n" for key, value in properties.items())
        (trino.directory / "etc" / f"{name}.properties").write_text(text, encoding="utf-8")


def _build_loopback_options(java_home: Path, directory: Path) -> list[str]:
    """Presto's Thrift port has no setting for its address."""
    (directory / "boot").mkdir(exist_ok=True)
    subprocess.run([java_home / "bin" / "javac", "-d", directory / "boot", _NET_HOOKS], check=True)
    return [f"-Xbootclasspath/p:{directory / 'boot'}"]


def _wait_until_started(trino: EmbeddedTrino, process: subprocess.Popen[bytes]) -> None:
    """The port opens long before the catalogs are loaded."""
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(requests.RequestException, KeyError):
            if not requests.get(f"http://{LOOPBACK}:{trino.port}/v1/info", timeout=5).json()["starting"]:
                return
        time.sleep(0.2)
    log = (trino.directory / "server.log").read_text(errors="replace")
    raise EngineError(f"{trino.product} did not start; the log ends:\n{log[-2000:]}")
