"""Setups that hurt on Hive, and a profiler that dies."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from airflow_dejavu import TunedHiveOperator
from airflow_dejavu.engines.hive import knobs
from benchmarks.faults.quick import run_nightly_trials
from benchmarks.faults.rig import NATIONS, SCRATCH, Harm, Rig
from tests.support.airflow_site import wait_until
from tests.support.tasks import plan_only

SMALLEST = {knobs.TEZ_CONTAINER.name: knobs.TEZ_CONTAINER.floor}
_ONE_ATTEMPT = "SET tez.am.task.max.failed.attempts=1"


def out_of_memory_through_beeline(rig: Rig) -> Harm:
    return _exhaust_memory(rig, lambda statements: _create_beeline_task(";\n".join(statements)))


def out_of_memory_through_pyhive(rig: Rig) -> Harm:
    return _exhaust_memory(rig, rig.create_task)


def stall_through_beeline(rig: Rig) -> Harm:
    return _stall_task(rig, lambda: _create_beeline_task(rig.overwrite))


def stall_through_pyhive(rig: Rig) -> Harm:
    return _stall_task(rig, lambda: rig.create_task(rig.overwrite))


def beeline_connection_dropped_after_an_insert(rig: Rig) -> Harm:
    sent: list[bytes] = []

    def cut_after_insert(request: bytes) -> str:
        sent.extend([request] * (b"INSERT" in request and b"EXPLAIN" not in request))
        return "cut" if sent and request is sent[-1] else "pass"

    rig.set_engine_port(rig.start_relay(rig.port, cut_after_insert))
    _plan_and_tune(rig, _create_beeline_task(rig.overwrite))
    assert rig.run(_create_beeline_task(rig.overwrite)), "the fault did not strike"
    assert rig.store.runs.find()[-1].settings
    wait_until(rig.count_rows, 90)
    return None if (len(sent), rig.count_rows()) == (1, NATIONS) else f"it was sent {len(sent)} times"


def input_grown_tenfold(rig: Rig) -> Harm:
    """A list that one reducer holds, which no counter foretells."""
    source = f"{rig.target}_source"
    rig.session.execute(f"CREATE TABLE {source} AS SELECT o_orderkey AS k FROM orders WHERE o_orderkey % 10 = 1")
    held = "size(collect_list(repeat(md5(cast(k AS string)), 200)))"
    query = f"SELECT 1, {held} FROM (SELECT k FROM {source} CLUSTER BY k) s"
    script = [_ONE_ATTEMPT, f"INSERT OVERWRITE TABLE {rig.target} {query}"]
    assert rig.run(rig.create_task(script), rows=1) is None
    assert [outcome.verdict for outcome in run_nightly_trials(rig)] == ["promoted"]
    rig.session.execute(f"INSERT OVERWRITE TABLE {source} SELECT o_orderkey FROM orders")
    harm = rig.run(rig.create_task(script), rows=1)
    assert rig.store.runs.find()[1].settings, "it was not tuned"
    return harm


def worker_killed_mid_trial(rig: Rig) -> Harm:
    assert rig.run(rig.create_task(rig.overwrite)) is None
    command = [Path(sys.executable).with_name("dejavu"), "profile"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as worker:
        wait_until(lambda: rig.session.execute(f"SHOW TABLES IN {SCRATCH}"), 120)
        time.sleep(4)
        worker.kill()
    if harm := rig.run(rig.create_task(rig.overwrite)):
        return harm
    assert [outcome.reason for outcome in run_nightly_trials(rig)] == ["being profiled"]
    with mock.patch("time.time", lambda now=time.time: now() + 86400):
        assert [outcome.verdict for outcome in run_nightly_trials(rig)] == ["promoted"], "its claim did not expire"
    left = rig.session.execute(f"SHOW TABLES IN {SCRATCH}")
    return f"it left {left}" if left else rig.run(rig.create_task(rig.overwrite))


def _exhaust_memory(rig: Rig, task: Callable[[list[str]], Any]) -> Harm:
    length = "length(repeat(substr(n_name, 1, 1), if(n_nationkey = 0, 190000000, 1)))"
    script = [_ONE_ATTEMPT, rig.overwrite.replace("count(*)", f"max({length})")]
    _plan_and_tune(rig, task(script))
    harm = rig.run(task(script))
    return harm or rig.assert_warned("ran out of memory")


def _stall_task(rig: Rig, task: Callable[[], Any]) -> Harm:
    _plan_and_tune(rig, task())
    rig.configure(stall_grace_seconds=15)
    with suspend_jvms(_is_small_container_running_task) as victims:
        harm = rig.run(task())
    assert victims, "the fault did not strike"
    return harm or rig.assert_warned("stalled")


def _is_small_container_running_task(command_line: str) -> bool:
    """Until a container has its task, Hive reports that task as pending, exactly as during a queue wait."""
    if "TezChild" not in command_line or "-Xmx128m" not in command_line:
        return False
    log_directory = command_line.partition("-Dyarn.app.container.log.dir=")[2].split()[0]
    return any(Path(log_directory).glob("syslog_attempt_*"))


def _plan_and_tune(rig: Rig, operator: Any) -> None:
    """Records a run that took a moment, and gives its plan the smallest container."""
    with plan_only():
        assert rig.run(operator, rows=0) is None
    rig.tune(SMALLEST)


def _create_beeline_task(hql: str) -> TunedHiveOperator:
    return TunedHiveOperator(task_id="task", hive_cli_conn_id="beeline", schema="tpch", hql=hql, retries=0)


@contextmanager
def suspend_jvms(chosen: Callable[[str], bool]) -> Iterator[set[psutil.Process]]:
    """Suspends those of our own JVMs whose command line is chosen, as endless garbage collection would."""
    victims: set[psutil.Process] = set()
    over = threading.Event()

    def watch_processes() -> None:
        while not over.wait(0.1):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.name() == "java" and chosen(" ".join(process.cmdline())):
                        process.suspend()
                        victims.add(process)

    watcher = threading.Thread(target=watch_processes)
    watcher.start()
    try:
        yield victims
    finally:
        over.set()
        watcher.join()
        for process in victims:
            with suppress(psutil.Error):
                process.resume()


FAULTS = (
    *(out_of_memory_through_beeline, out_of_memory_through_pyhive, stall_through_beeline, stall_through_pyhive),
    *(beeline_connection_dropped_after_an_insert, input_grown_tenfold, worker_killed_mid_trial),
)
