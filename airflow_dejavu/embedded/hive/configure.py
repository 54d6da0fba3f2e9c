"""The files a cluster starts from: its settings and its commands."""

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from airflow_dejavu.embedded.hive.install import Installation

# Operation logs are cut from the server's own log, so it has to stay at INFO.
_LOG4J = """\
rootLogger.level = {level}
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d %p %c{{2}}: %m%n
"""


def write_settings(
    directory: Path, installation: Installation, ports: Mapping[str, int], generous: bool, hive_site: Mapping[str, str]
) -> None:
    sites = tomllib.loads(Path(__file__).with_name("sites.toml").read_text())
    extras = sites.pop("generous")
    sites["hive"].update(hive_site)
    names = {"directory": directory, "container_path": installation.container_path, **ports}
    for site, settings in sites.items():
        texts = {
            key: value.format_map(names) if isinstance(value, str) else str(value).lower()
            for key, value in (settings | (extras.get(site, {}) if generous else {})).items()
        }
        name = site if site == "capacity-scheduler" else f"{site}-site"
        write_site(directory / "conf" / f"{name}.xml", texts)
    for name, level in (("server", "INFO"), ("beeline", "ERROR")):
        (directory / "conf" / f"{name}-log4j2.properties").write_text(_LOG4J.format(level=level))


def write_site(file: Path, settings: Mapping[str, str]) -> None:
    root = ElementTree.Element("configuration")
    for key, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = key
        ElementTree.SubElement(entry, "value").text = value
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file)


def build_server_environment(directory: Path, installation: Installation) -> dict[str, str]:
    """Not the caller's: it may point at a real cluster, and Hive shows it to any client."""
    return {name: os.environ[name] for name in ("PATH", "TZ") if name in os.environ} | {
        "LANG": "C.UTF-8",
        "JAVA_HOME": str(installation.java_home),
        "JAVA_TOOL_OPTIONS": " ".join(installation.java_options),
        "HADOOP_HOME": str(directory),
        "HADOOP_CONF_DIR": str(directory / "conf"),
    }


def build_java_command(directory: Path, installation: Installation, logging: str = "server") -> list[str]:
    return [
        str(installation.java_home / "bin/java"),
        "-XX:+UseSerialGC",
        "-Xmx2g",
        f"-Djava.io.tmpdir={directory / 'tmp'}",
        f"-Dlog4j.configurationFile={directory / 'conf' / f'{logging}-log4j2.properties'}",
        "-cp",
        f"{directory / 'conf'}:{installation.server_path}",
    ]


def write_commands(directory: Path, installation: Installation, jdbc_url: str) -> None:
    java, *options = build_java_command(directory, installation, "beeline")
    # Beeline keeps its history in the user's home.
    beeline = [java, *installation.java_options, *options, f"-Duser.home={directory / 'tmp'}"]
    beeline += ["-Djline.terminal=jline.UnsupportedTerminal", "org.apache.hive.beeline.BeeLine"]
    _write_command(directory / "bin/beeline", beeline)
    # As in Hive 4's own distribution, `hive` is beeline, already connected.
    _write_command(directory / "bin/hive", [*beeline, "-u", jdbc_url])


def _write_command(path: Path, command: Sequence[str]) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o700)
