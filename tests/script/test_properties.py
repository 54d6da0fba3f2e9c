"""However a script is spelt, its replay writes only to the scratch area."""

import random
import re
import tomllib
from pathlib import Path

import pytest
import sqlglot
from sqlglot.tokens import TokenType

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script import (
    Capture,
    CopyTable,
    RetryRules,
    ScratchArea,
    build_replay,
    compute_shape,
    parse_script,
)
from airflow_dejavu.script.masking import mask_sql

AREA = ScratchArea("s", "t")
CASES = tomllib.loads(Path(__file__).with_name("replayed.toml").read_text(encoding="utf-8"))
# In these, spacing or case is part of a value.
RESPELLABLE = {
    name: case for name, case in CASES.items() if not re.search(r"(?i)\$\{|/\* old|opts|add jar", case["sql"])
}

PIECE = re.compile(
    r"(?is)\bSET \S+ ?=[^;]*|\bSET SESSION[^;]*|RESET [^;]*|/\*.*?\*/|--[^\n]*\n"
    r"""|'\\' |'(?:\\.|[^'])*'|"[^"]*"|`[^`]*`|[<>-]\S|\w+|\S"""
)
GAPS = [" ", "\t", "\n", "\r\n", "  \n\n", " /* INSERT INTO dw.decoy */ ", "/**/", " -- don't; INSERT INTO dw.decoy\n"]
NAMES = {"dw", "totals", "sales", "work", "shops", "log"}
DEBRIS = [
    *";'\"`()\\.,$\n\r",
    "--",
    "/*",
    "*/",
    "/*+",
    "${x}",
    " INSERT INTO dw.z ",
    " DROP TABLE dw.z ",
    " AS ",
    " WITH ",
]
WRITE = re.compile(
    r"(?:insert (?:into|overwrite)(?: table)?|(?:create|drop|alter|truncate)(?: temporary| or replace)? table"
    r"(?: if(?: not)? exists)?|delete from|merge into|rename to|^update) (\S+(?: \. \S+)*)"
)


def rate_statements(script):
    rules = RetryRules(script, (), can_prove_abort=True, deletes_target_first=False)
    return [rules.rate_statement(statement, None).safety for statement in script.statements]


def respell_sql(sql, dialect, rng):
    quote = '"' if dialect == "trino" else "`"
    pieces = []
    for piece in PIECE.findall(sql.removeprefix("\ufeff")):
        if piece.isalpha():
            quoted = piece in NAMES and rng.random() < 0.4
            piece = rng.choice([str.lower, str.upper, str.title])(piece)
            piece = quote + piece + quote if quoted else piece
        pieces += [piece, "" if piece.lower().startswith(("set ", "reset ")) else rng.choice(GAPS)]
    return rng.choice(["", "\ufeff"]) + "".join(pieces)


def corrupt_sql(sql, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(sql) + 1)
        sql = sql[:at] + rng.choice(["", *DEBRIS]) + sql[at + rng.choice([0, 0, 1, 8]) :]
    return sql


def find_targets(result, dialect):
    """The targets, found with none of our own code."""
    targets = set()
    for step in result.steps:
        if isinstance(step, CopyTable | Capture):
            targets.add(step.scratch)
        sql = "" if isinstance(step, CopyTable) else step.query if isinstance(step, Capture) else step.sql
        if re.match(r"(?i)(set|reset|add)\b", sql):
            continue
        tokens = sqlglot.tokenize(re.sub(r"(?i)\brename\b", "rename_", sql), dialect)
        opaque = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER, TokenType.HINT)
        text = " ".join("?" if token.token_type in opaque else token.text.lower() for token in tokens)
        targets.update(name.replace(" ", "") for name in WRITE.findall(text.replace("rename_", "rename")))
        targets.update(re.findall(r"location \?", text))
    return targets


@pytest.mark.parametrize("name", RESPELLABLE)
def test_spelling_changes_nothing(name):
    case, rng = CASES[name], random.Random(name)
    original = parse_script(case["sql"], case["dialect"])
    expected = build_replay(original, AREA, second_opinion=False)

    for _ in range(15):
        script = parse_script(respell_sql(case["sql"], case["dialect"], rng), case["dialect"])
        result = build_replay(script, AREA, second_opinion=False)

        assert find_targets(result, case["dialect"]) <= set(result.scratch_tables), script.text
        assert (result.redirects, result.reads) == (expected.redirects, expected.reads), script.text
        assert (script.template, rate_statements(script)) == (original.template, rate_statements(original)), script.text


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_script_is_refused_or_still_safe(name):
    case, rng = CASES[name], random.Random(name)

    for _ in range(80):
        sql = corrupt_sql(case["sql"], rng)
        script = parse_script(sql, case["dialect"], case.get("variables"))
        assert all(sql[statement.start : statement.end] == statement.text for statement in script.statements)
        assert compute_shape(sql, case["dialect"])
        assert "hunter2" not in mask_sql(f"SELECT 'hunter2'; {sql}", case["dialect"])
        try:
            result = build_replay(script, AREA, case.get("trusted", ()), second_opinion=False)
        except ReplayNotAllowedError as refusal:
            assert refusal.line, sql
        else:
            assert find_targets(result, case["dialect"]) <= set(result.scratch_tables), sql
