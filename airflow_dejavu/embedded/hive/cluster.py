"""Starting and stopping the cluster."""

import fcntl
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from airflow_dejavu.embedded.hive.configure import (
    build_java_command,
    build_server_environment,
    write_commands,
    write_settings,
)
from airflow_dejavu.embedded.hive.install import install_hive
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port, run_in_background, wait_for_port
from airflow_dejavu.engines.process import end_process_tree
from airflow_dejavu.errors import DejavuError

_PORTS = ("hiveserver2", "resource_manager", "scheduler", "tracker", "yarn_web", "history", "history_web")
# Stopped in reverse, so nothing is left that could start a container when the node manager's turn comes.
_DAEMONS = {
    "nodemanager": "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
    "resourcemanager": "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "historyserver": "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer",
    "hiveserver2": "org.apache.hive.service.server.HiveServer2",
}
_READY_PORTS = {
    "yarn_web": "resourcemanager",
    "resource_manager": "resourcemanager",
    "history_web": "historyserver",
    "hiveserver2": "hiveserver2",
}


@dataclass(frozen=True)
class HiveCluster:
    directory: Path
    port: int  # of HiveServer2
    yarn_url: str
    job_history_url: str
    host: str = LOOPBACK
    shadow_queue: str = "shadow"

    @property
    def bin(self) -> Path:
        """Holds `beeline` and `hive`."""
        return self.directory / "bin"

    @property
    def jdbc_url(self) -> str:
        return f"jdbc:hive2://{self.host}:{self.port}/default"

    @property
    def sources(self) -> dict[str, str]:
        """The metrics services, as the engine's `measure_run` takes them."""
        return {"yarn_url": self.yarn_url, "job_history_url": self.job_history_url}


@contextmanager
def hive_cluster(
    directory: Path, generous: bool = False, hive_site: Mapping[str, str] | None = None
) -> Iterator[HiveCluster]:
    """Run Hive on YARN until the block ends. Tables stay in `directory` for the next start.

    A generous cluster has 4 GB containers and 2 GB masters as its defaults. `hive_site` adds settings to the server's.
    """
    directory = directory.absolute()
    with _lock_directory(directory), ExitStack() as running:
        installation = install_hive()
        _check_path(installation.directory)
        if not (directory / "metastore").exists():
            shutil.copytree(installation.directory / "metastore", directory / "metastore")
        ports = {name: find_free_port() for name in _PORTS}
        urls = (f"http://{LOOPBACK}:{ports[name]}" for name in ("yarn_web", "history_web"))
        cluster = HiveCluster(directory, ports["hiveserver2"], *urls)
        write_settings(directory, installation, ports, generous, hive_site or {})
        write_commands(directory, installation, cluster.jdbc_url)
        env = build_server_environment(directory, installation)
        processes: dict[str, subprocess.Popen[bytes]] = {}
        for name, main_class in _DAEMONS.items():
            command = [*build_java_command(directory, installation), main_class]
            processes[name] = running.enter_context(run_in_background(command, directory / "logs" / f"{name}.log", env))
            # Their orderly shutdowns take many seconds, and keep nothing that the next start needs.
            running.callback(end_process_tree, processes[name], 0.5)
        for port, name in _READY_PORTS.items():
            wait_for_port(ports[port], processes[name], directory / "logs" / f"{name}.log")
        if processes["nodemanager"].poll() is not None:
            raise DejavuError(f"the node manager did not start; see {directory / 'logs/nodemanager.log'}")
        yield cluster


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Make the directory ours alone, and clear what the last start left."""
    _check_path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    marker = directory / ".hive-cluster"
    if not marker.exists() and any(directory.iterdir()):
        raise DejavuError(f"{directory} holds other files; give the cluster an empty directory")
    directory.chmod(0o700)
    with marker.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DejavuError(
                f"a cluster is already running in {directory}; stop it or choose another directory"
            ) from None
        for name in ("bin", "conf", "containers", "logs", "staging", "tmp"):
            shutil.rmtree(directory / name, ignore_errors=True)
            (directory / name).mkdir(exist_ok=True)
        yield


def _check_path(path: Path) -> None:
    if re.search(r"[^\w/.+@-]", str(path)):
        raise DejavuError(f"Hadoop cannot run from {path}; choose a path without spaces or punctuation")
