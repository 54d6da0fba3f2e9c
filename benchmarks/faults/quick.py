"""Faults around a task on a Spark Thrift Server. They take seconds, so they are tests too."""

import shlex
import socket
import sqlite3
import sys
from contextlib import closing

import sqlalchemy as sa

from airflow_dejavu.embedded.process import LOOPBACK
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.store.database import VERSION_TABLE
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.trials.scheduler import TrialOutcome, TrialScheduler
from benchmarks.faults.rig import NATIONS, Harm, Rig
from tests.support.airflow_site import wait_until
from tests.support.tasks import plan_only

PARTITIONS = "spark.sql.shuffle.partitions"


def store_down(rig: Rig) -> Harm:
    with socket.socket() as nobody_listens:
        nobody_listens.bind((LOOPBACK, 0))
        rig.keep_store_at(rig.new_database().set(port=nobody_listens.getsockname()[1]))
        return _expect_stock_run(rig, "cannot open the store")


def store_hanging(rig: Rig) -> Harm:
    url = rig.new_database()
    rig.keep_store_at(url.set(port=rig.start_relay(url.port, lambda request: "swallow")))
    return _expect_stock_run(rig, "no answer", lookup_timeout_seconds=1)


def sqlite_store_locked(rig: Rig) -> Harm:
    with closing(sqlite3.connect(rig.store.url.database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        return _expect_stock_run(rig, "no answer", lookup_timeout_seconds=1)


def postgresql_store_locked(rig: Rig) -> Harm:
    rig.keep_store_at(rig.new_database())
    with _connect_to_store(rig).begin() as other:
        other.exec_driver_sql("LOCK TABLE dejavu_clusters, dejavu_memos")
        return _expect_stock_run(rig, "no answer", lookup_timeout_seconds=1)


def store_read_only(rig: Rig) -> Harm:
    rig.keep_store_at(url := rig.new_database())
    _change_store(rig, f"ALTER DATABASE {url.database} SET default_transaction_read_only = on")
    return _expect_stock_run(rig, "read-only")


def store_corrupt(rig: Rig) -> Harm:
    with open(rig.store.url.database, "r+b") as file:  # noqa: PTH123
        file.seek(100)
        file.write(b"\xff" * 20000)
    return _expect_stock_run(rig, "malformed")


def store_newer_than_the_code(rig: Rig) -> Harm:
    _change_store(rig, f"UPDATE {VERSION_TABLE} SET version_num = '0999'")
    return _expect_stock_run(rig, "schema 0999, newer")


def store_lost_during_the_run(rig: Rig) -> Harm:
    url = rig.new_database()
    rig.keep_store_at(
        url.set(port=rig.start_relay(url.port, lambda sent: "cut" if b"INTO dejavu_runs" in sent else "pass"))
    )
    return _expect_stock_run(rig, "could not record")


def setups_tampered_with(rig: Rig) -> Harm:
    _make_it_a_hit(rig)
    _change_store(rig, f"UPDATE dejavu_setups SET value = '1; DROP TABLE {rig.target}'")
    if harm := _expect_stock_run(rig, "not tuning"):
        return harm
    _change_store(rig, "UPDATE dejavu_setups SET value = 1, knob = 'spark.sql.files.ignoreCorruptFiles'")
    harm = rig.run()
    return harm or (f"it was given {settings}" if (settings := rig.store.runs.find()[-1].settings) else None)


def configuration_mistyped(rig: Rig) -> Harm:
    return _expect_stock_run(rig, "[dejavu] mode must be one of", mode="aply")


def explain_hanging(rig: Rig) -> Harm:
    rig.set_engine_port(rig.start_relay(rig.port, lambda request: "swallow" if b"EXPLAIN" in request else "pass"))
    return _expect_stock_run(rig, "no answer", lookup_timeout_seconds=2)


def connection_dropped_after_an_insert(rig: Rig) -> Harm:
    """The stock task fails too. Harm would be to send the INSERT again."""
    sent: list[bytes] = []

    def cut_the_second(request: bytes) -> str:
        sent.extend([request] * (b"INSERT" in request and b"EXPLAIN" not in request))
        return "cut" if len(sent) > 1 and request is sent[-1] else "pass"

    rig.set_engine_port(rig.start_relay(rig.port, cut_the_second))
    _make_it_a_hit(rig)
    assert (rig.run() or "").startswith("it failed"), "the fault did not strike"
    wait_until(rig.count_rows, 60)
    return None if (len(sent), rig.count_rows()) == (2, NATIONS) else f"it was sent {len(sent) - 1} times"


def slow_night_taken_for_a_stall(rig: Rig) -> Harm:
    slow = rig.overwrite.replace("count(*)", "max(length(sha2(repeat(left(n_name, 1), 40000000), 512)))")
    with plan_only():
        assert rig.run(rig.create_task(slow), rows=0) is None
    rig.tune({PARTITIONS: 3})
    rig.configure(stall_grace_seconds=0.7)
    return rig.run(rig.create_task(slow)) or rig.assert_warned("stalled")


def adviser_crashing(rig: Rig) -> Harm:
    return _run_with_adviser(rig, "raise SystemExit(3)", "exited with status 3")


def adviser_proposing_nonsense(rig: Rig) -> Harm:
    answer = "{'spark.sql.ansi.enabled': {'value': 0, 'reason': ''}}"
    program = f"import json, sys; print(json.dumps([{answer} for _ in json.load(sys.stdin)]))"
    return _run_with_adviser(rig, program, "may not be set")


def run_nightly_trials(rig: Rig) -> list[TrialOutcome]:
    host = AirflowHost()
    wait_until(lambda: not collect_metrics(rig.store, host.load_settings(), rig.store.runs.find(metrics="pending")), 60)
    return list(TrialScheduler(rig.store, host.load_settings(), host.connect).profile_misses())


def _run_with_adviser(rig: Rig, program: str, complaint: str) -> Harm:
    rig.configure(adviser="program", adviser_command=shlex.join([sys.executable, "-c", program]))
    assert rig.run() is None
    [outcome] = run_nightly_trials(rig)
    assert (outcome.verdict, complaint in outcome.reason) == ("failed", True), outcome
    return rig.run() or ("it was tuned" if rig.store.runs.find()[-1].settings else None)


def _expect_stock_run(rig: Rig, warning: str, **options: object) -> Harm:
    rig.configure(**options)
    return rig.run() or rig.assert_warned(warning)


def _make_it_a_hit(rig: Rig) -> None:
    assert rig.run() is None
    rig.tune({PARTITIONS: 3})


def _connect_to_store(rig: Rig) -> sa.Engine:
    return sa.create_engine(rig.store.url, poolclass=sa.NullPool)


def _change_store(rig: Rig, sql: str) -> None:
    with _connect_to_store(rig).begin() as connection:
        connection.exec_driver_sql(sql)


FAULTS = (
    *(store_down, store_hanging, sqlite_store_locked, postgresql_store_locked, store_read_only, store_corrupt),
    *(store_newer_than_the_code, store_lost_during_the_run, setups_tampered_with, configuration_mistyped),
    *(explain_hanging, connection_dropped_after_an_insert, slow_night_taken_for_a_stall),
    *(adviser_crashing, adviser_proposing_nonsense),
)
