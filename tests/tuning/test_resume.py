"""Which failures are resumed, from where, and which revoke a setup. Real engines do the same in their own tests."""

from contextlib import nullcontext

import pytest

from airflow_dejavu.model import ConfigOverrides, Task
from tests.support.offline import APPEND, DRIVER, EXECUTOR, OVERWRITE
from tests.support.runners import DRIVER_OUT_OF_MEMORY, EXECUTOR_OUT_OF_MEMORY, OfflineTask

ABORTED = "Job aborted due to stage failure: Task 0 failed 4 times: "
LOST_EXECUTOR = f"{ABORTED}ExecutorLostFailure (executor 1) Reason: Executor heartbeat timed out after 130000 ms"
SWAP = f"USE dw; DROP TABLE IF EXISTS old; ALTER TABLE daily RENAME TO old; SET a=1; {APPEND}; {APPEND}; DROP TABLE old"


def get_template(store):
    run = store.runs.find()[0]
    return store.cache.get_template(run.cluster, run.template)


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        (OVERWRITE, EXECUTOR_OUT_OF_MEMORY),
        (OVERWRITE, DRIVER_OUT_OF_MEMORY),
        (APPEND, EXECUTOR_OUT_OF_MEMORY),
        (OVERWRITE, f"TTransportException: the metastore, which then reconnected\n{EXECUTOR_OUT_OF_MEMORY}"),
    ],
)
def test_lack_of_memory_revokes_the_setup_and_the_statement_is_resumed_untuned(cached, sql, error):
    task = OfflineTask(cached, sql, {0: error})

    assert task.run() == "result"

    assert (task.tuned, task.runner.executed) == ([True, False], [0])
    next_day = OfflineTask(cached, sql)
    next_day.run()
    assert next_day.log.get_own_lines()[0].startswith("dejavu miss")


@pytest.mark.parametrize("index", [4, 5])
def test_no_finished_statement_is_executed_again_and_the_session_is_rebuilt(cached, index):
    task = OfflineTask(cached, SWAP, {index: EXECUTOR_OUT_OF_MEMORY})

    task.run()

    assert task.runner.executed == list(range(7))
    assert task.runner.runs[1].get_preamble()[:-1] == ["USE dw", "SET a=1"]
    failed, resumed = cached.runs.find()
    assert (failed.failed_statement, resumed.statements) == (index, [4, 5][index - 4 :])
    assert len(cached.runs.get_history(failed.cluster, failed.template)) == (index == 4), "a part is no baseline"


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        (OVERWRITE, "[TABLE_OR_VIEW_NOT_FOUND] daily"),
        (OVERWRITE, "-XX:OnOutOfMemoryError='kill -9 %p'\n[TABLE_OR_VIEW_NOT_FOUND] daily"),
        (f"{OVERWRITE} HAVING k = '{EXECUTOR_OUT_OF_MEMORY}'", f"{OVERWRITE} HAVING k = '{EXECUTOR_OUT_OF_MEMORY}'"),
        (OVERWRITE, "TSocket read 0 bytes"),
        (OVERWRITE, "Job 3 cancelled killed via the Web UI"),
        (OVERWRITE, f"Application application_1_0001 was killed by user ops\n{EXECUTOR_OUT_OF_MEMORY}"),
        (OVERWRITE, "Job aborted due to stage failure: Master removed our application: KILLED"),
        (APPEND, f"{ABORTED}\n\tat org.apache.spark.util.HadoopFSUtils$.parallelListLeafFiles"),
    ],
)
def test_a_failure_that_is_not_ours_or_may_have_committed_is_the_stock_failure(cached, sql, error):
    task = OfflineTask(cached, sql, {0: error})

    with pytest.raises(RuntimeError) as raised:
        task.run()

    assert (str(raised.value), task.tuned) == (error, [True])
    assert cached.events.find(kind="revoked") == []


def test_an_append_is_not_resumed_after_its_driver_ended(cached):
    task = OfflineTask(cached, APPEND, {0: DRIVER_OUT_OF_MEMORY})

    with pytest.raises(RuntimeError):
        task.run()

    assert DRIVER not in task.runner.runs[0].settings.launch
    assert "may have committed" in task.log.get_own_lines("warning")[0]


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_killed_task_and_a_retry_are_not_resumed(cached, is_killed):
    task = OfflineTask(
        cached, OVERWRITE, {0: EXECUTOR_OUT_OF_MEMORY}, task=Task("dag", "task", try_number=2 - is_killed)
    )
    task.runner.is_killed = lambda: is_killed

    with pytest.raises(RuntimeError):
        task.run()

    assert (len(task.runner.runs), cached.events.find(kind="revoked")) == (1, [])


def test_a_failed_job_is_blamed_on_the_setup_only_if_it_succeeds_untuned(cached):
    with pytest.raises(RuntimeError, match="untuned too"):
        OfflineTask(cached, OVERWRITE, {0: f"{ABORTED}bad record"}, {0: f"{ABORTED}untuned too"}).run()
    assert cached.events.find(kind="revoked") == []

    OfflineTask(cached, OVERWRITE, {0: f"{ABORTED}too many open files"}).run()

    [event] = cached.events.find(kind="revoked")
    assert (event.detail, get_template(cached).failed_sizes) == ("A tuned run failed, and did not when untuned.", {})


@pytest.mark.parametrize(
    ("error", "revocation_counts"),
    [
        (f"{ABORTED}Container released on a *lost* node. Exit status: -100", [0, 0]),
        (f"{ABORTED}Container container_1 on host: h was preempted.", [0, 0]),
        (LOST_EXECUTOR, [0, 1]),
        (f"{ABORTED}MetadataFetchFailedException: Missing an output location for shuffle 0", [0, 1]),
    ],
)
def test_a_lost_node_revokes_nothing_and_an_ambiguous_loss_only_when_it_recurs(cached, error, revocation_counts):
    for expected in revocation_counts:
        assert OfflineTask(cached, APPEND, {0: error}).run() == "result"
        assert len(cached.events.find(kind="revoked")) == expected


@pytest.mark.parametrize(
    ("error", "sizes"), [(EXECUTOR_OUT_OF_MEMORY, {EXECUTOR: 704}), (DRIVER_OUT_OF_MEMORY, {DRIVER: 640})]
)
def test_the_size_that_failed_is_recorded_for_its_own_process(cached, error, sizes):
    OfflineTask(cached, OVERWRITE, {0: error}).run()

    assert get_template(cached).failed_sizes == {"launch": sizes}


@pytest.mark.parametrize("outcomes", [{}, {0: EXECUTOR_OUT_OF_MEMORY}])
def test_a_run_whose_settings_were_not_applied_is_recorded_as_untuned(cached, outcomes, monkeypatch):
    """Harm case setting-that-was-never-applied."""
    task = OfflineTask(cached, OVERWRITE, outcomes)
    execute_script = task.runner.execute_script

    def refuse_settings(run, tracker):
        try:
            execute_script(run, tracker)
        finally:
            tracker.settings = ConfigOverrides()

    monkeypatch.setattr(task.runner, "execute_script", refuse_settings)
    with pytest.raises(RuntimeError) if outcomes else nullcontext():
        task.run()

    assert [(run.settings, run.signatures) for run in cached.runs.find()] == [({}, [])]
    assert cached.events.find(kind="revoked") == []
