"""Collecting and profiling, with the engine's measurements scripted."""

import time
from dataclasses import replace

import pytest

from airflow_dejavu.errors import EngineError, MetricsUnavailableError, StatementTimeoutError
from airflow_dejavu.model import (
    MB,
    Checksum,
    Diagnosis,
    FailureCause,
    KnobRules,
    Profile,
    RunMetrics,
    StatementMetrics,
    Task,
)
from airflow_dejavu.settings import Settings
from airflow_dejavu.store.tables import runs
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.metrics.history import History
from airflow_dejavu.tuning.request import TuningRequest
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler
from airflow_dejavu.tuning.trials.shadow import Execution, Shadow, StatementError
from tests.support.offline import (
    APPEND,
    DRIVER,
    EXECUTOR,
    OVERWRITE,
    PARTITIONS,
    PLAN,
    SPARK,
    OfflineSpark,
    create_request,
)
from tests.support.runners import run_job
from tests.support.stored import list_trials

OUT_OF_MEMORY = Diagnosis(FailureCause.OUT_OF_MEMORY)
PROFILE = Profile(
    2, 4.0, shuffle_read_bytes=MB, spill_bytes=0, peak_task_bytes=60 * MB, broadcast_bytes=0, result_bytes=0
)


class Warehouse:
    def __init__(self, store, monkeypatch, home):
        self.store, self.monkeypatch, self.spark = store, monkeypatch, OfflineSpark()
        self.settings = Settings(home, scratch_database="scratch")
        self.overrides_by_task, self.limits, self.rules = [], [], KnobRules()

    def run_task(
        self, sql=OVERWRITE, size="200.0 MiB", extra="Project", profile=PROFILE, failures=0, cost=100, task=None
    ):
        """Run it, collect its metrics, and return the run."""
        job = TuningRequest(
            task or Task("dag", sql[-6:]), replace(create_request(sql), rules=self.rules), self.store, self.spark
        )
        run_job(self.settings, job)
        run = self.store.runs.find()[-1]
        plan = SPARK.parse_plan(PLAN.format(size=size, extra=extra))
        measured = StatementMetrics(10, cost, {stage.name: profile for stage in plan}, plan, failures)
        self.monkeypatch.setattr(type(SPARK), "measure_run", lambda *_: RunMetrics(cost, {run.statements[0]: measured}))
        collect_metrics(self.store, self.settings, [run])
        return run

    def run_trials(self, candidate=lambda overrides: {}, survey=None, baseline=frozendict(), **settings):
        def execute(shadow, overrides, deadline, to_plan=()):
            self.overrides_by_task.append(overrides)
            self.limits.append(deadline - time.monotonic())
            execution = Execution(10, 40 if overrides else 100, {}, 0, [Checksum(1, ("rows",))], 1)
            if to_plan:
                return replace(execution, **survey)
            return replace(execution, **candidate(overrides)) if overrides else replace(execution, **baseline)

        self.monkeypatch.setattr(Shadow, "execute", execute)
        night = TrialScheduler(self.store, replace(self.settings, **settings), lambda *_: self.spark)
        return [(outcome.verdict, outcome.reason) for outcome in night.profile_misses()]


@pytest.fixture
def warehouse(store, monkeypatch, tmp_path):
    return Warehouse(store, monkeypatch, tmp_path)


def get_verdicts(outcomes):
    return [verdict for verdict, _ in outcomes]


def test_production_gets_exactly_what_the_trial_confirmed(warehouse):
    warehouse.run_task()

    assert get_verdicts(warehouse.run_trials()) == ["promoted"]

    [tried] = filter(None, warehouse.overrides_by_task)
    assert (
        warehouse.run_task().settings["launch"] == tried.launch == {EXECUTOR: "512m", DRIVER: "512m", PARTITIONS: "2"}
    )
    assert warehouse.run_trials() == []


def test_the_costliest_miss_is_tried_and_covers_those_that_share_its_signatures(warehouse):
    warehouse.run_task(f"{OVERWRITE} HAVING cheap", cost=1)
    warehouse.run_task(f"{OVERWRITE} HAVING costly", cost=900)

    assert get_verdicts(warehouse.run_trials()) == ["promoted", "covered"]
    assert [trial.task_id for trial in list_trials(warehouse.store)] == ["costly"]


