"""Change parts of a statement's text and nothing else."""

import re
from collections.abc import Iterable

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.scan import Span, scan_text
from airflow_dejavu.script.syntax import Edit


def apply_edits(sql: str, edits: Iterable[Edit], span: Span | None = None) -> str:
    position, stop = span or (0, len(sql))
    pieces = []
    for edit in sorted(edit for edit in edits if span is None or span[0] <= edit.start <= edit.end <= span[1]):
        if edit.start < position:
            raise ReplayNotAllowedError("two changes to the statement overlap")
        before, after = sql[edit.start - 1 : edit.start], sql[edit.end : edit.end + 1]
        # TABLE`t`SELECT needs no spaces, but its replacement does.
        left = " " if _is_word_character(before) and not edit.text.startswith(" ") else ""
        right = " " if _is_word_character(after) else ""
        pieces += [sql[position : edit.start], left, edit.text, right]
        position = edit.end
    return "".join([*pieces, sql[position:stop]]).strip()


def _is_word_character(character: str) -> bool:
    return character.isalnum() or character in ("_", "`", '"')


def remove_risky_comments(sql: str, dialect: str) -> str:
    """Take out comments that a client could split at, or in which an engine could substitute a variable."""
    if "--" not in sql and "/*" not in sql:
        return sql
    risky = [Edit(start, end, " ") for start, end in scan_text(sql, dialect).comments if _is_risky(sql[start:end])]
    return apply_edits(sql, risky)


def _is_risky(comment: str) -> bool:
    if "${" in comment or comment.endswith("\\"):
        return True
    return comment[0] == "/" and any(mark in comment for mark in (";", "'", '"', "--"))


def fits_in_script(value: str) -> bool:
    """Whether every client reads a SET of this value as one statement."""
    return not re.search(r"""[;'"\r\n]|--""", value)
