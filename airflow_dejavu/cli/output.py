"""Results go to standard output, as a table or as JSON. Progress goes to standard error."""

import argparse
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TextIO

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PROGRESS_SECONDS = 5

_reserved: TextIO | None = None


def add_json(parser: argparse.ArgumentParser, default: object = False) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print JSON instead of a table")


def escape_control_characters(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def reserve_standard_output() -> None:
    """From here on, whatever else is written to it goes to standard error. Airflow logs there."""
    global _reserved
    sys.stdout.flush()
    _reserved = os.fdopen(os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)


def print_text(text: str) -> None:
    print(escape_control_characters(text), file=_reserved)


def print_json(value: object) -> None:
    print_text(json.dumps(value, default=str))


def print_export(pieces: Iterable[str]) -> None:
    """Unchanged and in UTF-8, unless it goes to a terminal."""
    stream, printed_at = _reserved or sys.stdout, time.monotonic()
    written = 0
    for piece in pieces:
        text = escape_control_characters(piece.replace("\r\n", "\n")) if stream.isatty() else piece
        written += stream.buffer.write(text.encode(errors="backslashreplace"))
        if time.monotonic() > printed_at + _PROGRESS_SECONDS and not stream.isatty():
            print_progress(f"{written:,} bytes written")
            printed_at = time.monotonic()
    stream.flush()


def discard_output() -> None:
    """Or the flush at exit would fail once more."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), (_reserved or sys.stdout).fileno())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing, if it has no rows."""
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(escape_control_characters(str(cell))) for cell in row))  # as Text, brackets are not markup
    if table.rows:
        Console(file=_reserved, width=None if (_reserved or sys.stdout).isatty() else 200).print(table)


def print_progress(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def unwind_on_termination() -> None:
    """For commands that start processes, which would otherwise outlive them."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
