"""Jars from a Maven repository, downloaded by Maven, so that the machine's mirror settings apply."""

import os
from pathlib import Path

from airflow_dejavu.embedded import conda
from airflow_dejavu.embedded.process import run_command

_DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
_SYSTEM_TRUST_STORES = (Path("/etc/ssl/certs/java/cacerts"), Path("/etc/pki/java/cacerts"))


def download_dependencies(pom: Path, output_directory: Path, *options: str) -> None:
    parallel = "-Daether.dependencyCollector.impl=bf"
    _run_goal("copy-dependencies", output_directory, "-f", str(pom), parallel, "-DincludeScope=runtime", *options)


def download_jar(group: str, artifact: str, version: str) -> Path:
    jar = conda.get_tools_directory() / "jars" / f"{artifact}-{version}.jar"
    if not jar.exists():
        _run_goal("copy", jar.parent, f"-Dartifact={group}:{artifact}:{version}")
    return jar


def _run_goal(goal: str, output_directory: Path, *options: str) -> None:
    maven = conda.install_packages("maven", "maven=3.9", "openjdk=17")
    # conda's Java knows nothing of the certificates that a company's proxy needs.
    trust = [f"-Djavax.net.ssl.trustStore={store}" for store in _SYSTEM_TRUST_STORES if store.exists()][:1]
    env = {"JAVA_HOME": str(maven / "lib/jvm"), "MAVEN_OPTS": " ".join([*trust, os.environ.get("MAVEN_OPTS", "")])}
    directories = [
        f"-Dmaven.repo.local={conda.get_tools_directory() / 'maven-cache'}",
        f"-DoutputDirectory={output_directory}",
    ]
    command = [str(maven / "bin/mvn"), "-B", "-q", *directories, *options, f"{_DEPENDENCY_PLUGIN}:{goal}"]
    run_command("download jars with Maven", command, os.environ | env)
