import shlex
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_dejavu.advisers import Question, ask_adviser, load_adviser
from airflow_dejavu.advisers.contract import check_adviser
from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster
from airflow_dejavu.advisers.obstacles import find_obstacles
from airflow_dejavu.engines import load_engine
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import GB, MB, Choice, ConfigOverrides, Profile, Stage
from airflow_dejavu.script import parse_script
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Entry, Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.composition import compose_settings
from airflow_dejavu.tuning.lookup.matching import Match
from tests.support.manual import extract_examples
from tests.support.offline import DRIVER, EXECUTOR, OVERWRITE, SPARK, OfflineSpark, create_request

PROFILE = Profile(2, spill_bytes=0, peak_task_bytes=60 * MB, broadcast_bytes=0, result_bytes=0)
QUESTION = Question(Stage("1", {"Scan": 1}, MB), PROFILE, OfflineSpark().identify()[1], [SPARK.knobs[EXECUTOR]])


def load_program(text):
    return load_adviser(Settings(Path(), adviser="program", adviser_command=shlex.join([sys.executable, "-c", text])))


def test_the_model_answers_only_what_was_asked():
    [setup] = ask_adviser(load_adviser(Settings(Path())), [QUESTION])

    assert {name: choice.value for name, choice in setup.items()} == {EXECUTOR: 400}


def test_the_manuals_program_is_an_adviser():
    assert ask_adviser(load_program(extract_examples("docs/advisers.md", "python")[-1]), [QUESTION]) == [
        {EXECUTOR: Choice(540, "four times its peak")}
    ]


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (None, "failed: TypeError"),
        ([], "0 setups for 1 stages"),
        ([{"spark.driver.memory": Choice(700, "")}], "may not be set"),
        ([{EXECUTOR: Choice("1g", "")}], "whole number"),
        ([{EXECUTOR: 700}], "whole number"),
        ([{EXECUTOR: Choice(-1, "")}], "outside 300"),
        ([{EXECUTOR: Choice(10**30, "")}], "outside 300"),
    ],
)
def test_nonsense_is_refused(answer, complaint):
    with pytest.raises(DejavuError, match=complaint):
        ask_adviser(SimpleNamespace(advise=lambda questions: answer), [QUESTION])


@pytest.mark.parametrize("output", ["", "[1]", '[{"a": 1}]'])
def test_a_program_that_prints_something_else_is_named(output):
    with pytest.raises(DejavuError, match="did not print a JSON list"):
        ask_adviser(load_program(f"print({output!r})"), [QUESTION])


def test_an_unknown_adviser_is_told_the_known_ones():
    with pytest.raises(DejavuError, match="choose from iterative, model, optuna, program"):
        load_adviser(Settings(Path(), adviser="modle"))


@pytest.mark.parametrize("name", ["model", "iterative", "optuna"])
def test_the_built_in_advisers_keep_the_contract(name):
    check_adviser(load_adviser, Settings(Path(), adviser=name))


def test_the_manuals_plug_in_is_found_by_its_entry_point_and_passes_its_own_test(tmp_path, monkeypatch):
    module, its_test, _ = extract_examples("docs/advisers.md", "python")
    [(group, entries)] = tomllib.loads(extract_examples("docs/advisers.md", "toml")[0])["project"][
        "entry-points"
    ].items()
    (tmp_path / "frugal.py").write_text(module)
    (installed := tmp_path / "frugal-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: frugal\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nfrugal = {entries['frugal']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    exec(its_test, names := {})

    names["test_contract"]()
    assert ask_adviser(load_adviser(Settings(Path(), adviser="frugal")), [QUESTION])[0][EXECUTOR].value == 480


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (
            lambda question: {knob.name: Choice(knob.floor + question.profile.tasks, "why") for knob in question.knobs},
            "TypeError",
        ),
        (lambda question: {knob.name: Choice(knob.floor, "") for knob in question.knobs}, "without a reason"),
        (lambda question: {EXECUTOR: Choice(512, "why")}, "may not be set"),
        (lambda question: question.stage.operators.clear() or {}, "changed its questions"),
    ],
)
def test_the_contract_catches_the_usual_mistakes(answer, complaint):
    with pytest.raises(AssertionError, match=f"spark-sql.*{complaint}"):
        check_adviser(lambda settings: SimpleNamespace(advise=lambda questions: list(map(answer, questions))))


def test_a_stage_that_never_ran_is_sized_from_its_tables():
    def compute_memory(size):
        question = replace(QUESTION, stage=Stage("1", {"BroadcastHashJoin": 1}, GB, held_bytes=size), profile=Profile())
        return ask_adviser(load_adviser(Settings(Path())), [question])[0][EXECUTOR]

    assert 300 < compute_memory(MB).value < compute_memory(100 * MB).value
    assert compute_memory(MB).reason.startswith("from table sizes")


def create_forecaster(profile, untuned=None, **properties):
    cluster = OfflineSpark(properties=properties).identify()[1]
    return Forecaster(cluster, {0: (QUESTION.stage,)}, {(0, "1"): replace(profile, cpu_seconds=20)}, untuned)


