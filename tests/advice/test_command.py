import argparse
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_dejavu import cli
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port
from airflow_dejavu.model import ConfigOverrides
from airflow_dejavu.settings import Settings
from tests.advice.factories import HEALTHY, REDUCE, SCAN, SPILLING, record_task, record_trial

EXAMPLE = Path(__file__).parents[2] / "docs/example-prices.csv"


@pytest.fixture
def advise(store, capsys):
    """Standard output, or standard error if it is expected to fail."""

    def run_command(*words, status=0, **settings):
        parser = argparse.ArgumentParser()
        cli.add_commands(parser)
        host = SimpleNamespace(store=lambda: store, load_settings=lambda: Settings(Path(), **settings))
        capsys.readouterr()
        assert cli.dispatch_command(parser.parse_args(["advise", *map(str, words)]), lambda: host) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in words else out

    return run_command


def get_kinds(advice):
    return {finding["kind"] for finding in advice["findings"]}


def test_with_too_little_data_it_says_so(advise, store):
    assert advise() == "Too little data: in the last 30 days no tuned task has run.\n"
    record_task(store, "dag.new", [(SCAN, None)])
    assert "no tuned task has been measured" in advise()
    record_task(store, "dag.fine", [(SCAN, HEALTHY)])
    assert "Nothing to change was found.\n\nToo little data:\n   memory per core, on spark at yarn: " in advise()


def test_it_prints_evidence_and_the_exact_setting_and_no_control_character(advise, store):
    record_task(store, "dag.sorts\x1b[2J", [(REDUCE, SPILLING)])
    record_task(store, "other.sorts", [(REDUCE, SPILLING)])

    [finding] = advise("--json", "--dag", "dag")["findings"]
    printed = advise("--top", 1)

    assert "1. dag.sorts\\x1b[2J spills: " in printed and "1 more" in printed
    assert "Stage 2 spilled 86 GB over 80 tasks." in printed
    assert f"\n     spark.executor.memory={finding['settings']['spark.executor.memory']}\n" in printed


def test_memory_advice_says_whether_it_has_been_tried(advise, store):
    record_task(store, "dag.crumbs", [(SCAN, replace(HEALTHY, input_files=20_000))])
    assert "ried" not in advise()

    key = record_task(store, "dag.generous", [(SCAN, HEALTHY)], settings={"spark.executor.memory": "16g"})
    assert "=4096m\n   Not tried: this size is an estimate, and this task has no successful run" in advise()

    record_trial(store, *key, ConfigOverrides({"spark.executor.memory": "4096m"}))
    assert "=4096m\n   Tried: a run or a trial of this task succeeded at this size.\n" in advise()
    tried = {finding["kind"]: finding["tried"] for finding in advise("--json")["findings"]}
    assert tried == {"author's setting": True, "small files": None}


def test_hardware_is_kept_only_when_asked(advise, store):
    record_task(store, "dag.fine", [(SCAN, HEALTHY)])
    options = ("--cores", 16, "--memory-gb", "128GB", "--prices", EXAMPLE, "--instance-type", "example-memory-8")

    assert get_kinds(advise("--json", *options)) == {"memory per core", "instance type"}
    assert get_kinds(advise("--json")) == set()
    remembered = advise("--json", *options, "--remember")
    store.prune(keep_days=1e-9)
    record_task(store, "dag.fine", [(SCAN, HEALTHY)])
    assert get_kinds(advise("--json")) == get_kinds(remembered)
    assert get_kinds(advise("--json", "--instance-type", "example-compute-8")) == {"memory per core"}
    assert get_kinds(advise("--json", "--remember")) == get_kinds(advise("--json")) == set()


def test_yarns_machines_are_used_and_outlast_its_absence(advise, store, monkeypatch):
    record_task(store, "dag.fine", [(SCAN, HEALTHY)])
    absent = f"http://{LOOPBACK}:{find_free_port()}"
    assert get_kinds(advise("--json", yarn_url=absent)) == set()

    with monkeypatch.context() as patch:
        patch.setattr("airflow_dejavu.cli.advise.fetch_commonest_node", lambda url: (16, 128))
        advise(yarn_url=absent)

    assert "Machines of 16 cores and 128 GB" in advise(yarn_url=absent)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--cores", 8], "give --cores and --memory-gb together"),
        (["--prices", "absent.csv"], "absent.csv cannot be read"),
        (["--instance-type", "big"], "needs a price list"),
        (["--prices", EXAMPLE, "--instance-type", "example-memry-8"], "did you mean example-memory-8?"),
        (["--dag", "absent"], "no task of a DAG named 'absent'"),
    ],
)
def test_bad_options_name_their_cause(advise, words, cause):
    assert cause in advise(*words, status=1)
