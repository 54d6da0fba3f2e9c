"""A throwaway Airflow that is only an API server, to show one store."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from airflow_dejavu.embedded.process import LOOPBACK, find_free_port, run_in_background, wait_for_port
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.settings import STORE_CONN_ID

AIRFLOW = (sys.executable, "-m", "airflow")


@contextmanager
def start_viewer(store: Path, port: int | None) -> Iterator[tuple[dict[str, str], subprocess.Popen[bytes]]]:
    """Yields where and how to log in. Nothing of the user's own Airflow is read or changed."""
    port = port or find_free_port()
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise DejavuError(f"cannot listen on port {port} ({error.strerror}); choose another with --port") from error
    password = secrets.token_urlsafe(12)
    with tempfile.TemporaryDirectory(prefix="dejavu-view-") as name:
        env = build_environment(Path(name), f"http://{LOOPBACK}:{port}", {"admin:admin": password})
        env[f"AIRFLOW_CONN_{STORE_CONN_ID.upper()}"] = json.dumps({"conn_type": "sqlite", "host": str(store)})
        migrate_database(env)
        with start_api_server(env, port) as server:
            yield {"url": f"http://{LOOPBACK}:{port}/plugin/dejavu", "user": "admin", "password": password}, server


def build_environment(home: Path, base_url: str, passwords: Mapping[str, str]) -> dict[str, str]:
    """`passwords` are by "user:role"."""
    file = home / "passwords.json"
    file.write_text(json.dumps({user.partition(":")[0]: password for user, password in passwords.items()}))
    return {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__BASE_URL": base_url,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(passwords),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(file),
    }


def migrate_database(env: Mapping[str, str]) -> None:
    done = subprocess.run([*AIRFLOW, "db", "migrate"], env=env, cwd=env["AIRFLOW_HOME"], capture_output=True, text=True)
    if done.returncode:
        raise DejavuError(f"Airflow could not create its database:\n{(done.stdout + done.stderr)[-2000:]}")


@contextmanager
def start_api_server(env: Mapping[str, str], port: int) -> Iterator[subprocess.Popen[bytes]]:
    log = Path(env["AIRFLOW_HOME"], "api-server.log")
    command = [*AIRFLOW, "api-server", "--apps", "core", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    with run_in_background(command, log, env) as server:
        wait_for_port(port, server, log)
        yield server
