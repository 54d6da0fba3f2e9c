"""Spark from the pyspark package, with real executors, all in one directory and on loopback."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from pyhive import hive

from airflow_dejavu.embedded import conda, tpch
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port, run_in_background, wait_for_port
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.engines.spark.launch import build_conf_arguments
from airflow_dejavu.engines.spark.shell import SparkSql
from airflow_dejavu.errors import DejavuError

MASTER = "local-cluster[1,2,8192]"
# As on a cluster sized for its hungriest task.
GENEROUS = {"spark.executor.memory": "4g", "spark.driver.memory": "2g"}

_JAVA_VERSIONS = {"3": 17, "4": 25}  # the newest that each major version of Spark runs on
_OTHER_CLUSTERS = ("SPARK_", "HADOOP_", "HIVE_", "YARN_")
_LOG_WARNINGS = """
rootLogger = warn, console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
"""
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:MetaspaceSize=128m -Xlog:disable"
_TYPICAL_WORK = (
    "CREATE TABLE a USING parquet AS SELECT id, cast(id AS decimal(9, 2)) AS d FROM range(9);"
    "CREATE TABLE b STORED AS PARQUET AS SELECT id, sum(x.d) AS d FROM a x JOIN a y USING (id) GROUP BY id ORDER BY d"
)


@dataclass(frozen=True)
class ThriftServer:
    port: int
    ui_url: str
    event_logs: Path

    @property
    def server(self) -> HiveServer2:
        return HiveServer2(f"{LOOPBACK}:{self.port}", lambda: hive.connect(LOOPBACK, self.port, username="dejavu"))


class EmbeddedSpark:
    """Its catalog admits one application at a time. `package` is a pyspark directory, by default the installed one."""

    def __init__(self, directory: Path, package: Path | None = None) -> None:
        self.directory = directory
        # A home of its own, because workers write into it.
        home = directory / "spark"
        for name in ("conf", "tmp"):
            (home / name).mkdir(parents=True)
        package = package or _find_pyspark()
        [core_jar] = package.glob("jars/spark-core_*")
        scala_version, spark_version = core_jar.stem.removeprefix("spark-core_").split("-", 1)
        for name in ("bin", "jars"):
            (home / name).symlink_to(package / name)
        java_home = _find_java_home(_JAVA_VERSIONS[spark_version[0]])
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OTHER_CLUSTERS)}
        self.env = inherited | {
            "JAVA_HOME": str(java_home),
            "PATH": f"{home / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}",
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_SCALA_VERSION": scala_version,
        }
        # An archive serves only a class path that starts with its jars, and Spark's own starts with a directory.
        jars = str(package / "jars" / "*")
        quick_start = f'{_QUICK_START} "-XX:SharedArchiveFile={_build_class_archive(package, self.env)}"'
        defaults = GENEROUS | {
            "spark.driver.extraClassPath": jars,
            "spark.executor.extraClassPath": jars,
            "spark.master": MASTER,
            "spark.ui.enabled": "false",
            "spark.sql.warehouse.dir": str(directory / "warehouse"),
            "spark.hadoop.javax.jdo.option.ConnectionURL": _format_derby_url(directory / "catalog"),
            "spark.hadoop.hive.exec.scratchdir": str(home / "tmp" / "hive"),
            "spark.driver.defaultJavaOptions": f'{quick_start} "-Djava.io.tmpdir={home / "tmp"}" '
            f'"-Dderby.stream.error.file={home / "derby.log"}"',
            "spark.executor.defaultJavaOptions": quick_start,
        }
        text = "".join(f"{key} {value}\n" for key, value in defaults.items())
        (home / "conf" / "spark-defaults.conf").write_text(text, encoding="utf-8")
        (home / "conf" / "log4j2.properties").write_text(_LOG_WARNINGS)

    def create_spark_sql(self, *arguments: str) -> SparkSql:
        return SparkSql(["--master", MASTER, *arguments], str(self.directory / "event-logs"), self.env)

    def generate_tpch_tables(self, scale: float) -> Iterable[str]:
        """Generates the data, and gives the statements that declare it."""
        data = tpch.generate_tables(self.directory / f"tpch-{scale:g}", scale, "parquet")
        for table, columns in tpch.TABLES.items():
            location = str(data / table).replace("'", "\\'")
            yield f"CREATE TABLE {table} ({columns}) USING parquet LOCATION '{location}'"

    @contextmanager
    def start_thrift_server(self, settings: Mapping[str, str] | None = None) -> Iterator[ThriftServer]:
        """On a copy of the catalog as it is now, so that spark-sql can run beside it. The data is shared."""
        port, ui_port = find_free_port(), find_free_port()
        directory = self.directory / f"thrift-{port}"
        shutil.copytree(self.directory / "catalog", directory / "catalog")
        (directory / "event-logs").mkdir()
        configured = {
            "spark.hadoop.javax.jdo.option.ConnectionURL": _format_derby_url(directory / "catalog"),
            "spark.hadoop.hive.server2.thrift.bind.host": LOOPBACK,
            "spark.hadoop.hive.server2.thrift.port": str(port),
            "spark.hadoop.hive.server2.enable.doAs": "false",
            "spark.ui.port": str(ui_port),
            "spark.eventLog.dir": str(directory / "event-logs"),
            **(settings or {}),
        }
        command = [
            *(f"{self.env['SPARK_HOME']}/bin/spark-submit", "--master", "local[2]", *build_conf_arguments(configured)),
            *("--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"),
        ]
        with run_in_background(command, directory / "server.log", self.env) as process:
            wait_for_port(port, process, directory / "server.log")
            yield ThriftServer(port, f"http://{LOOPBACK}:{ui_port}", directory / "event-logs")


def _build_class_archive(package: Path, env: Mapping[str, str]) -> Path:
    """Loaded classes, saved once, which take a third off the time of every short application."""
    identity = (env["JAVA_HOME"], str(package), next(package.glob("jars/spark-core_*")).stat().st_mtime)
    archive = conda.get_tools_directory() / f"spark-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}.jsa"
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        for outdated in sorted(archive.parent.glob("spark-*.jsa"), key=lambda path: path.stat().st_atime)[:-1]:
            outdated.unlink()
        with tempfile.TemporaryDirectory(dir=archive.parent) as directory:
            options = f"{_QUICK_START} -XX:ArchiveClassesAtExit=classes.jsa"
            command: list[str | Path] = [
                package / "bin/spark-sql",
                "--master",
                "local[2]",
                "--conf",
                "spark.ui.enabled=false",
            ]
            command += ["--driver-class-path", package / "jars/*", "--driver-java-options", options]
            subprocess.run([*command, "-e", _TYPICAL_WORK], cwd=directory, env=env, capture_output=True)
            with suppress(FileNotFoundError):  # a JVM starts without it, only slower
                Path(directory, "classes.jsa").rename(archive)
    return archive


def _format_derby_url(directory: Path) -> str:
    return f"jdbc:derby:;databaseName={directory};create=true"


def _find_pyspark() -> Path:
    package = find_spec("pyspark")
    directory = Path(package.origin).parent if package and package.origin else None
    if directory is None or not (directory / "jars").is_dir():
        raise DejavuError("the embedded Spark is not installed; install airflow-dejavu with its `spark` extra")
    return directory


def _find_java_home(version: int) -> Path:
    """The machine's own Java if Spark runs on it."""
    java = shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if "JAVA_HOME" in os.environ else None)
    if java:
        output = subprocess.run([java, "-XshowSettings:properties", "-version"], capture_output=True, text=True).stderr
        properties = dict(re.findall(r"^\s*(java\.home|java\.specification\.version) = (.*)$", output, re.MULTILINE))
        if properties.get("java.specification.version") == str(version):
            return Path(properties["java.home"])
    try:
        return conda.install_java(version)
    except DejavuError as error:
        raise DejavuError(
            f"Spark needs Java {version}, and the download failed; install one and set JAVA_HOME"
        ) from error
