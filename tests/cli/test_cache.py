"""`cache` and `report`, on a store that the real loop has filled."""

import argparse
import csv
import io
import json
import subprocess
import sys
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from airflow_dejavu import cli
from airflow_dejavu.cli.inputs import get_actor_name
from airflow_dejavu.engines.hive.configuration import _BUILT_IN, describe_cluster
from airflow_dejavu.model import MB, Cluster, Endpoint, Request, Stage
from airflow_dejavu.store import Store, TaskRecord
from airflow_dejavu.tuning.context import TuningContext
from tests.support.offline import DRIVER, EXECUTOR, PARTITIONS
from tests.support.stored import TEST_KEYS, list_trials
from tests.support.tasks import promote_values
from tests.web.recorded import FORMULA, HIDDEN, MARKUP, PASSWORD, copy_of, get_first_signature, record_nights


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record_nights(tmp_path_factory.mktemp("recorded"))


@pytest.fixture
def full(recorded, tmp_path):
    return copy_of(recorded, tmp_path / "full")


@pytest.fixture
def dejavu(capsys):
    """Standard output, or standard error if it is expected to fail."""

    def run_command(store, *words, status=0):
        parser = argparse.ArgumentParser()
        cli.add_commands(parser)
        capsys.readouterr()
        assert (
            cli.dispatch_command(parser.parse_args(map(str, words)), lambda: SimpleNamespace(store=lambda: store))
            == status
        )
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in words else out

    return run_command


@pytest.fixture
def exported(dejavu, full, tmp_path):
    (file := tmp_path / "cache.json").write_text(dejavu(full, "cache", "export"))
    return file


def get_setups(store):
    return {row["key"]: (row["setup"], row["pinned"]) for row in store.signatures.iterate_all() if row["setup"]}


def test_help_imports_nothing_heavy():
    script = "import sys, airflow_dejavu.provider.command; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert "airflow_dejavu.cli.cache" in loaded
    assert {"airflow", "sqlalchemy", "sqlglot", "rich", "pydantic", "fastapi"}.isdisjoint(loaded)


def test_list_filters_and_pages(dejavu, full):
    everything = dejavu(full, "cache", "list", "--json")
    pages = [dejavu(full, "cache", "list", "--json", "--limit", 4, "--page", page) for page in range(1, 9)]

    assert [row for page in pages for row in page] == everything
    assert len(everything) == len(list(full.signatures.iterate_all())) > 4
    assert [row["state"] for row in dejavu(full, "cache", "--json", "list", "--search", "sort:1")] == ["seen"]
    assert {row["key"] for row in dejavu(full, "cache", "list", "--json", "--state", "tuned")} == set(get_setups(full))
    assert dejavu(full, "cache", "list", "--search", "%") == "No signature matches.\n"
    assert everything[0]["key"] in dejavu(full, "cache", "list")


def test_show_gives_setup_evidence_history_and_tasks(dejavu, full):
    key = get_first_signature(full, "daily")["key"]

    shown, text = dejavu(full, "cache", "show", key, "--json"), dejavu(full, "cache", "show", key)

    assert [trial["task_id"] for trial in shown["evidence"]] == ["salaries"]
    assert {"daily", "salaries"} <= {task["task_id"] for task in shown["tasks"]}
    assert all(word in text for word in (EXECUTOR, "with equal output", "promoted", "sales.daily"))
    assert "no signature has the key 'absent'" in dejavu(full, "cache", "show", "absent", status=1)


def test_a_pinned_setup_survives_revocation_and_eviction_until_it_is_unpinned(dejavu, full):
    signature = get_first_signature(full, "daily")
    key, tuned = signature["key"], full.open_reports().list_days()[-1]["tuned_signatures"]

    dejavu(full, "cache", "pin", key)
    full.setups.revoke(signature["cluster_key"], [key], "harm", 1e12)

    assert [row["setup"] for row in dejavu(full, "cache", "list", "--state", "pinned", "--json")] == [
        signature["setup"]
    ]
    assert "unpin it first" in dejavu(full, "cache", "evict", key, status=1)
    dejavu(full, "cache", "unpin", key)
    assert dejavu(full, "cache", "evict", key, "--json")["state"] == "seen"
    assert full.open_reports().list_days()[-1]["tuned_signatures"] == tuned - 1
    assert [event.kind for event in full.events.find(actor=get_actor_name())] == ["pinned", "unpinned", "evicted"]


