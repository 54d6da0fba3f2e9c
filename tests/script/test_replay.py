import tomllib
from pathlib import Path

import pytest

from airflow_dejavu.errors import DejavuError, ReplayNotAllowedError
from airflow_dejavu.script import Capture, CopyTable, Execute, ScratchArea, build_replay, parse_script, redirect, verify

AREA = ScratchArea("s", "t")
REPLAYED = tomllib.loads(Path(__file__).with_name("replayed.toml").read_text(encoding="utf-8"))
REFUSED = tomllib.loads(Path(__file__).with_name("refused.toml").read_text(encoding="utf-8"))


def format_step(step):
    match step:
        case CopyTable():
            return f"copy {step.source} {step.scratch}" + " seeded" * step.seeded
        case Capture():
            return f"{'capture' if step.measured else 'prepare'} {step.scratch}: {step.query}"
    return step.sql


@pytest.mark.parametrize("case", REPLAYED.values(), ids=REPLAYED)
def test_replayed(case):
    result = build_replay(
        parse_script(case["sql"], case["dialect"], case.get("variables")), AREA, case.get("trusted", ())
    )

    assert [format_step(step) for step in result.steps] == case["steps"]
    assert list(result.outputs) == case.get("outputs", list(result.scratch_tables))


@pytest.mark.parametrize(
    ("dialect", "sql", "reason"), [(dialect, *case) for dialect, cases in REFUSED.items() for case in cases]
)
def test_refused(dialect, sql, reason):
    with pytest.raises(ReplayNotAllowedError) as refusal:
        build_replay(parse_script(sql, dialect), AREA)

    assert reason in refusal.value.reason
    assert refusal.value.line == sql.count("\n") + 1


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("hive", "SELECT 'a;\nb' FROM dw.sales"),
        ("hive", "SELECT '\\\\' -- a; b\nFROM dw.sales"),
        ("hive", "SET hive.exec.parallel=true\nINSERT INTO dw.a SELECT 1"),
        ("spark", "SELECT 1 -- note \\\nFROM dw.sales"),
        ("spark", "SELECT '\n--'; SELECT 1 FROM dw.sales"),
    ],
)
def test_line_breaks_that_clients_read_differently_are_refused(dialect, sql):
    with pytest.raises(ReplayNotAllowedError):
        build_replay(parse_script(sql, dialect), AREA)


def test_a_variable_cannot_add_a_statement():
    script = parse_script("SELECT * FROM ${t}", "hive", {"t": "dw.sales; DROP TABLE dw.sales"})

    with pytest.raises(ReplayNotAllowedError, match="several statements"):
        build_replay(script, AREA)


def test_what_the_catalog_must_check():
    sql = """
        CREATE TEMPORARY MACRO half(x INT) round(x / 2);
        CREATE TABLE dw.work AS SELECT half(net), Mine(shop), safe(shop) FROM dw.sales WHERE shop IN (1);
        INSERT OVERWRITE DIRECTORY '/lake/out' SELECT * FROM dw.work JOIN dw.shops"""

    result = build_replay(parse_script(sql, "hive"), AREA, ["safe"])

    assert result.functions == {"round", "mine"}
    assert result.reads == {"dw.sales", "dw.shops"}
    assert result.redirects == {"dw.work": "s.t_1", "/lake/out": "s.t_2"}
    assert [(step.index, step.measured) for step in result.steps] == [(0, False), (1, True), (2, True)]


def test_the_session_starts_in_the_scripts_database():
    result = build_replay(parse_script("INSERT INTO a SELECT * FROM sales", "hive", database="dw"), AREA)

    assert result.steps[:2] == (Execute(None, "USE dw", False), CopyTable("dw.a", "s.t_1"))


@pytest.mark.parametrize(
    "sql", ["INSERT INTO dw.a SELECT * FROM dw.sales", "CREATE TABLE a AS SELECT * FROM dw.sales", "TRUNCATE TABLE a"]
)
def test_the_second_scan_catches_a_failed_splice(monkeypatch, sql):
    monkeypatch.setattr(redirect, "apply_edits", lambda sql, edits: sql)

    with pytest.raises(ReplayNotAllowedError, match="not safe: it writes to"):
        build_replay(parse_script(sql, "hive"), AREA)


def test_sqlglot_catches_what_both_scans_miss(monkeypatch):
    monkeypatch.setattr(redirect, "apply_edits", lambda sql, edits: sql)
    monkeypatch.setattr(verify, "_find_problem", lambda *_: None)

    with pytest.raises(ReplayNotAllowedError, match=r"sqlglot sees a write to dw\.a"):
        build_replay(parse_script("INSERT INTO dw.a SELECT * FROM dw.sales", "hive"), AREA)


def test_scratch_names_must_be_plain():
    with pytest.raises(DejavuError, match="scratch database"):
        ScratchArea("dw.a --", "t")