def test_a_template_that_needs_more_than_it_borrowed_gets_more(warehouse):
    warehouse.run_task()
    warehouse.run_trials()
    hungry = {"sql": f"{OVERWRITE} HAVING hungry", "profile": replace(PROFILE, peak_task_bytes=900 * MB)}

    warehouse.run_task(**hungry)

    assert warehouse.run_task(**hungry).settings["launch"][EXECUTOR] == "2176m"
    assert warehouse.run_task().settings["launch"][EXECUTOR] == "512m"


def test_unknown_memory_is_left_alone(warehouse):
    warehouse.run_task(profile=replace(PROFILE, peak_task_bytes=None))
    warehouse.run_trials(candidate=lambda overrides: {})

    assert warehouse.run_task().settings["launch"] == {PARTITIONS: "2"}


def test_a_tuned_run_whose_plan_changed_is_not_signed_and_the_next_is_untuned(warehouse):
    warehouse.run_task()
    warehouse.run_trials()

    warehouse.run_task(extra="Sort")

    assert not any("Sort" in entry["signature"] for entry in warehouse.store.signatures.iterate_all())
    assert warehouse.run_task(extra="Sort").settings == {}


def test_a_quiet_day_does_not_shrink_the_setup_and_a_busy_one_grows_it(warehouse):
    warehouse.run_task()
    warehouse.run_trials()

    usual = warehouse.run_task(size="1.0 MiB").settings
    assert warehouse.run_task(size="900.0 MiB", profile=replace(PROFILE, peak_task_bytes=270 * MB)).settings == usual
    assert [warehouse.run_task().settings["launch"][EXECUTOR] for _ in range(2)] == ["896m"] * 2


def test_tasks_that_ran_out_of_memory_revoke_the_setup_and_widen_the_next(warehouse):
    warehouse.run_task()
    warehouse.run_trials()

    warehouse.run_task(failures=1)

    assert warehouse.run_task().lookup == "miss"
    assert get_verdicts(warehouse.run_trials()) == ["promoted"]
    assert warehouse.run_task().settings["launch"][EXECUTOR] == "896m"


@pytest.mark.parametrize("error", [StatementTimeoutError("stopped"), StatementError("no heap", 0, OUT_OF_MEMORY)])
def test_a_starved_candidate_is_tried_with_more_and_then_nothing_helps(warehouse, error):
    def run_out_of_memory(overrides):
        raise error

    warehouse.run_task()

    assert [get_verdicts(warehouse.run_trials(run_out_of_memory)) for _ in range(4)] == [
        ["retry"],
        ["retry"],
        ["nothing helps"],
        [],
    ]
    assert warehouse.run_task().settings == {}
    assert warehouse.store.queue.list_requests() == []


def test_no_setup_goes_to_a_size_that_has_failed_even_when_its_strike_has_expired(warehouse, monkeypatch):
    warehouse.run_task()
    warehouse.run_trials()
    warehouse.run_task(failures=1)
    warehouse.run_task()
    warehouse.run_trials()

    monkeypatch.setattr("airflow_dejavu.store.cache.STRIKE_SECONDS", 0)
    warehouse.rules = KnobRules(pinned={EXECUTOR: 500})

    assert warehouse.run_task().settings["launch"][EXECUTOR] == "1024m"


def test_an_append_is_promoted_with_less_executor_memory_and_keeps_its_drivers(warehouse):
    warehouse.run_task(APPEND)

    assert get_verdicts(warehouse.run_trials()) == ["promoted"]
    assert warehouse.run_task(APPEND).settings["launch"] == {EXECUTOR: "512m", PARTITIONS: "2"}


def test_different_output_is_remembered_until_the_templates_own_trial_finds_equal_rows(warehouse):
    """Harm case different-output-is-forgotten."""
    run = warehouse.run_task()
    for _ in range(2):
        warehouse.run_trials(lambda overrides: {"checksums": [Checksum(1, ("other",))]})
    warehouse.run_task(f"{OVERWRITE} HAVING lender")
    assert get_verdicts(warehouse.run_trials()) == ["promoted"]

    warehouse.store.cache.leave_untuned(run.cluster, run.template, 0, "")  # 30 days later

    assert (warehouse.run_task().lookup, warehouse.store.runs.find()[-1].settings) == ("miss", {})
    assert get_verdicts(warehouse.run_trials()) == ["promoted"]
    assert set(warehouse.run_task().settings["launch"]) == {EXECUTOR, DRIVER}