@pytest.mark.parametrize("saved_as", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_an_export_round_trips_and_holds_no_sql(dejavu, full, store, tmp_path, saved_as):
    dejavu(full, "cache", "pin", get_first_signature(full, "daily")["key"])
    text = dejavu(full, "cache", "export")
    (file := tmp_path / "cache.json").write_bytes(saved_as(text))

    assert dejavu(store, "cache", "import", file, "--json") == {"added": 4, "replaced": 0, "kept": 0}

    assert dejavu(store, "cache", "export") == text
    assert get_setups(store) == get_setups(full)
    assert HIDDEN not in text and "salaries" not in text


def test_an_export_of_an_earlier_release_is_imported(dejavu, full, store, exported):
    file = json.loads(exported.read_text())
    fields = ("engine", "version", "address", "defaults", "shape", "settings_at_launch", "atomic_writes")
    file["clusters"] = {key: {name: cluster[name] for name in fields} for key, cluster in file["clusters"].items()}
    exported.write_text(json.dumps(file))

    dejavu(store, "cache", "import", exported)

    assert get_setups(store) == get_setups(full)


def test_setups_of_a_cluster_with_a_masked_address_move_under_its_key(dejavu, store, exported, tmp_path):
    file = json.loads(exported.read_text())
    [description] = file["clusters"].values()
    cluster = Cluster(**description | {"address": f"spark://etl:{PASSWORD}@host"})
    file["clusters"] = {cluster.key: asdict(cluster)}
    file["setups"] = [setup | {"cluster": cluster.key} for setup in file["setups"]]
    exported.write_text(json.dumps(file))
    dejavu(store, "cache", "import", exported)

    exported.write_text(text := dejavu(store, "cache", "export"))
    dejavu(target := Store.from_directory(tmp_path / "target"), "cache", "import", exported)

    assert PASSWORD not in text
    assert {row["cluster_key"] for row in target.signatures.iterate_all()} == {cluster.key}


def test_imported_setups_are_found_by_look_ups_on_postgresql(dejavu, full, exported, postgres):
    target, cluster = Store(postgres(), TEST_KEYS), get_first_signature(full, "daily")["cluster_key"]
    dejavu(target, "cache", "import", exported)
    families = {entry.family for entry in full.setups.find_candidates(cluster, list(get_setups(full)), [])}

    assert set(target.setups.find_candidates(cluster, [], families)) == set(
        full.setups.find_candidates(cluster, [], families)
    )
    assert len(families) == 2
    assert dejavu(target, "report", "--json")["days"][-1]["tuned_signatures"] == 4
    target.release()


def test_import_replaces_only_when_asked_and_never_what_is_pinned(dejavu, full, exported):
    edited = json.loads(exported.read_text())
    for setup in edited["setups"]:
        setup["knobs"][EXECUTOR]["value"] = 2000
    exported.write_text(json.dumps(edited))
    pinned = dejavu(full, "cache", "pin", get_first_signature(full, "daily")["key"], "--json")["key"]

    assert dejavu(full, "cache", "import", exported, "--json") == {"added": 0, "replaced": 0, "kept": 4}
    assert dejavu(full, "cache", "import", exported, "--replace", "--json") == {"added": 0, "replaced": 3, "kept": 1}
    assert [key for key, (setup, _) in get_setups(full).items() if setup[EXECUTOR]["value"] != 2000] == [pinned]


def get_last_knobs(file):
    return file["setups"][-1]["knobs"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            lambda file: get_last_knobs(file).update({"spark.sql.ansi.enabled": get_last_knobs(file)[DRIVER]}),
            "is not a knob",
        ),
        (
            lambda file: get_last_knobs(file)[DRIVER].update(value=1),
            f"setup 4: {DRIVER} is 1, but must be at least 450",
        ),
        (
            lambda file: get_last_knobs(file)[DRIVER].update(value="1g; DROP TABLE t"),
            "value: Input should be a valid int",
        ),
        (lambda file: get_last_knobs(file)[DRIVER].update(value=2**63), "value: Input should be less than"),
        (lambda file: file["setups"][-1].update(signature="Scan"), "'Scan' is not a signature"),
        (lambda file: file["setups"][-1].update(cluster="other"), "'other' is not among the file's clusters"),
        (lambda file: file["setups"].append(file["setups"][0]), "appears twice"),
        (lambda file: next(iter(file["clusters"].values())).update(address="elsewhere"), "has been edited"),
        (lambda file: file.update(signature_algorithm=99), "algorithm 99"),
        (lambda file: file.pop("setups"), "setups: Field required"),
    ],
)
def test_an_unsound_file_is_refused_whole(dejavu, store, exported, edit, cause):
    edit(file := json.loads(exported.read_text()))
    exported.write_text(json.dumps(file))

    assert cause in dejavu(store, "cache", "import", exported, status=1)
    assert (list(store.signatures.iterate_all()), store.events.find()) == ([], [])


def test_a_cut_off_or_overlong_file_is_refused(dejavu, store, exported, monkeypatch):
    exported.write_text(exported.read_text()[:900])

    assert "EOF while parsing" in dejavu(store, "cache", "import", exported, status=1)
    monkeypatch.setattr("airflow_dejavu.cli.cache.MAX_CHARACTERS", 100)
    assert "longer than the limit of 100" in dejavu(store, "cache", "import", exported, status=1)


