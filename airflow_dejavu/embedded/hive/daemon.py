"""An LLAP daemon beside a running cluster."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from airflow_dejavu.embedded.hive.cluster import HiveCluster
from airflow_dejavu.embedded.hive.configure import build_java_command, build_server_environment, write_site
from airflow_dejavu.embedded.hive.install import install_hive, install_tez_for_llap
from airflow_dejavu.embedded.process import find_free_port, run_in_background, wait_for_port
from airflow_dejavu.engines.process import end_process_tree
from airflow_dejavu.errors import DejavuError

_MAIN_CLASS = "org.apache.hadoop.hive.llap.daemon.impl.LlapDaemon"
_EXECUTORS = 2
_EXECUTOR_MB = 256
_LARGEST_BUFFER_MB = 2  # the cache is a whole number of these
# Hive wants more than 64 MB, and here the cache lies in the heap, beside the executors.
_CACHE_MB = range(64 + _LARGEST_BUFFER_MB, 1025, _LARGEST_BUFFER_MB)


@contextmanager
def llap_daemon(cluster: HiveCluster, cache_mb: int = 256) -> Iterator[Mapping[str, str]]:
    """Run a daemon until the block ends. Yields the settings with which a connection's queries run in it."""
    if cache_mb and cache_mb not in _CACHE_MB:
        raise DejavuError(f"a cache cannot have {cache_mb} MB; choose 0, or an even {_CACHE_MB[0]} to {_CACHE_MB[-1]}")
    installation, tez, port = install_hive(), install_tez_for_llap(), find_free_port()
    shared = {
        "hive.execution.mode": "llap",
        "hive.llap.execution.mode": "all",
        "hive.llap.io.enabled": "true" if cache_mb else "false",
        "hive.llap.io.memory.size": f"{cache_mb}Mb",
        "hive.llap.daemon.num.executors": str(_EXECUTORS),
        "hive.llap.daemon.memory.per.instance.mb": str(_EXECUTORS * _EXECUTOR_MB),
        "hive.tez.container.size": str(_EXECUTOR_MB),
        "tez.runtime.io.sort.mb": str(_EXECUTOR_MB // 8),
        "tez.cluster.additional.classpath.prefix": f"{cluster.directory}/conf:{tez}/*:{installation.container_path}",
        "tez.am.disable.client-version-check": "true",
        # With a fixed address, neither the daemon nor a Tez master needs ZooKeeper.
        "hive.llap.daemon.service.hosts": "localhost",
        "hive.llap.task.scheduler.am.registry": "",
        "hive.llap.daemon.rpc.port": str(port),
        "hive.llap.daemon.yarn.shuffle.port": str(find_free_port()),
    }
    with tempfile.TemporaryDirectory(dir=cluster.directory / "tmp") as temporary:
        directory = Path(temporary)
        own = {
            "hive.llap.daemon.work.dirs": temporary,
            "hive.llap.management.rpc.port": "0",
            "hive.llap.daemon.output.service.port": "0",
            "hive.llap.daemon.web.port": "0",
            "hive.llap.io.threadpool.size": str(_EXECUTORS),
            "hive.llap.io.allocator.alloc.max": f"{_LARGEST_BUFFER_MB}Mb",
            "hive.llap.io.allocator.arena.count": "1",
            # Outside the heap, ZLIB needs Hadoop's native library.
            "hive.llap.io.allocator.direct": "false",
        }
        write_site(directory / "llap-daemon-site.xml", shared | own)
        shutil.copy(cluster.directory / "conf/server-log4j2.properties", directory / "llap-daemon-log4j2.properties")
        *java, class_path = build_java_command(cluster.directory, installation)
        command, log = [*java, f"{directory}:{tez}/*:{class_path}", _MAIN_CLASS], cluster.directory / "logs/llap.log"
        with run_in_background(command, log, build_server_environment(cluster.directory, installation)) as process:
            try:
                wait_for_port(port, process, log)
                yield shared
            finally:
                end_process_tree(process, 0.5)