def test_an_order_dependent_script_runs_only_under_the_values_of_its_own_trial(warehouse):
    sql = f"{OVERWRITE} ORDER BY 2 LIMIT 10"
    warehouse.run_task()
    warehouse.run_trials()
    assert [warehouse.run_task(sql).settings for _ in range(2)] == [{}, {}]

    assert get_verdicts(warehouse.run_trials()) == ["promoted"]

    verified = warehouse.overrides_by_task[-1].launch or warehouse.overrides_by_task[-2].launch
    assert warehouse.run_task(sql, profile=replace(PROFILE, peak_task_bytes=75 * MB)).settings["launch"] == verified
    assert warehouse.run_task(sql, profile=replace(PROFILE, peak_task_bytes=900 * MB)).settings["launch"] == verified
    assert (warehouse.run_task(sql, profile=replace(PROFILE, peak_task_bytes=900 * MB)).lookup) == "miss"


def test_an_order_dependent_script_whose_untuned_runs_differ_gets_nothing(warehouse, monkeypatch):
    warehouse.run_task(sql := f"{OVERWRITE} LIMIT 10")
    monkeypatch.setattr(Execution, "has_same_output", lambda *executions: False)

    assert get_verdicts(warehouse.run_trials()) == ["nothing helps"]
    assert warehouse.run_task(sql).settings == {}


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ({"checksums": [Checksum(0, ("0",))]}, "refused"),
        ({"profiles": {(0, "Stage 1"): Profile(records_in=10**4)}}, "refused"),
        ({"profiles": {(0, "Stage 1"): Profile(records_in=10**6, written_bytes=10**3)}}, "refused"),
        ({"profiles": {(0, "Stage 1"): Profile(records_in=10**6, written_bytes=10**7)}}, "promoted"),
    ],
)
def test_a_trial_that_read_far_less_than_production_promotes_nothing(warehouse, result, verdict):
    warehouse.run_task(profile=replace(PROFILE, records_in=10**6, written_bytes=10**7))

    assert get_verdicts(warehouse.run_trials(lambda overrides: result, baseline=result)) == [verdict]
    assert any(entry["state"] == "tuned" for entry in warehouse.store.signatures.iterate_all()) is (
        verdict == "promoted"
    )


def test_different_output_is_never_promoted(warehouse):
    def change_output(overrides):
        return {"checksums": [Checksum(1, ("other",))]} if PARTITIONS in overrides.launch else {}

    warehouse.run_task()

    assert get_verdicts(warehouse.run_trials(change_output)) == ["retry"]
    assert warehouse.run_task().settings == {}
    assert get_verdicts(warehouse.run_trials(change_output)) == ["promoted"]
    assert set(warehouse.run_task().settings["launch"]) == {EXECUTOR, DRIVER}


@pytest.mark.parametrize(
    ("sql", "settings", "verdict", "reason"),
    [
        (OVERWRITE, {"scratch_database": ""}, "waiting", "dejavu init --scratch"),
        (OVERWRITE, {"nightly_budget_seconds": 1e-9}, "waiting", "budget"),
        (f"{OVERWRITE};\nLOAD DATA INPATH '/in' INTO TABLE t", {}, "refused", "line 2"),
    ],
)
def test_no_trial_runs_and_the_reason_is_given(warehouse, sql, settings, verdict, reason):
    warehouse.run_task(sql)

    [outcome] = warehouse.run_trials(**settings)

    assert (outcome[0], warehouse.overrides_by_task) == (verdict, [])
    assert reason in outcome[1]
    assert reason in warehouse.store.queue.list_requests()[0].note


def test_missing_metrics_are_awaited_and_then_unknown_never_zero(warehouse, monkeypatch):
    def raise_unavailable(*_):
        raise MetricsUnavailableError("no log")

    job = TuningRequest(Task("dag", "task"), create_request(), warehouse.store, warehouse.spark)
    run_job(warehouse.settings, job)
    monkeypatch.setattr(type(SPARK), "measure_run", raise_unavailable)
    [run] = warehouse.store.runs.find()

    assert collect_metrics(warehouse.store, warehouse.settings, [run]) == [run]
    assert collect_metrics(warehouse.store, warehouse.settings, [replace(run, ended_at=time.time() - 601)]) == []

    [run] = warehouse.store.runs.find()
    assert (run.metrics, run.cost_gb_s, run.note) == ("unknown", None, "no log")
    assert get_verdicts(warehouse.run_trials()) == ["waiting"]


