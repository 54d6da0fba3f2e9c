"""Modes, the user's rules and the stall timeout."""

from dataclasses import replace

import pytest

from airflow_dejavu.model import KnobRules, Progress, Task
from tests.support.offline import APPEND, DRIVER, EXECUTOR, OVERWRITE, PARTITIONS, OfflineSpark, create_request
from tests.support.runners import EXECUTOR_OUT_OF_MEMORY, Delay, OfflineTask

GRACE = {"stall_grace_seconds": 0.3}


def get_launch(store, sql=OVERWRITE):
    task = OfflineTask(store, sql)
    task.run()
    return task.runner.runs[0].settings.launch


def get_revocations(store):
    return [event.detail for event in store.events.find(kind="revoked")]


@pytest.mark.parametrize("sql", [OVERWRITE, APPEND])
@pytest.mark.parametrize(("untuned_seconds", "revocation_count"), [(0, 1), (1.5, 0)])
def test_a_stall_is_stopped_and_blamed_only_if_the_resumed_statement_is_quicker(
    cached, sql, untuned_seconds, revocation_count
):
    OfflineTask(cached, sql).run()
    task = OfflineTask(cached, sql, {0: Delay(60)}, {0: Delay(untuned_seconds)})

    assert task.run(**GRACE) == "result"

    assert (task.tuned, len(get_revocations(cached))) == ([True, False], revocation_count)
    assert task.runner.runs[1].get_preamble() == ["SET mapreduce.job.application.attempt.id=1"]


@pytest.mark.parametrize(
    ("sql", "get_progress"),
    [
        (OVERWRITE, lambda elapsed: None),
        (OVERWRITE, lambda elapsed: Progress(elapsed // 0.1, True)),
        (OVERWRITE, lambda elapsed: Progress(min(elapsed // 0.1, 9), True)),
        (APPEND, lambda elapsed: Progress(0, stop_proves_abort=False)),
    ],
    ids=["in a queue", "tasks complete", "a long last task", "stopping would prove nothing"],
)
def test_a_statement_that_is_not_seen_to_stall_runs_to_its_end(cached, sql, get_progress):
    OfflineTask(cached, sql).run()
    task = OfflineTask(cached, sql, {0: Delay(1.4, get_progress)})

    task.run(**GRACE)

    assert (task.tuned, get_revocations(cached)) == ([True], [])


def test_each_mapped_instance_has_its_own_timeout(cached):
    """Harm case large-mapped-instance."""

    def get_timeout(map_index):
        task = OfflineTask(cached, task=Task("dag", "task", map_index=map_index))
        task.run(control_rate=0)
        return task.runner.runs[0].stall_policy.timeout_seconds

    assert get_timeout(99) == 3 * 600 + 120
    [run] = cached.runs.find()
    for map_index, seconds in [(10, 3600), *((index, 60) for index in range(10))]:
        cached.runs.add(replace(run, id=str(map_index), map_index=map_index, seconds=seconds, ended_at=map_index % 10))

    assert [get_timeout(index) for index in (3, 10, 11)] == [3 * 60 + 120, 3 * 3600 + 120, 3 * 3600 + 120]


@pytest.mark.parametrize(("size", "tuned"), [("200.0 MiB", [True, False]), ("20.0 GiB", [True])])
def test_the_timeout_grows_with_todays_input(cached, size, tuned):
    OfflineTask(cached).run()
    cached.runs.add(replace(cached.runs.find()[0], id="earlier", seconds=0.05))
    task = OfflineTask(cached, OVERWRITE, {0: Delay(2)}, spark=OfflineSpark(size=size))

    task.run(**GRACE)

    assert task.tuned == tuned


def test_a_setup_is_withheld_where_the_tasks_timeout_leaves_no_time_to_resume(cached):
    tasks = [OfflineTask(cached, seconds_left=50) for _ in range(2)]
    for task in tasks:
        task.run()

    assert "execution_timeout" in tasks[0].log.get_own_lines()[0], "its usual time is not known yet"
    assert [task.tuned for task in tasks] == [[False], [True]]
    assert tasks[1].runner.runs[0].stall_policy.max_timeout_seconds < 50


def test_observe_says_what_it_would_set_and_sets_nothing(cached):
    task = OfflineTask(cached, mode="observe")

    task.run()

    assert task.tuned == [False]
    assert f"would set {EXECUTOR}=704m" in task.log.get_own_lines()[0]
    assert [(run.lookup, run.settings) for run in cached.runs.find()] == [("hit", {})]


def test_the_switch_makes_every_task_stock_until_it_is_undone(cached):
    cached.set_paused(True, "ops")
    paused = OfflineTask(cached)
    assert paused.run() == "stock"
    cached.set_paused(False, "ops")

    assert paused.log.get_own_lines() == ["dejavu skip: ops has paused all tuning; running untuned"]
    assert get_launch(cached)


@pytest.mark.parametrize(
    ("sql", "settings", "rules", "expected"),
    [
        (OVERWRITE, {}, KnobRules(pinned={EXECUTOR: 2000}), {EXECUTOR: "2048m", DRIVER: "640m", PARTITIONS: "4"}),
        (OVERWRITE, {}, KnobRules(pinned={EXECUTOR: 10**6}), {DRIVER: "640m", PARTITIONS: "4"}),
        (APPEND, {}, KnobRules(pinned={EXECUTOR: 2000, DRIVER: 600}), {EXECUTOR: "2048m", PARTITIONS: "4"}),
        (OVERWRITE, {}, KnobRules(excluded=(EXECUTOR, PARTITIONS)), {DRIVER: "640m"}),
        (OVERWRITE, {}, KnobRules(max_memory_mb=700), {DRIVER: "640m", PARTITIONS: "4"}),
        (
            OVERWRITE,
            {EXECUTOR: "9g", DRIVER: "9g"},
            KnobRules(released=(EXECUTOR,)),
            {EXECUTOR: "704m", PARTITIONS: "4"},
        ),
        (f"SET {PARTITIONS}=9; {APPEND}", {}, KnobRules(released=(PARTITIONS,)), {EXECUTOR: "704m"}),
    ],
)
def test_the_users_rules_about_knobs(cached, sql, settings, rules, expected):
    assert get_launch(cached, replace(create_request(sql, **settings), rules=rules)) == expected


def test_hits_misses_and_revocations_are_counted(cached):
    counted = []
    for outcomes in ({0: EXECUTOR_OUT_OF_MEMORY}, {}):
        OfflineTask(cached, OVERWRITE, outcomes, count=lambda name, amount: counted.append(name)).run()

    assert counted == ["hit", "revoked", "rerun", "miss"]


def test_runs_that_fail_together_under_one_setup_are_one_strike(cached):
    other = OfflineTask(cached, OVERWRITE, {0: EXECUTOR_OUT_OF_MEMORY})

    OfflineTask(cached, OVERWRITE, {0: lambda: other.run() and EXECUTOR_OUT_OF_MEMORY}).run()

    run = cached.runs.find()[0]
    assert (len(get_revocations(cached)), cached.cache.get_template(run.cluster, run.template).strikes) == (1, 1)
