"""Masks every value in a script. What remains is keywords, operators and plain names."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model.masking import MASK
from airflow_dejavu.script.scan import QUOTED, Span, scan_text
from airflow_dejavu.script.statement import Script
from airflow_dejavu.script.syntax import Kind

# Any other statement may be a client command, or the rest of an unquoted value that contained a semicolon.
_SQL_START = re.compile(
    r"(?i)\s*+(?:\(|(?:select|from|with|values|table|insert|update|delete|merge|create|alter|drop|truncate|use|cache"
    r"|uncache|refresh|analyze|msck|declare|describe|desc|show|comment)\s)"
)
_COMMAND = re.compile(r"(?i)\s*+(?:add\s+(?:jar|file|archive)s?|dfs|source|load|call|explain|reset|set)\s")
_ASSIGNMENT = re.compile(r"(?i)\s*+set\s++(?:session\s++|var(?:iable)?\s++)?`?([\w:.-]++)`?\s*+=[ \t]*+")
# A client runs these lines by themselves, also where the semicolon before them is missing.
_EMBEDDED_COMMAND = re.compile(r"(?im)^[ \t]*+(?:!(?!=)|set\s++[\w:.-]++\s*+=|add\s++(?:jar|file|archive)|dfs\s)")
_UPDATE = re.compile(r"(?i)\s*+(?:update|merge)\s")
_KNOB_VALUE = re.compile(r"(?i)'?(?:true|false|\d+[kmgt]?b?)'?\s*")
_PLAIN_NAME = re.compile(r"[\w.]+")
_MIN_QUOTED_LENGTH, _MAX_QUOTED_LENGTH = 4, 40
_VALUES = {
    dialect: re.compile(rf"(?P<kept>\$\{{[\w:.-]*+\}}|[^\W\d]\w*+)|{quoted}|\d[\w.]*+|\$.*", re.DOTALL)
    for dialect, quoted in QUOTED.items()
}


def mask_sql(text: str, dialect: str, knob_names: Collection[str] = ()) -> str:
    """Replace literals, comments, paths and the values of settings other than `knob_names` with `MASK`.

    Text whose quotes or comments an engine may read differently is masked whole.
    """
    dialect = "trino" if dialect == "presto" else dialect
    try:
        scanned = scan_text(text, dialect)
    except ReplayNotAllowedError:
        return MASK
    if scanned.fault or "$$" in scanned.uncommented:  # a dollar-quoted string can contain semicolons
        return MASK
    spans = [(start + 2, end if text[start] == "-" else end - 2) for start, end in scanned.comments]
    for start, end in pairwise([-1, *scanned.semicolons, len(text)]):
        statement = scanned.uncommented[start + 1 : end].rstrip()
        spans += [(start + 1 + first, start + 1 + last) for first, last in _find_values(statement, dialect, knob_names)]
    pieces, position = [], 0
    for start, end in sorted(spans):
        if position <= start < end:
            pieces += [text[position:start], MASK]
        position = max(position, end) if start < end else position
    return "".join(pieces) + text[position:]


def mask_refusal(refusal: ReplayNotAllowedError, script: Script) -> ReplayNotAllowedError:
    """Mask the literals and paths of the refused statement, which its reason may quote."""
    reason = refusal.reason
    for statement in script.statements:
        if refusal.line in (None, statement.line):
            quoted = {token[0][1:-1] for token in _VALUES[script.dialect].finditer(statement.sql) if _is_value(token)}
            for value in sorted(quoted, key=len, reverse=True):
                if len(value) >= _MIN_QUOTED_LENGTH:  # reasons shorten a value and change its case
                    reason = re.sub(rf"(?i)(?<!\w){re.escape(value[:_MAX_QUOTED_LENGTH])}\S*", MASK, reason)
    for previous, statement in pairwise(script.statements):
        # An unquoted value that contains a semicolon goes on in the next statement.
        if previous.kind is Kind.SET and statement.kind is Kind.UNKNOWN and previous.line == statement.line:
            words = {word[:_MAX_QUOTED_LENGTH].upper() for word in re.findall(r"\w+", statement.sql)}
            reason = " ".join(MASK if word in words else word for word in reason.split(" "))
    return ReplayNotAllowedError(reason, refusal.line)


def _is_value(token: re.Match[str]) -> bool:
    """Whether a match of `_VALUES` is quoted, and is no plain name in backticks."""
    return token[0][0] in "'\"" or (token[0][0] == "`" and not _PLAIN_NAME.fullmatch(token[0][1:-1]))


def _find_values(statement: str, dialect: str, knob_names: Collection[str]) -> Iterator[Span]:
    """`statement` has its comments blanked."""
    end = len(statement)
    if assignment := _ASSIGNMENT.match(statement):
        key = assignment[1].removeprefix("hiveconf:")
        if not (key in knob_names and _KNOB_VALUE.fullmatch(statement, assignment.end())):
            yield assignment.end(), end
        return
    if not _SQL_START.match(statement):
        command = _COMMAND.match(statement)
        yield command.end() if command else end - len(statement.lstrip()), end
        return
    if not _UPDATE.match(statement) and (command := _EMBEDDED_COMMAND.search(statement)):
        yield command.start(), end
    name_quote = '"' if dialect == "trino" else "`"
    for token in _VALUES[dialect].finditer(statement):
        start, stop = token.span()
        first = statement[start]
        if token["kept"] or (first == name_quote and _PLAIN_NAME.fullmatch(statement, start + 1, stop - 1)):
            continue
        yield (start + 1, stop - 1) if first in "'\"`" else (start, stop)
