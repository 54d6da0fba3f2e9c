import argparse
import json
import socket
from dataclasses import astuple, replace
from types import SimpleNamespace

import pytest

from airflow_dejavu.cli import doctor
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import KeySource, Run, Store, TrialRequest
from airflow_dejavu.store.encryption import generate_key
from airflow_dejavu.tuning.doctor import check_metrics
from tests.support.offline import OfflineSpark, create_request


def test_it_names_what_is_missing_and_checks_the_targets_of_queued_misses(store, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(doctor, "unwind_on_termination", lambda: None)
    spark = OfflineSpark()
    spark.receipt = {}
    context = spark.create_context(store)
    store.queue.add(TrialRequest(context.cluster.key, context.template, "dag", "task", context.request))
    host = SimpleNamespace(
        has_pool=lambda: False,
        has_remote_workers=lambda: True,
        store=lambda: store,
        load_settings=lambda: Settings(tmp_path),
        connect=lambda endpoint, shadow: spark,
    )

    status = doctor.run_command(argparse.Namespace(conn=[], table=["x; DROP TABLE y"], json=True), lambda: host)

    findings = {load["check"]: load["status"] for load in json.loads(capsys.readouterr().out)}
    assert status == 1
    assert findings == {
        "pool": "problem",
        "store": "problem",
        "encryption key": "problem",
        "scratch database": "problem",
        "spark: trials cannot write default.daily": "warning",
        "spark: trials cannot write x; DROP TABLE y": "warning",
    }
    assert spark.executed == ["EXPLAIN COST INSERT INTO default.daily SELECT * FROM default.daily"]


@pytest.mark.parametrize(
    ("key_names", "status", "detail"),
    [
        (["current"], "ok", "[dejavu] encryption_key"),
        ([], "problem", "add that key to [dejavu] encryption_key"),
        (["other"], "problem", "add that key to [dejavu] encryption_key"),
    ],
)
def test_it_says_what_to_do_about_the_encryption_key(tmp_path, capsys, monkeypatch, key_names, status, detail):
    monkeypatch.setattr(doctor, "unwind_on_termination", lambda: None)
    keys, url = {"current": generate_key(), "other": generate_key()}, Store.build_sqlite_url(tmp_path)
    Store(url, KeySource([keys["current"]]))
    Store(url, KeySource()).queue.add(TrialRequest("cluster", "template", "dag", "task", create_request()))
    store = Store(url, KeySource([keys[name] for name in key_names]))
    host = SimpleNamespace(
        has_pool=lambda: True,
        has_remote_workers=lambda: True,
        store=lambda: store,
        load_settings=lambda: Settings(tmp_path),
    )

    doctor.run_command(argparse.Namespace(conn=[], table=[], json=True), lambda: host)

    output = capsys.readouterr().out
    first, *others = [finding for finding in json.loads(output) if finding["check"] == "encryption key"]
    assert first["status"] == status and detail in first["detail"]
    assert [finding["status"] for finding in others] == (["warning"] if status == "ok" else [])
    assert not any(key in output for key in keys.values())


def test_it_names_metrics_that_cannot_be_read(store, tmp_path):
    run = Run("id", "dag", "task", "run", -1, 1, "cluster", "template", [0], "miss", {}, [], {}, True, 1, 2)
    store.runs.add(replace(run, metrics="unknown", note="no event log"))
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        settings = Settings(tmp_path, yarn_url=f"http://127.0.0.1:{nobody_listens.getsockname()[1]}")

        findings = [astuple(finding) for finding in check_metrics(store, settings)]

    assert findings == [
        ("metrics", "problem", "unknown for 1 of the last 1 runs; dag.task: no event log"),
        ("[dejavu] yarn_url", "problem", "cannot be read (ConnectionError)"),
    ]