def test_a_refused_script_is_sized_from_its_own_runs(warehouse):
    sql = f"LOAD DATA INPATH '/in' INTO TABLE t; {OVERWRITE}"
    warehouse.run_task(sql)

    assert get_verdicts(warehouse.run_trials()) == ["refused"]

    assert set(warehouse.run_task(sql).settings["launch"]) == {EXECUTOR}
    assert warehouse.run_task().lookup == "miss", "what no trial confirmed is not shared"


def test_trusting_a_function_lets_a_script_have_its_trial(warehouse):
    sql = f"ADD JAR /u.jar; CREATE TEMPORARY FUNCTION f AS 'a.B'; {OVERWRITE} HAVING f(k)"
    assert warehouse.run_task(sql).lookup == "skip"
    assert "calls f, which is not in [dejavu] trusted_functions" in warehouse.store.tasks.find()[0].reason
    warehouse.rules = KnobRules(trusted_functions=("f",))
    warehouse.run_task(sql)

    assert get_verdicts(warehouse.run_trials(trusted_functions="f")) == ["promoted"]
    assert PARTITIONS in warehouse.run_task(sql).settings["launch"]


def test_a_statement_that_reads_what_the_script_creates_is_planned_in_the_trial(warehouse, monkeypatch):
    warehouse.spark.at_launch = False
    sql = f"{OVERWRITE}; SELECT k, count(*) FROM daily GROUP BY k"
    run = warehouse.run_task(sql)
    # As on Hive, whose log holds no plans.
    known = warehouse.store.cache.get_template(run.cluster, run.template)
    warehouse.store.cache.save_plans(
        run.cluster, run.template, {0: known.plans[0]}, known.profiles, SPARK.heavy_operators, 0
    )
    monkeypatch.setattr(
        "airflow_dejavu.tuning.lookup.decision.explain_script", lambda *arguments: ({}, "no such table")
    )
    later = SPARK.parse_plan(PLAN.format(size="3.0 KiB", extra="Sort"))
    surveyed = {"plans": {1: later}, "profiles": {(1, stage.name): PROFILE for stage in later}}

    assert get_verdicts(warehouse.run_trials(survey=surveyed)) == ["promoted"]

    assert warehouse.run_task(sql).settings["statements"] == {"0": {PARTITIONS: "2"}, "1": {PARTITIONS: "2"}}


def test_what_one_template_suffers_widens_the_margin_of_those_that_borrow(warehouse):
    borrower = f"{OVERWRITE} HAVING borrows"
    warehouse.run_task()
    warehouse.run_trials()
    warehouse.run_task(borrower)
    assert warehouse.run_task(borrower).settings["launch"][EXECUTOR] == "512m"

    warehouse.run_task(failures=1)
    warehouse.run_task()
    warehouse.run_trials()

    assert warehouse.run_task(borrower).settings["launch"][EXECUTOR] == "576m"


def test_a_setup_that_slows_its_task_is_revoked(warehouse):
    warehouse.run_task()
    warehouse.run_trials()
    usual = warehouse.run_task()

    for night in range(1, 13):
        warehouse.store.runs.add(replace(usual, id=str(night), ended_at=time.time(), seconds=100))
    collect_metrics(warehouse.store, warehouse.settings, warehouse.store.runs.find(metrics="pending"))

    [event] = warehouse.store.events.find(kind="revoked")
    assert "times as long as untuned ones" in event.detail
    assert warehouse.run_task().lookup == "miss"


@pytest.mark.parametrize(("minor_seconds", "outcome"), [(1.0, "hit"), (4.0, "miss")])
def test_a_measured_template_needs_no_trial_for_a_minor_stage(warehouse, minor_seconds, outcome):
    warehouse.run_task()
    warehouse.run_trials()
    other = f"{OVERWRITE} HAVING sorted"
    run = warehouse.run_task(other, extra="Sort")
    template = warehouse.store.cache.get_template(run.cluster, run.template)
    profiles = {
        (0, stage.name): replace(PROFILE, task_seconds=minor_seconds if "Sort" in stage.operators else 4.0)
        for stage in template.plans[0]
    }
    warehouse.store.cache.save_plans(run.cluster, run.template, template.plans, profiles, SPARK.heavy_operators, 1e10)

    assert warehouse.run_task(other, extra="Sort").lookup == outcome
    states = {
        signature["state"] for signature in warehouse.store.signatures.iterate_all() if "Sort" in signature["signature"]
    }
    assert states == {"tuned" if outcome == "hit" else "seen"}