def test_set_lines_are_what_the_tuner_would_set_now(dejavu, full):
    launch = full.runs.find(task_id="salaries")[-1].settings["launch"]

    assert dejavu(full, "cache", "export", "--format", "set", "--dag", "hr").split("\n\n")[0].splitlines() == [
        "-- hr.salaries",
        f"-- as conf of the operator: {DRIVER}={launch[DRIVER]},{EXECUTOR}={launch[EXECUTOR]}",
        "-- at the top of the script",
        f"SET {PARTITIONS}={launch[PARTITIONS]};",
    ]
    lines = dejavu(full, "cache", "export", "--format", "set").splitlines()
    assert not [line for line in lines if line.startswith("--") and set(line) & set(";'<")]
    for row in list(full.signatures.iterate_all()):
        full.setups.revoke(row["cluster_key"], [row["key"]], "harm", 1e12)
    assert "SET " not in dejavu(full, "cache", "export", "--format", "set")


def test_set_lines_for_hive_do_not_starve_the_next_statement(dejavu, store):
    container, master = "hive.tez.container.size", "tez.am.resource.memory.mb"
    overrides = {
        "hive.execution.engine": "tez",
        container: 4096,
        master: 2048,
        "yarn.scheduler.minimum-allocation-mb": 128,
    }
    overrides["hive.auto.convert.join.noconditionaltask.size"] = 10 * MB
    cluster = describe_cluster(
        {key: str(value) for key, value in (_BUILT_IN | overrides).items()}, "hive:10000", "4.0.1"
    )
    sql = "INSERT OVERWRITE TABLE a SELECT * FROM t; INSERT OVERWRITE TABLE b SELECT * FROM u"
    request = Request(sql, Endpoint("hiveserver2", "hive"))
    store.cache.register_cluster(cluster)
    context = TuningContext.from_store(store, cluster.key, request)
    task = TaskRecord("dag", "task", cluster.key, context.template, request, "run", 0, "apply", "hit", "", {})
    plans = {index: (Stage("Map 1", {"TableScan": 1}, 100 * MB, ("map",), sink="files"),) for index in (0, 1)}
    store.cache.save_plans(cluster.key, task.template, plans, {}, context.engine.heavy_operators, 0)
    store.tasks.save_record(task)
    promote_values(store, context.engine, task, {container: 320, master: 352})

    lines = dejavu(store, "cache", "export", "--format", "set").splitlines()

    assert [line for line in lines if line.startswith(("--", f"SET {container}", f"SET {master}"))] == [
        *("-- dag.task", "-- at the top of the script", f"SET {master}=384;"),
        *("-- before statement 1", f"SET {container}=384;", "-- after statement 1", f"SET {container}=4096;"),
        *("-- before statement 2", f"SET {container}=384;"),
    ]


def test_the_report_nets_trials_and_adds_errors_in_quadrature(dejavu, full):
    report = dejavu(full, "report", "--json", "--top", 100)
    tasks = report["costliest"]
    saved = sum(run.saved_gb_s or 0 for run in full.runs.find())
    trials = sum(execution["cost_gb_s"] for trial in list_trials(full) for execution in trial.executions)
    margin = 1.96 * sum(task["saved_error"] ** 2 for task in tasks) ** 0.5

    assert sum(task["saved_error"] > 0 for task in tasks) > 1
    assert report["net_interval"] == pytest.approx([saved - trials - margin, saved - trials + margin])
    assert sum(day["runs"] for day in report["days"]) == report["runs"] == len(full.runs.find())
    assert report["days"][-1]["signatures"] == len(list(full.signatures.iterate_all()))
    assert f"Net saving: {saved - trials:.0f} GB·s (95% interval" in dejavu(full, "report")


def test_the_report_of_one_dag(dejavu, full):
    report = dejavu(full, "report", "--dag", "hr", "--json")

    assert sum(day["runs"] for day in report["days"]) == report["runs"] == len(full.runs.find(dag_id="hr"))
    assert "no task of a DAG named 'typo'" in dejavu(full, "report", "--dag", "typo", status=1)


def test_csv_keeps_text_as_text(dejavu, full):
    text = dejavu(full, "report", "--csv")

    assert {f"'{FORMULA}", MARKUP} <= {row["task_id"] for row in csv.DictReader(io.StringIO(text))}
    assert PASSWORD not in text
    assert (
        len(dejavu(full, "cache", "export", "--format", "csv").splitlines())
        == len(list(full.signatures.iterate_all())) + 1
    )


def test_an_empty_store_says_what_to_do(dejavu, store):
    assert "dejavu profile" in dejavu(store, "cache", "list")
    assert "tuned operator" in dejavu(store, "report")
    assert dejavu(store, "cache", "export", "--json")["setups"] == []
