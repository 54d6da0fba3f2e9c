import pytest

from airflow_dejavu.clients.beeline import BeelineRunner, read_statement_notes
from airflow_dejavu.clients.runner import ResumePoint, ScriptRun
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.model import ConfigOverrides
from airflow_dejavu.script import parse_script

REDUCERS, MASTER = knobs.REDUCERS.name, knobs.TEZ_MASTER.name
SCRIPT = parse_script("-- it's nightly\nUSE dw; SELECT 'a;b' FROM t -- one\n;\nselect k\nfrom u", "hive")


def build_text(cluster, script, settings, resume_point=None):
    runner = BeelineRunner(None, None)
    run = ScriptRun(load_engine("hive"), cluster, script, settings, resume_point)
    return runner.build_tuned_text(run, has_summary=False).replace(runner.marker_prefix, "done.")


def test_settings_surround_their_statement_and_its_text_is_kept(cluster_with):
    text = build_text(cluster_with("tez"), SCRIPT, ConfigOverrides({MASTER: "384"}, {1: {REDUCERS: "3"}}))

    assert text == (
        f"SET {MASTER}=384;\n-- it's nightly\nUSE dw; SET {REDUCERS}=3;\nSELECT 'a;b' FROM t;\n"
        f"SET done.1;\nSET {REDUCERS}=1009 -- one\n;\nselect k\nfrom u;\nSET done.2"
    )


def test_a_key_of_a_later_statement_is_tried_before_anything_runs(cluster_with):
    text = build_text(cluster_with("tez"), SCRIPT, ConfigOverrides({}, {2: {REDUCERS: "3"}}))

    assert text.startswith(f"SET {REDUCERS}=1009;\n-- it's nightly")


def test_an_untuned_run_has_the_scripts_own_text(cluster_with):
    assert build_text(cluster_with("tez"), SCRIPT, ConfigOverrides()) == SCRIPT.text


def test_a_resumed_run_has_the_session_and_the_rest_of_the_script(cluster_with):
    text = build_text(cluster_with("tez"), SCRIPT, ConfigOverrides(), ResumePoint(2, SCRIPT.statements[:1]))

    assert text == "USE dw;\nselect k\nfrom u;\nSET done.2"


def test_each_statement_gets_its_own_log_even_if_it_was_compiled_twice():
    output = (
        "0: jdbc:hive2://h> INFO  : Compiling command(queryId=q1): SELECT 'a;b' FROM t\n"
        "INFO  : Completed executing command(queryId=q1); Time taken: 1.5 seconds\n"
        ". . .> INFO  : Compiling command(queryId=q2): select k\nfrom u\n"
        "INFO  : Compiling command(queryId=q2): select k\nfrom u\n"
        "INFO  : Completed executing command(queryId=q2); Time taken: 2.5 seconds\n"
    )

    assert {index: note["seconds"] for index, note in read_statement_notes(SCRIPT.tunable, output).items()} == {
        "1": 1.5,
        "2": 2.5,
    }


def test_a_released_key_has_the_authors_value_again_after_the_statement(cluster_with):
    script = parse_script(f"set {REDUCERS}=7; SELECT k FROM t; SELECT k FROM u", "hive")

    text = build_text(cluster_with("tez"), script, ConfigOverrides({}, {1: {REDUCERS: "3"}}))

    assert f"SELECT k FROM t;\nSET done.1;\nSET {REDUCERS}=1009;\nset {REDUCERS}=7; SELECT k FROM u" in text


@pytest.mark.parametrize("execution_engine", ["tez", "mr"])
def test_every_key_that_a_setup_sets_has_a_value_to_go_back_to(cluster_with, execution_engine):
    cluster = cluster_with(execution_engine)

    for knob in knobs.BY_ENGINE[execution_engine]:
        assert set(knobs.render_settings({knob.name: knob.floor}, cluster)) <= set(cluster.usual)