def test_a_changed_plan_is_recorded_as_a_difference(warehouse):
    warehouse.run_task()
    warehouse.run_task()
    warehouse.run_task(extra="Sort")

    [event] = warehouse.store.events.find(kind="plan changed")
    changed = [line for line in event.detail.splitlines() if not line.startswith(" ")]
    assert [(line[0], "Sort:1" in line) for line in changed] == [("-", False), ("+", True)]
    assert event.dag_id == "dag"


def test_an_edited_script_is_compared_with_what_its_task_ran_before(warehouse):
    warehouse.run_task(task=Task("dag", "task", "monday"))
    warehouse.run_task(f"{OVERWRITE} SORT BY k", extra="Sort", task=Task("dag", "task", "tuesday"))

    [event] = warehouse.store.events.find(kind="plan changed")
    assert event.detail.startswith("The script has changed.")


def test_grown_input_is_recorded_as_stale(warehouse):
    warehouse.run_task()
    warehouse.run_task(size="900.0 MiB")

    assert ["grown 4.5 times" in event.detail for event in warehouse.store.events.find(kind="stale")] == [True]


def test_savings_are_measured_against_untuned_runs_and_survive_pruning(warehouse):
    warehouse.run_task(cost=100)
    warehouse.run_trials()
    run = warehouse.run_task(cost=30)
    collect_metrics(warehouse.store, warehouse.settings, [run])  # a second sensor

    warehouse.run_trials(keep_days=1e-9)

    totals = warehouse.store.open_reports().get_totals()
    assert (warehouse.store.runs.find(), len(list_trials(warehouse.store))) == ([], 1)
    assert [totals[name] for name in ("runs", "hits", "saved_gb_s", "trial_gb_s")] == [2, 1, 70, 140]


def test_no_trial_runs_while_tuning_is_paused(warehouse):
    warehouse.run_task()
    warehouse.store.set_paused(True, "ops")

    assert warehouse.run_trials() == [("waiting", "ops has paused all tuning")]


def test_a_forced_trial_replaces_a_cached_setup(warehouse):
    warehouse.run_task(profile=replace(PROFILE, peak_task_bytes=900 * MB))
    [miss] = warehouse.store.queue.list_requests()
    warehouse.run_trials()
    warehouse.run_task()

    warehouse.store.queue.add(replace(miss, forced=True))

    assert get_verdicts(warehouse.run_trials()) == ["promoted"]
    assert warehouse.run_task().settings["launch"][EXECUTOR] == "512m"


def test_a_production_run_with_the_same_rows_saves_the_baseline_execution(warehouse):
    warehouse.run_task()
    alone = {"production_files": 1, "task_seconds": 8.0, "seconds": 1, "granted": {EXECUTOR: 640}}

    [(verdict, reason)] = warehouse.run_trials(lambda overrides: alone)

    assert (verdict, len(warehouse.overrides_by_task)) == ("promoted", 1)
    assert "against 100.0 in production" in reason and "predicted" in reason


def test_a_candidate_is_stopped_once_it_cannot_win_unless_the_baseline_is_as_slow(warehouse):
    def raise_timeout(overrides):
        raise StatementTimeoutError("stopped")

    warehouse.run_task()
    warehouse.run_trials(raise_timeout)

    assert [bool(applied) for applied in warehouse.overrides_by_task[:2]] == [True, False]
    assert warehouse.limits[0] < 25 < 80 < warehouse.limits[1]


def test_a_verdict_names_what_no_setting_mends(warehouse):
    warehouse.run_task(profile=replace(PROFILE, tasks=40, records_in=10**6, largest_task_share=0.9))

    assert "no setting helps with skew" in warehouse.run_trials()[0][1]


def test_the_miss_that_covers_most_goes_before_a_costlier_one(warehouse):
    warehouse.run_task(f"{OVERWRITE} HAVING lonely", size="20.0 GiB", cost=150)
    for name in ("first1", "second", "third3"):
        warehouse.run_task(f"{OVERWRITE} HAVING {name}", cost=100)

    assert get_verdicts(warehouse.run_trials()) == ["promoted", "promoted", "covered", "covered"]
    assert [trial.task_id for trial in list_trials(warehouse.store)] == ["first1", "lonely"]


