"""Faults that need applications of their own, or many processes."""

import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

from airflow_dejavu import TunedSparkSqlOperator
from airflow_dejavu.embedded.spark import MASTER
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.spark.knobs import EXECUTOR_MEMORY
from airflow_dejavu.errors import EngineError
from benchmarks.faults.on_hive import suspend_jvms
from benchmarks.faults.quick import run_nightly_trials
from benchmarks.faults.rig import NATIONS, Harm, Rig
from tests.support.tasks import allow_planning, execute_operator, plan_only

SHARED_TABLE = "faults"  # known to spark-sql and to the Thrift Server
CREATE_SHARED_TABLE = (
    f"CREATE TABLE {SHARED_TABLE} (k BIGINT, n BIGINT, part STRING) USING parquet PARTITIONED BY (part)"
)

_TASKS = 50
_SECONDS = 300


def metrics_absent(rig: Rig) -> Harm:
    return _damage_event_log(rig, Path.unlink)


def metrics_truncated(rig: Rig) -> Harm:
    return _damage_event_log(rig, lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]))


def spark_out_of_memory(rig: Rig) -> Harm:
    length = "octet_length(repeat(left(n_name, 1), if(n_nationkey = 0, 360000000, 1)))"
    sql = _build_overwrite(rig, f"SELECT n_nationkey, {length} FROM nation")
    _plan_and_tune(rig, sql)
    harm = _run_task(rig, sql)
    return harm or rig.assert_warned("ran out of memory")


def spark_stall_while_writing(rig: Rig) -> Harm:
    return _stall_while_writing(rig)


def spark_stall_with_a_driver_that_must_be_killed(rig: Rig) -> Harm:
    """So it cannot clear away the tasks that had finished."""
    with mock.patch("subprocess.Popen.terminate"):
        return _stall_while_writing(rig)


def fifty_tasks_at_once(rig: Rig) -> Harm:
    """Each in its own process, on a store that does not exist yet."""
    rig.keep_store_at(rig.new_database())
    tables = [f"{rig.target}_{number}" for number in range(_TASKS)]
    for table in tables:
        rig.session.execute(f"CREATE TABLE {table} LIKE {rig.target}")
    fork = multiprocessing.get_context("fork")
    tasks = [
        fork.Process(target=execute_operator, args=[rig.create_task(rig.append.replace(rig.target, table))])
        for table in tables
    ]
    deadline = time.monotonic() + _SECONDS
    for task in tasks:
        task.start()
    for task in tasks:
        task.join(max(0, deadline - time.monotonic()))
        task.kill()
    assert rig.store.runs.find(), "no task reached the store"
    harmed = sum(
        task.exitcode != 0 or len(rig.session.execute(f"SELECT * FROM {table}")) != NATIONS
        for task, table in zip(tasks, tables, strict=True)
    )
    return f"{harmed} tasks failed or wrote other rows" if harmed else None


def _damage_event_log(rig: Rig, damage: Callable[[Path], object]) -> Harm:
    rig.configure(metrics_patience_seconds=1)
    sql = _build_overwrite(rig, "SELECT n_nationkey, count(*) FROM nation GROUP BY 1")
    assert _run_task(rig, sql) is None
    damage(max(filter(Path.is_file, (rig.home / "dejavu/event-logs").rglob("*")), key=lambda file: file.stat().st_size))
    assert [outcome.verdict for outcome in run_nightly_trials(rig)] == ["waiting"]
    assert [(run.metrics, run.cost_gb_s) for run in rig.store.runs.find()] == [("unknown", None)]
    return _run_task(rig, sql)


def _stall_while_writing(rig: Rig) -> Harm:
    """The executor freezes when some tasks have committed their files, and others have not."""
    slow = "length(sha2(repeat(cast(k AS string), 8000000), 512))"
    sql = _build_overwrite(rig, f"SELECT k, {slow} FROM (SELECT /*+ REPARTITION(12) */ n_nationkey AS k FROM nation)")
    _plan_and_tune(rig, sql)
    rig.configure(stall_grace_seconds=25)
    directory = Path(urlsplit(load_engine("spark").describe_table(rig.session, SHARED_TABLE).location).path)
    with suspend_jvms(lambda words: "-Xmx512M" in words and any(directory.glob("_temporary/0/task_*"))) as victims:
        harm = _run_task(rig, sql)
    assert victims, "the fault did not strike"
    return harm or rig.assert_warned("stalled")


def _build_overwrite(rig: Rig, query: str) -> str:
    return f"INSERT OVERWRITE TABLE {SHARED_TABLE} PARTITION (part='{rig.target}') {query}"


def _run_task(rig: Rig, sql: str) -> Harm:
    """The Thrift Server has a copy of the catalog, so the rig's target is pointed at the partition's files."""
    location = load_engine("spark").describe_table(rig.session, SHARED_TABLE).location
    rig.session.execute(f"ALTER TABLE {rig.target} SET LOCATION '{location}/part={rig.target}'")
    options = {"master": MASTER, "conf": "spark.task.maxFailures=1", "verbose": False, "retries": 0}
    return rig.run(TunedSparkSqlOperator(task_id="task", sql=sql, **options), emptied=False)


def _plan_and_tune(rig: Rig, sql: str) -> None:
    """Records a run that took a moment, and gives its plan the smallest executor."""
    rig.configure(planning_conn_id="engine")
    with plan_only(), allow_planning(), suppress(EngineError):
        _run_task(rig, sql)
    rig.tune({EXECUTOR_MEMORY.name: EXECUTOR_MEMORY.floor})


FAULTS = (
    *(metrics_absent, metrics_truncated, spark_out_of_memory, spark_stall_while_writing),
    *(spark_stall_with_a_driver_that_must_be_killed, fifty_tasks_at_once),
)
