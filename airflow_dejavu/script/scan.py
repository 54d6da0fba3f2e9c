"""Find comments, quotes and semicolons as the engines' own lexers do."""

import re
from itertools import pairwise
from typing import NamedTuple

from airflow_dejavu.errors import ReplayNotAllowedError

MAX_CHARACTERS = 16_000_000
MAX_NESTING = 200
MAX_STATEMENTS = 500_000

_ESCAPED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|`(?:[^`]++|``)*+`"""
_DOUBLED = r"""'(?:[^']++|'')*+'|"(?:[^"]++|"")*+\""""
QUOTED = {"hive": _ESCAPED, "spark": _ESCAPED, "trino": _DOUBLED}

# Every branch starts with a literal character, which lets `re` skip ahead. That matters throughout this package.
_MARKS = {dialect: re.compile(rf""";|{quoted}|--[^\r\n]*|/\*|'|"|`""", re.DOTALL) for dialect, quoted in QUOTED.items()}
_BRACKETS = {dialect: re.compile(rf"\(|\)|\[|\]|{quoted}", re.DOTALL) for dialect, quoted in QUOTED.items()}
_COMMENT_EDGE = re.compile(r"/\*(?!\+)|\*/")
# Engines lex the inside of a hint, so a quote or comment opened there could hide its end.
_PLAIN_HINT = re.compile(r"""(?:[^'"`;\\/$-]|-(?!-)|'[\w .,-]*'|"[\w .,-]*"|`[\w.]*`|\$\{[\w:.]*\})*+""")
_CODE_ON_NEXT_LINE = re.compile(r"\r?\n[ \t]*+(?!--)\S")
_IN_RESOURCE_PATH = re.compile(r"(?i)\badd\s+(?:jar|file|archive)s?\s[^;]*+\Z")
_RAW_PREFIX = re.compile(r"(?<!\w)[rR]['\"]")

Span = tuple[int, int]


class ScannedText(NamedTuple):
    code: str  # the text with comments and hints blanked, at the same offsets
    uncommented: str  # likewise, but with its hints
    semicolons: list[int]
    comments: list[Span]
    hints: list[Span]
    fault: tuple[int, str] | None  # the first place from which an engine may read the text differently


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise ReplayNotAllowedError(
            f"the script is longer than the limit of {MAX_CHARACTERS:,} characters; split it into tasks"
        )


def scan_text(text: str, dialect: str, first_line: int = 1) -> ScannedText:
    """Raises ReplayNotAllowedError past the nesting limit."""
    search = _MARKS[dialect].search
    semicolons: list[int] = []
    comments: list[Span] = []
    hints: list[Span] = []
    faults: list[tuple[int, str]] = []
    position = 0
    while match := search(text, position):
        start, position = match.span()
        mark = text[start]
        if mark == ";":
            semicolons.append(start)
            if len(semicolons) > MAX_STATEMENTS:
                raise ReplayNotAllowedError(f"the script has more statements than the limit of {MAX_STATEMENTS:,}")
        elif mark == "-":
            comments.append((start, position))
            if dialect == "spark" and text[position - 1] == "\\" and _CODE_ON_NEXT_LINE.match(text, position):
                faults.append((start, "a comment ends in a backslash, which can make the next line a comment too"))
        elif mark == "/":
            is_hint = dialect != "trino" and text.startswith("+", position)
            position, fault = _find_block_end(text, start, dialect, is_hint)
            (hints if is_hint else comments).append((start, position))
            if fault:
                faults.append((start, fault))
        elif position == start + 1:
            faults.append((start, f"the quote {mark} is never closed"))
            break
        elif dialect == "spark" and start and _RAW_PREFIX.match(text, start - 1) and mark in match[0][1:-1]:
            faults.append((start, "a raw string holds a backslash before a quote, so its end is unclear"))
    if dialect == "spark":
        faults += [
            (start, "spark-sql 4.3 takes this comment for part of the path, and splits in it")
            for start, end in comments
            if text.find(";", start, end) >= 0 and _IN_RESOURCE_PATH.search(text, max(start - 500, 0), start)
        ]
    uncommented = _blank_spans(text, comments)
    code = _blank_spans(uncommented, hints)
    fault_found = min(faults, default=None)
    readable = fault_found[0] if fault_found else len(text)
    for start, stop in pairwise([0, *(semicolon for semicolon in semicolons if semicolon < readable), readable]):
        if code.count("(", start, stop) + code.count("[", start, stop) > MAX_NESTING:
            deep = _find_excess_nesting(code, start, stop, dialect)
            if deep is not None:
                line = first_line + text.count("\n", 0, deep)
                raise ReplayNotAllowedError(f"parentheses are nested deeper than the limit of {MAX_NESTING}", line)
    return ScannedText(code, uncommented, semicolons, comments, hints, fault_found)


def _find_excess_nesting(code: str, start: int, stop: int, dialect: str) -> int | None:
    depth = 0
    for match in _BRACKETS[dialect].finditer(code, start, stop):
        if match[0] in "([":
            depth += 1
            if depth > MAX_NESTING:
                return match.start()
        elif depth and match[0] in ")]":
            depth -= 1
    return None


def _find_block_end(text: str, start: int, dialect: str, is_hint: bool) -> tuple[int, str | None]:
    end = text.find("*/", start + 2) + 2
    if end == 1:
        return len(text), "a comment is never closed"
    if is_hint:
        plain = _PLAIN_HINT.fullmatch(text, start + 3, end - 2)
        return end, None if plain else "a hint holds a quote, comment or semicolon, so its end is unclear"
    if dialect == "trino" or text.find("/*", start + 2, end) < 0:
        return end, None
    if dialect == "hive":
        return end, "a comment holds another /*, which Hive versions read differently"
    level = 1
    for edge in _COMMENT_EDGE.finditer(text, start + 2):
        if text.startswith(("/*/", "*/*"), edge.start()):
            return end, "comment marks overlap, so the comment's end is unclear"
        level += 1 if edge[0] == "/*" else -1
        if not level:
            hinted = text.find("/*+", start, edge.end()) >= 0
            return edge.end(), "a comment holds a hint, so its end is unclear" if hinted else None
    return len(text), "a comment is never closed"


def _blank_spans(text: str, spans: list[Span]) -> str:
    if not spans:
        return text
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], " " * (end - start)]
        position = end
    return "".join(pieces) + text[position:]