def test_a_short_task_is_skipped_until_someone_asks(warehouse):
    warehouse.run_task(f"{OVERWRITE} HAVING costly", size="20.0 GiB", cost=10**6)
    warehouse.run_task(cost=100)

    _, (verdict, reason) = warehouse.run_trials()
    assert verdict == "waiting" and "too short" in reason

    warehouse.store.queue.add(replace(warehouse.store.queue.list_requests()[0], forced=True))
    assert get_verdicts(warehouse.run_trials()) == ["promoted"]


@pytest.mark.parametrize(("days_apart", "verdict"), [(7, "promoted"), (90, "waiting")])
def test_a_rare_task_is_skipped(warehouse, days_apart, verdict):
    run = warehouse.run_task()
    warehouse.store.runs.add(replace(run, id="earlier", ended_at=time.time() - days_apart * 86400))

    assert get_verdicts(warehouse.run_trials()) == [verdict]


@pytest.mark.parametrize(("tried", "new"), [("Project", "HashAggregate"), ("Sort", "Project")])
def test_a_measured_template_needs_no_trial_for_familiar_kinds_of_operator(warehouse, tried, new):
    warehouse.run_task(extra=tried)
    warehouse.run_trials()
    other = f"{OVERWRITE} HAVING twice"

    assert [warehouse.run_task(other, extra=new).lookup for _ in range(2)] == ["miss", "hit"]
    assert len(list_trials(warehouse.store)) == 1


@pytest.mark.parametrize(("slowdown", "revoked"), [(1.0, 0), (1.35, 8)])
def test_a_slowdown_too_small_for_one_task_is_proven_over_those_that_share_a_signature(warehouse, slowdown, revoked):
    scripts = [f"{OVERWRITE} HAVING task_{number}" for number in range(8)]
    untuned = [warehouse.run_task(sql) for sql in scripts]
    warehouse.run_trials()
    for first, tuned in zip(untuned, [warehouse.run_task(sql) for sql in scripts], strict=True):
        with warehouse.store._database.begin() as connection:
            connection.execute(runs.delete().filter_by(template=first.template))
        for night in range(3):
            warehouse.store.runs.add(replace(first, id=f"{first.id}{night}", seconds=1000, metrics="unknown"))
            later = {"id": f"{tuned.id}{night}", "ended_at": time.time() + 2000, "seconds": 1000 * slowdown}
            warehouse.store.runs.add(replace(tuned, **later, metrics="unknown"))
        assert History(warehouse.store.runs.get_history(first.cluster, first.template)).find_proven_slowdown() is None

    warehouse.run_trials()

    assert len(warehouse.store.events.find(kind="revoked")) == revoked


@pytest.mark.parametrize("adviser", ["iterative", "optuna"])
def test_a_search_promotes_its_cheapest_setup_after_fresh_executions(warehouse, adviser):
    def charge_by_memory(overrides):
        executor = int(overrides.launch.get(EXECUTOR, "4096m")[:-1])
        if executor < 800:
            raise EngineError("java.lang.OutOfMemoryError")
        return {"cost_gb_s": 10 + executor / 50}

    warehouse.run_task()

    assert get_verdicts(warehouse.run_trials(charge_by_memory, adviser=adviser)) == ["promoted"]

    [trial] = list_trials(warehouse.store)
    searched = [execution.get("cost_gb_s") for execution in trial.executions if execution["arm"] == "search"]
    assert 4 < len(searched) <= 15
    assert [execution["cost_gb_s"] for execution in trial.executions if execution["arm"] == "candidate"] == [
        min(filter(None, searched))
    ]
    assert 800 <= int(warehouse.run_task().settings["launch"][EXECUTOR][:-1]) < 1500


def test_a_miss_that_cannot_be_modelled_fails_alone(warehouse, monkeypatch):
    warehouse.run_task()
    monkeypatch.setattr(type(SPARK), "estimate_stage_resources", lambda *_: 1 / 0)

    assert get_verdicts(warehouse.run_trials()) == ["failed"]


def test_a_measured_run_whose_plan_has_no_sizes_says_so(warehouse):
    warehouse.run_task(size="8.0 EiB")

    [(verdict, reason)] = warehouse.run_trials()

    assert verdict == "waiting"
    assert reason.startswith("its run left no plan with sizes for statement 1")
