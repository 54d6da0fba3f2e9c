"""Servers that listen on loopback and end with the block that started them."""

import itertools
import random
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from airflow_dejavu.engines.process import end_process_tree
from airflow_dejavu.errors import DejavuError, EngineError

LOOPBACK = "127.0.0.1"

# Below those that the system hands out, which another socket could get before our server has bound one.
_PORTS = range(20000, 32000)
_next_ports = itertools.cycle(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def find_free_port() -> int:
    for port in itertools.islice(_next_ports, len(_PORTS)):
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise EngineError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")


@contextmanager
def run_in_background(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command in the directory of its log."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        end_process_tree(process)


def wait_for_port(port: int, process: subprocess.Popen[bytes], log: Path, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
        time.sleep(0.2)
    raise EngineError(f"nothing came up on port {port}; the log ends:\n{log.read_text(errors='replace')[-2000:]}")


def run_command(purpose: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise DejavuError(f"could not {purpose}; the output ends:\n{done.stdout[-2000:]}")
