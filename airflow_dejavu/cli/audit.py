"""Say which scripts can be replayed in the shadow, with no Airflow or engine running."""

import argparse
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path

from airflow_dejavu.cli.inputs import UnreadableFileError, add_variables, read_text
from airflow_dejavu.cli.output import print_json, print_text
from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model.masking import MASK
lazy from airflow_dejavu.engines import load_engine
lazy from airflow_dejavu.script import (
    MAX_CHARACTERS,
    Capture,
    CopyTable,
    Execute,
    Kind,
    ScratchArea,
    build_replay,
    fill_placeholders,
    parse_script,
)
lazy from airflow_dejavu.script.masking import mask_refusal, mask_sql

_SUFFIXES = (".sql", ".hql", ".q", ".hive", ".hiveql", ".ddl")
_DATES = {"ds": "%Y-%m-%d", "ds_nodash": "%Y%m%d", "ts_nodash": "%Y%m%dT000000"}
_WORD = re.compile(r"[^\W\d]\w*")
_UNFILLED = ("has no value", "has not been rendered")


@dataclass
class _Report:
    path: str
    verdict: str = "refused"
    reason: str | None = None
    line: int | None = None
    statements: int = 0
    shadow_sql: str | None = None
    redirects: dict[str, str] = field(default_factory=dict)
    seeded: list[str] = field(default_factory=list)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=f"a script, or a directory of {', '.join(_SUFFIXES)}")
    parser.add_argument("--dialect", required=True, choices=["hive", "spark", "trino", "presto"])
    add_variables(parser)
    parser.add_argument(
        "--trust", action="append", default=[], metavar="FUNCTION", help="a function with no side effects; repeatable"
    )
    parser.add_argument("--database", default="default", help="the database that scripts start in")
    parser.add_argument("--scratch-database", default="dejavu_scratch", help="the database that trials write to")


def run_command(args: argparse.Namespace, host: object) -> int:
    reports = [
        _Report(str(path), reason=problem) if problem else _audit_file(path, args)
        for path, problem in _find_files(args.paths)
    ]
    if args.json:
        print_json([asdict(report) for report in reports])
    else:
        _print_reports(reports)
    return 0


def _find_files(paths: Sequence[str]) -> Iterator[tuple[Path, str | None]]:
    """Each script, and each directory that gives none, with the reason."""
    for path in map(Path, paths):
        if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises where access is denied)
            yield path, None
            continue
        errors: list[OSError] = []
        files = sorted(
            Path(directory, name)
            for directory, _, names in os.walk(path, onerror=errors.append)
            for name in names
            if name.lower().endswith(_SUFFIXES)
        )
        # Opening a named pipe that happens to lie in the directory would wait for ever.
        yield from ((path, "cannot be read: it is a pipe" if _is_pipe(path) else None) for path in files)
        yield from ((Path(error.filename), f"cannot be read: {error.strerror}") for error in errors)
        if not files and not errors:
            yield path, f"the directory holds no file that ends in {', '.join(_SUFFIXES)}"


def _is_pipe(path: Path) -> bool:
    return os.path.exists(path) and path.is_fifo()  # noqa: PTH110


def _audit_file(path: Path, args: argparse.Namespace) -> _Report:
    report, text, tables = _Report(str(path)), "", set[str]()

    def mask_variables(output: str) -> str:
        return _mask_words(output, [value for _, value in args.var], public_text=" ".join([text, *tables]))

    try:
        text = read_text(path, MAX_CHARACTERS)
        today = {name: date.today().strftime(form) for name, form in _DATES.items()}
        filled = fill_placeholders(text, today | dict(args.var))
        script = parse_script(filled, args.dialect, dict(args.var), args.database)
        report.statements = len(script.statements)
        tables.update(table for statement in script.statements for table in statement.reads | statement.writes)
        if not script.tunable and all(statement.kind is not Kind.UNKNOWN for statement in script.statements):
            report.verdict, report.reason = "nothing_to_tune", "no statement runs a query over data"
            return report
        try:
            result = build_replay(script, ScratchArea(args.scratch_database, "trial"), args.trust, second_opinion=False)
        except ReplayNotAllowedError as refusal:
            raise mask_refusal(refusal, script) from None
    except UnreadableFileError as unreadable:
        report.reason = unreadable.reason
        return report
    except ReplayNotAllowedError as refusal:
        hint = "; if its task fills that in, pass --var NAME=VALUE" if refusal.reason.endswith(_UNFILLED) else ""
        report.reason, report.line = mask_variables(str(refusal)) + hint, refusal.line
        return report
    knobs = load_engine(args.dialect).knobs
    texts = [
        mask_sql(step.sql, args.dialect, knobs)
        if isinstance(step, Execute)
        else f"-- stored in {step.scratch}\n{mask_sql(step.query, args.dialect)}"
        for step in result.steps
        if isinstance(step, Execute) or (isinstance(step, Capture) and step.measured)
    ]
    report.verdict = "replayable"
    report.shadow_sql = mask_variables(
        "\n".join(sql + ("\n;" if "--" in sql.rpartition("\n")[2] else ";") for sql in texts)
    )
    report.redirects = dict(result.redirects)
    report.seeded = [step.source for step in result.steps if isinstance(step, CopyTable) and step.seeded]
    return report


def _mask_words(output: str, values: Sequence[str], public_text: str) -> str:
    """Mask the words of `values` that `public_text` lacks: a variable can also stand where a name is expected."""
    if not values:
        return output
    words = set(_WORD.findall(" ".join(values).lower())) - set(_WORD.findall(public_text.lower()))
    prefixes = words | {word[:40] for word in words}  # a reason shortens the word that it quotes
    return _WORD.sub(lambda word: MASK if word[0].lower() in prefixes else word[0], output)


def _print_reports(reports: Sequence[_Report]) -> None:
    lines = []
    for report in reports:
        verdict = report.verdict.replace("_", " ") + (f": {report.reason}" if report.reason else "")
        lines.append(f"{report.path}: {verdict}".replace("\n", "\\n"))
        for original, scratch in report.redirects.items():
            seeded = " (filled with its rows first)" if original in report.seeded else ""
            lines.append(f"  {original} -> {scratch}{seeded}".replace("\n", "\\n"))
        if report.shadow_sql:
            lines += [f"    {line}" for line in report.shadow_sql.split("\n")]
    counts = Counter(report.verdict for report in reports)
    lines.append(
        f"\n{counts['replayable']} replayable, {counts['refused']} refused, "
        f"{counts['nothing_to_tune']} with nothing to tune"
    )
    print_text("\n".join(lines))