def test_a_forecast_scales_the_measured_cost_by_the_memory_held():
    held_before, held_after = (4096 + 409 + 2048 + 384) / 1024, (1024 + 384 + 640 + 384) / 1024
    measured = create_forecaster(PROFILE, CostEstimate(30 * held_before, 30))

    assert measured.predict_cost(ConfigOverrides()) == pytest.approx((30 * held_before, 30))
    assert measured.predict_cost(ConfigOverrides({EXECUTOR: "1g", DRIVER: "640m"})) == pytest.approx(
        (30 * held_after, 30)
    )


def test_a_forecast_charges_time_for_spills():
    hungry = create_forecaster(replace(PROFILE, peak_task_bytes=GB))

    assert (
        hungry.predict_cost(ConfigOverrides({EXECUTOR: "2500m"})).seconds
        == hungry.predict_cost(ConfigOverrides()).seconds
    )
    assert (
        hungry.predict_cost(ConfigOverrides({EXECUTOR: "512m"})).seconds
        > 1.5 * hungry.predict_cost(ConfigOverrides()).seconds
    )


@pytest.mark.parametrize(
    ("properties", "heap", "expected"),
    [
        ({"spark.executor.instances": "8"}, 600, ("1536m", "4", "2")),
        ({"spark.executor.instances": "6"}, 600, ("1216m", "3", "2")),
        ({"spark.executor.instances": "8"}, 2000, ("3712m", "2", "4")),  # four would exceed the cluster's own heap
        ({"spark.executor.instances": "8", "spark.executor.cores": "4"}, 600, ("640m", None, None)),
        ({"spark.executor.instances": "8", "spark.dynamicAllocation.enabled": "true"}, 600, ("640m", None, None)),
        ({"spark.master": "local-cluster[1,2,8192]", "spark.executor.cores": "1"}, 600, ("960m", "2", "1")),
        ({"spark.executor.instances": "8", "spark.kubernetes.executor.limit.cores": "1"}, 600, ("640m", None, None)),
        ({}, 600, ("640m", None, None)),
    ],
)
def test_thin_executors_are_merged_and_keep_their_cores(properties, heap, expected):
    settings = SPARK.render_settings({EXECUTOR: heap}, OfflineSpark(properties=properties).identify()[1])

    assert tuple(settings.get(f"spark.executor.{key}") for key in ("memory", "cores", "instances")) == expected


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (Profile(tasks=50, records_in=10**7, largest_task_share=0.6), ["skew"]),
        (Profile(tasks=50, records_in=10**7, largest_task_share=0.03), []),
        (Profile(tasks=1, records_in=10**7, largest_task_share=1), []),
        (Profile(input_files=5000), ["the"]),
        (Profile(input_files=200), []),
        (Profile(), []),
    ],
)
def test_what_no_setting_mends(profile, expected):
    assert [obstacle.split()[0] for obstacle in find_obstacles(Stage("1", {}, GB, ("reduce",)), profile)] == expected


def create_hive_context():
    hive = load_engine("hive")
    shown = ["hive.execution.engine=tez", "hive.tez.container.size=4096", "yarn.scheduler.minimum-allocation-mb=128"]
    shown += ["hive.auto.convert.join.noconditionaltask.size=10000000"]
    cluster = hive.describe_server(SimpleNamespace(execute=lambda sql: zip(shown)), "offline", "4.0.1")
    return TuningContext(create_request(), hive, cluster, parse_script(OVERWRITE, "hive"))


def test_a_writer_is_sized_by_what_it_is_sent_but_a_borrower_by_what_it_could_be():
    context, name = create_hive_context(), "hive.tez.container.size"
    hive, cluster = context.engine, context.cluster
    stage = Stage("Reducer 2", {"FileSink": 1, "ColumnarWriter": 1}, GB, ("reduce",))
    few_rows = Profile(shuffle_read_bytes=1000, shuffle_write_bytes=0)
    entry = Entry("", "", 9, name, hive.compute_stage_setup(stage, few_rows, cluster)[name].value, "", GB, 0)

    def compute_container(profile):
        template = Template({0: (stage,)}, {(0, stage.name): profile} if profile else {})
        return compose_settings(context, template, [Match(0, stage, hive.knobs[name], entry)]).overrides.statements[0][
            name
        ]

    assert [compute_container(profile) for profile in (few_rows, None, replace(few_rows, shuffle_read_bytes=GB))] == [
        "256",
        "512",
        "512",
    ]


def test_a_stage_without_a_setup_runs_with_every_value_that_will_be_cached_for_it():
    context, name = create_hive_context(), "tez.grouping.min-size"
    stage = Stage("Map 1", {"TableScan": 1}, GB, ("map",))
    template = Template({0: (stage,)}, {(0, stage.name): Profile(cpu_seconds=50)})

    overrides = compose_settings(context, template, [Match(0, stage, context.engine.knobs[name], None)]).overrides

    assert overrides.statements[0][name] == str(200 * MB)
