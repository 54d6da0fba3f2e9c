"""Cut a script into statements."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_dejavu.script.clients import CLIENTS, find_first_disagreement
from airflow_dejavu.script.scan import check_size, scan_text

# Holds the place of an empty item of a list, so that the joined text numbers its statements as the list does.
_EMPTY_ITEM = "-- (empty statement)"
_SEPARATOR = "\n;\n"


class StatementSpan(NamedTuple):
    start: int  # of its first token; comments around a statement are not part of it
    end: int
    doubt: str | None  # why it may not be one whole statement


def split_script(source: str | Sequence[str], dialect: str) -> tuple[str, list[StatementSpan]]:
    if isinstance(source, str):
        check_size(len(source))
        return source, list(_split_text(source, dialect))
    check_size(sum(len(item) + len(_SEPARATOR) for item in source))
    items, pieces, offset, line = [], [], 0, 1
    for item in source:
        scan = scan_text(_blank_byte_order_mark(item), dialect, line)
        start, end = _trim_span(scan.uncommented.rstrip("; \t\r\n"), 0, len(item))
        doubt = scan.fault[1] if scan.fault else None
        if start == end and not doubt:
            item, start, end = _EMPTY_ITEM, 0, 0
        items.append(item)
        pieces.append(StatementSpan(offset + start, offset + end, doubt))
        offset += len(item) + len(_SEPARATOR)
        line += item.count("\n") + _SEPARATOR.count("\n")
    return _SEPARATOR.join(items), pieces


def _split_text(source: str, dialect: str) -> Iterator[StatementSpan]:
    text = _blank_byte_order_mark(source)
    scan = scan_text(text, dialect)
    doubts = [scan.fault] if scan.fault else []
    disputed = find_first_disagreement(text, dialect, scan.semicolons, len(scan.code.rstrip("; \t\r\n")))
    if disputed is not None and not (scan.fault and scan.fault[0] <= disputed):
        advice = "look for a semicolon or an unpaired quote in a comment or a quoted name"
        doubts.append((disputed, f"{CLIENTS[dialect]} would split the script differently here; {advice}"))
    doubted_from, doubt = min(doubts, default=(len(text) + 1, None))

    position = 0
    for stop in [*scan.semicolons, len(text)]:
        start, end = _trim_span(scan.uncommented, position, stop)
        if stop >= doubted_from:
            # No later boundary can be trusted, so the rest is one piece.
            start = min(start, doubted_from) if start < end else doubted_from
            yield StatementSpan(start, max(start, len(text.rstrip())), doubt)
            return
        if start < end:
            yield StatementSpan(start, end, None)
        elif text[position:stop].strip() == _EMPTY_ITEM:
            yield StatementSpan(position, position, None)
        position = stop + 1


def _blank_byte_order_mark(text: str) -> str:
    return " " + text[1:] if text.startswith("\ufeff") else text


def _trim_span(code: str, start: int, stop: int) -> tuple[int, int]:
    part = code[start:stop].rstrip()
    return start + len(part) - len(part.lstrip()), start + len(part)
