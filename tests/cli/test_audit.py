import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_dejavu.cli import audit

INSERT = "INSERT INTO dw.totals SELECT shop FROM dw.sales"


@pytest.fixture
def run(capsys):
    def run_command(*arguments):
        parser = argparse.ArgumentParser()
        parser.add_argument("--json", action="store_true")
        audit.configure_parser(parser)
        args = parser.parse_args(["--dialect", "hive", *map(str, arguments)])
        assert audit.run_command(args, None) == 0
        output = capsys.readouterr().out
        return json.loads(output) if args.json else output

    return run_command


def write_file(directory, name, content):
    path = directory / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_terminal_that_lacks_a_letter_gets_its_escape(tmp_path):
    path = write_file(tmp_path, "a.hql", f"{INSERT} WHERE Köln = 1")
    command = [Path(sys.executable).with_name("dejavu"), "audit", path, "--dialect", "hive"]

    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)

    assert rb"K\xf6ln" in done.stdout


def test_json(run, tmp_path):
    path = write_file(
        tmp_path, "a.hql", "\ufeffSET tez.queue.name=etl;\r\nINSERT INTO ${to} SELECT shop FROM dw.sales;\r\n"
    )

    assert run(path, "--var", "to=dw.totals", "--json") == [
        {
            "path": str(path),
            "verdict": "replayable",
            "reason": None,
            "line": None,
            "statements": 2,
            "shadow_sql": "INSERT INTO dejavu_scratch.trial_1 SELECT shop FROM dw.sales;",
            "redirects": {"dw.totals": "dejavu_scratch.trial_1"},
            "seeded": [],
        }
    ]


@pytest.mark.parametrize(
    ("content", "verdict", "reason"),
    [
        ("", "nothing_to_tune", "no statement"),
        ("-- later\n", "nothing_to_tune", "no statement"),
        ("CREATE TABLE dw.a (x INT) LOCATION '/a'; MSCK REPAIR TABLE dw.a", "nothing_to_tune", "no statement"),
        (f"{INSERT};\ndfs -ls /", "refused", "line 2: dfs"),
        ("-- caf\u00e9".encode("latin-1"), "refused", "not UTF-8"),
        (INSERT.encode("utf-16-le"), "refused", "NUL"),
        ("SELECT " + "(" * 300, "refused", "limit of 200"),
    ],
)
def test_verdicts(run, tmp_path, content, verdict, reason):
    [report] = run(write_file(tmp_path, "a.sql", content), "--json")

    assert report["verdict"] == verdict
    assert reason in report["reason"]


@pytest.mark.parametrize(
    ("sql", "verdict"),
    [
        (f"SET my.password=hunter2; {INSERT} WHERE note = 'hunter2' -- hunter2", "replayable"),
        (f"SET hivevar:copy=${{key}}; {INSERT} WHERE aes_decrypt(card, '${{key}}') = '{{{{ key }}}}'", "replayable"),
        (f"{INSERT} WHERE note = ${{key}}", "replayable"),
        ("CREATE ${key}", "refused"),
        ("CREATE TABLE t STORED BY '${key}' AS SELECT a FROM b", "refused"),
    ],
)
def test_no_value_of_a_script_or_a_variable_is_printed(run, tmp_path, sql, verdict):
    path = write_file(tmp_path, "a.sql", sql)

    output = run(path, "--var", "key=hunter2")

    assert f": {verdict}" in output
    assert "hunter2" not in (output + str(run(path, "--var", "key=hunter2", "--json"))).lower()


def test_folders_are_searched_and_a_missing_file_stops_nothing(run, tmp_path):
    write_file(tmp_path, "jobs/b.HQL", INSERT)
    write_file(tmp_path, "a.sql", INSERT)
    write_file(tmp_path, "docs/notes.txt", "not SQL")

    reports = run(tmp_path / "gone.sql", tmp_path, tmp_path / "docs", "--json")

    assert [(report["path"].removeprefix(str(tmp_path)), report["verdict"]) for report in reports] == [
        ("/gone.sql", "refused"),
        ("/a.sql", "replayable"),
        ("/jobs/b.HQL", "replayable"),
        ("/docs", "refused"),
    ]
    assert "cannot be read" in reports[0]["reason"]


def test_a_file_of_a_dag_needs_no_rendering(run, tmp_path):
    sql = "INSERT INTO {{params.to}} SELECT '{{ macros.ds_add(ds, -1) }}' FROM dw.sales_{{ ds_nodash }}"
    path = write_file(tmp_path, "a.sql", sql)

    [lacking], [with_variable] = run(path, "--json"), run(path, "--var", "params.to=dw.totals", "--json")

    assert lacking["reason"].endswith("pass --var NAME=VALUE")
    assert with_variable["redirects"] == {"dw.totals": "dejavu_scratch.trial_1"}
    assert re.search(r"'\*\*\*' FROM dw.sales_\d{8};", with_variable["shadow_sql"])


def test_values_cannot_multiply_a_file_past_the_limit(run, tmp_path):
    [report] = run(write_file(tmp_path, "a.sql", "{{a}}" * 50_000), "--var", "a=" + "x" * 100_000, "--json")

    assert "more than the limit" in report["reason"]


def test_trust(run, tmp_path):
    path = write_file(tmp_path, "a.sql", "SELECT geo.near(shop) FROM dw.sales")

    assert run(path, "--json")[0]["verdict"] == "refused"
    assert run(path, "--trust", "geo.near", "--json")[0]["verdict"] == "replayable"


def test_text_shows_targets_and_disarms_control_characters(run, tmp_path):
    output = run(write_file(tmp_path, "[red]\x1b[2J.sql", INSERT))

    assert "dw.totals -> dejavu_scratch.trial_1" in output
    assert "[red]\\x1b[2J.sql" in output
    assert output.endswith("1 replayable, 0 refused, 0 with nothing to tune\n")


def test_a_variable_needs_a_value(run, capsys):
    with pytest.raises(SystemExit):
        run("a.sql", "--var", "hunter2")

    message = capsys.readouterr().err
    assert "NAME=VALUE" in message and "hunter2" not in message
