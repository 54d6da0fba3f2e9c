"""Java and the jars of Hive, Tez and Hadoop, fetched once into the tools directory."""

import hashlib
import tarfile
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from airflow_dejavu.embedded import conda, maven
from airflow_dejavu.embedded.process import run_command

_POM = Path(__file__).with_name("pom.xml")
_HOOK = Path(__file__).with_name("NetHooks.java")
_SCHEMA = "derby/hive-schema-4.0.0.derby.sql"
_TEZ_FOR_LLAP = "0.10.4"  # LLAP calls a constructor that the next release no longer has

# Each holds another version of classes that a jar we keep has too.
_CLASHING = ("hadoop-client-api", "asm-3", "HikariCP-java7", "jersey-json-1.19", "jline-3.9")
# Hive's servers log through log4j 2; Hadoop's container appenders need log4j 1.
_LOG4J_1 = ("reload4j", "slf4j-reload4j")
_LOG4J_2_BRIDGES = ("log4j-1.2-api", "log4j-slf4j-impl", "log4j-web")
# No container needs these, and every container would open them.
_SERVER_ONLY = (
    *("jetty-runner", "derby", "datanucleus", "groovy", "spring", "atlas", "grpc", "ant-", "ivy", "mssql", "ehcache"),
    *("hive-beeline", "hive-cli", "hive-hplsql", "hive-jdbc", "hive-service-4", "hive-standalone-metastore-server"),
    *("hadoop-yarn-server-resourcemanager", "hadoop-mapreduce-client-hs", "jline"),
    *("bcprov-jdk18on", "jna", "sqlline", "apache-js", "taglibs", "HikariCP", "xmlsec", "leveldb"),
)


@dataclass(frozen=True)
class Installation:
    java_home: Path
    directory: Path

    @property
    def java_options(self) -> list[str]:
        """For every JVM: stay on loopback, and start fast."""
        return [
            f"-Xbootclasspath/p:{self.directory / 'boot'}",
            "-Djava.net.preferIPv4Stack=true",
            "-Djava.security.egd=file:/dev/./urandom",
            "-XX:TieredStopAtLevel=1",
            "-XX:MetaspaceSize=128m",  # or loading classes sets off several full collections
            "-XX:-UsePerfData",
            "-Xverify:none",
        ]

    @property
    def server_path(self) -> str:
        # jetty-runner bundles old copies of other libraries, so it comes last.
        return f"{self.directory}/server/*:{next((self.directory / 'all').glob('jetty-runner-*'))}"

    @property
    def container_path(self) -> str:
        return f"{self.directory}/container/*"


def install_hive() -> Installation:
    recipe = hashlib.sha256(b"".join(file.read_bytes() for file in (_POM, _HOOK)))
    recipe.update(repr((_CLASHING, _SERVER_ONLY)).encode())
    java_home = conda.install_java(8)
    installation = Installation(java_home, conda.get_tools_directory() / f"hive-{recipe.hexdigest()[:8]}")
    if not installation.directory.exists():
        with tempfile.TemporaryDirectory(dir=conda.get_tools_directory()) as temporary:
            unfinished = Path(temporary) / "hive"
            maven.download_dependencies(_POM, unfinished / "all")
            _link_jars(unfinished, "server", (*_CLASHING, *_LOG4J_1, "jetty-runner"))
            _link_jars(unfinished, "container", (*_CLASHING, *_LOG4J_2_BRIDGES, *_SERVER_ONLY))
            (unfinished / "boot").mkdir()
            run_command(
                "compile the loopback hook", [installation.java_home / "bin/javac", "-d", unfinished / "boot", _HOOK]
            )
            _create_metastore(Installation(java_home, unfinished))
            unfinished.rename(installation.directory)
    return installation


def install_tez_for_llap() -> Path:
    """The directory of its jars."""
    directory = conda.get_tools_directory() / f"tez-{_TEZ_FOR_LLAP}"
    if not directory.exists():
        with tempfile.TemporaryDirectory(dir=conda.get_tools_directory()) as temporary:
            selection = [f"-Dtez={_TEZ_FOR_LLAP}", "-DincludeGroupIds=org.apache.tez"]
            maven.download_dependencies(_POM, Path(temporary) / "tez", *selection)
            (Path(temporary) / "tez").rename(directory)
    return directory


def _create_metastore(installation: Installation) -> None:
    """From Hive's own schema: the tables that it creates by itself lack those for transactions."""
    [distribution] = (installation.directory / "all").glob("*-bin.tar.gz")
    with tarfile.open(distribution) as archive:
        schema = archive.extractfile(next(info for info in archive if info.name.endswith(_SCHEMA)))
        assert schema is not None
        (installation.directory / "schema.sql").write_bytes(schema.read())
    distribution.unlink()
    java: list[str | Path] = [
        installation.java_home / "bin/java",
        f"-Duser.home={installation.directory}",
        "-cp",
        installation.server_path,
    ]
    beeline = [
        f"-Dderby.system.home={installation.directory}",
        "org.apache.hive.beeline.BeeLine",
        "-n",
        "APP",
        "-p",
        "mine",
    ]
    database = ["-d", "org.apache.derby.jdbc.EmbeddedDriver", "-u", "jdbc:derby:metastore;create=true"]
    run_command("create the metastore", [*java, *beeline, *database, "-f", installation.directory / "schema.sql"])


def _link_jars(installation: Path, name: str, without: Iterable[str]) -> None:
    (installation / name).mkdir()
    for jar in (installation / "all").glob("*.jar"):
        if not jar.name.startswith(tuple(without)):
            (installation / name / jar.name).hardlink_to(jar)
