import threading
from pathlib import Path

import pytest

from airflow_dejavu.model import Endpoint, Request, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.execution.run import run_task
from tests.support.offline import EXECUTOR, OVERWRITE, create_request
from tests.support.runners import OfflineTask
from tests.support.tasks import RecordingLog


def run_undescribed(describe, log, **options):
    return run_task(lambda: Settings(Path(), **options), describe, None, lambda: "stock", log)


def test_a_backfill_queues_one_miss(store):
    for day in range(1, 29):
        OfflineTask(store, f"{OVERWRITE} HAVING max(day) = '2027-02-{day:02}'").run()

    [miss] = store.queue.list_requests()
    assert (miss.times_seen, miss.label) == (28, "dag.task")
    assert "2027-02-28" in miss.request.sql


def test_a_hit_is_tuned_recorded_and_told_in_one_line(cached):
    task = OfflineTask(cached)

    assert task.run() == "result"

    [run], [(_, line)] = cached.runs.find(), task.log.lines
    assert (task.tuned, run.lookup, run.metrics, run.cost_gb_s) == ([True], "hit", "pending", None)
    assert f"{EXECUTOR}={run.settings['launch'][EXECUTOR]}" in line
    assert cached.queue.list_requests() == []


def test_a_retry_runs_untuned(cached):
    task = OfflineTask(cached, task=Task("dag", "task", try_number=2))

    task.run()

    assert task.tuned == [False]


def test_when_tuning_breaks_the_task_runs_as_stock_with_one_warning():
    log = RecordingLog()

    assert run_undescribed(lambda: 1 / 0, log) == "stock"

    [(level, line)] = log.lines
    assert (level, line.partition(" at ")[0]) == ("warning", "dejavu is not tuning this run: ZeroDivisionError")


def test_when_tuning_hangs_the_wait_is_bounded():
    log, released = RecordingLog(), threading.Event()

    assert run_undescribed(lambda: released.wait() and None, log, lookup_timeout_seconds=0.05) == "stock"

    released.set()
    assert "within 0.05 s" in log.get_own_lines("warning")[0]


def test_a_store_that_fails_after_the_run_does_not_fail_the_task(cached, monkeypatch):
    monkeypatch.setattr(cached.runs, "add", lambda run: 1 / 0)
    task = OfflineTask(cached)

    assert task.run() == "result"
    assert task.tuned == [True]


@pytest.mark.parametrize(
    "asked",
    [
        create_request(f"SET fs.s3a.secret.key=hunter2; {OVERWRITE}"),
        create_request(
            f"SET hivevar:s=hunter2; CREATE TEMPORARY VIEW v USING jdbc OPTIONS (password '${{s}}'); {OVERWRITE}"
        ),
        create_request(f"{OVERWRITE} HAVING aes_decrypt(max(k), 'known-to-airflow') > 0"),
        create_request(**{"spark.sql.catalog.x.password": "hunter2"}),
        Request(
            OVERWRITE, Endpoint("spark-sql", "c", {"arguments": ["--conf", "spark.hadoop.fs.s3a.access.key=hunter2"]})
        ),
        Request(OVERWRITE, Endpoint("hive-cli", "c", {"login": {"jdbc_params": {"trustStorePassword": "hunter2"}}})),
        Request(OVERWRITE, Endpoint("spark-sql", "c"), variables={"hiveconf:api_token": "hunter2"}),
    ],
)
def test_secrets_never_reach_the_store(store, asked):
    OfflineTask(store, asked).run()

    assert [record.request.sql for record in store.tasks.find()] == [asked.sql]
    stored = Path(store.url.database).read_bytes()
    assert b"hunter2" not in stored
    assert b"known-to-airflow" not in stored
