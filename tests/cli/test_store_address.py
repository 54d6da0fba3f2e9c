"""Commands find the store by a short cut, which must lead where Airflow's own look-up does."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_dejavu.errors import StoreError
from airflow_dejavu.provider.host import AirflowHost, CommandLineHost
from airflow_dejavu.store.encryption import NO_KEY
from tests.support.stored import TEST_KEY

VARIABLE = "AIRFLOW_CONN_DEJAVU_DEFAULT"


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:p%40ss%2F@db.example:5433/tuning?sslmode=require",
        json.dumps({"conn_type": "postgres", "host": "db.example", "password": "p@ss", "extra": {"a": 1}}),
        json.dumps({"conn_type": "sqlite", "host": "/some directory/store.db"}),
    ],
)
def test_a_connection_in_the_environment(monkeypatch, text):
    monkeypatch.setenv(VARIABLE, text)

    assert CommandLineHost().store_address() == AirflowHost.store_address(CommandLineHost())


def test_with_no_connection_a_local_store_is_made_in_silence(airflow_home):
    done = subprocess.run([Path(sys.executable).with_name("dejavu"), "report"], capture_output=True, text=True)

    assert done.stdout.startswith("No run has been recorded yet")
    assert "alembic" not in done.stderr
    assert (airflow_home / "dejavu/dejavu.db").exists()


def test_a_garbled_connection_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv(VARIABLE, "postgresql://me:hunter2@host:port/db")

    with pytest.raises(StoreError, match=VARIABLE) as raised:
        CommandLineHost().store_address()

    assert "hunter2" not in str(raised.value)


def test_a_connection_that_only_the_workers_backend_holds(monkeypatch, tmp_path):
    file = tmp_path / "connections.json"
    file.write_text(json.dumps({"dejavu_default": {"conn_type": "sqlite", "host": "/shared/store.db"}}))
    monkeypatch.setenv("AIRFLOW__WORKERS__SECRETS_BACKEND", "airflow.secrets.local_filesystem.LocalFilesystemBackend")
    monkeypatch.setenv("AIRFLOW__WORKERS__SECRETS_BACKEND_KWARGS", json.dumps({"connections_file_path": str(file)}))

    assert CommandLineHost().store_address().database == "/shared/store.db"


@pytest.mark.parametrize(
    ("variables", "has_key"),
    [
        ({}, True),
        ({"AIRFLOW__CORE__EXECUTOR": "CeleryExecutor"}, False),
        ({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, False),
    ],
)
def test_a_key_file_for_postgresql_is_created_only_on_a_single_machine(
    postgres, airflow_home, monkeypatch, variables, has_key
):
    for name, value in {VARIABLE: str(postgres().set(drivername="postgres")), **variables}.items():
        monkeypatch.setenv(name, value)

    problem = AirflowHost().store().cipher.problem

    assert (airflow_home / "dejavu/dejavu.key").exists() == has_key
    assert problem == ("" if has_key else NO_KEY)


def test_the_key_can_come_from_a_command_and_is_rotated_by_one(airflow_home, monkeypatch):
    AirflowHost().store().memos.set_value("question", "answer")
    monkeypatch.setenv("AIRFLOW__DEJAVU__ENCRYPTION_KEY_CMD", f"echo {TEST_KEY}")

    done = subprocess.run([Path(sys.executable).with_name("dejavu"), "key", "rotate", "--json"], capture_output=True)

    assert json.loads(done.stdout) == {"reencrypted": 1, "discarded": 0}
    (airflow_home / "dejavu/dejavu.key").unlink()
    assert AirflowHost().store().memos.get_value("question", 600) == "answer"
