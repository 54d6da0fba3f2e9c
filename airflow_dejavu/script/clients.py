"""Where the command-line clients would split a script. They know less of SQL than the engines do."""

import re
from itertools import zip_longest

_QUOTED = r"""'(?:[^'\\]++|\\.)*+(?:'|\\?\Z)|"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)"""
# Neither client knows backticks, and beeline 3 knows no block comments. It first removes comments, among them lines
# that start with #, and for that purpose takes any quote after a backslash to be escaped, even in '\\'.
_BEELINE_COMMENT = re.compile(
    r"""'(?<!\\')(?:[^']++|(?<=\\)')*+'?|"(?<!\\")(?:[^"]++|(?<=\\)")*+"?|--[^\n]*|\n[ \t]*+#[^\n]*"""
)
_BEELINE = re.compile(rf"""[;]|{_QUOTED}|\\[\\;'"]""", re.DOTALL)
_SPARK_SQL = re.compile(rf"""[;]|{_QUOTED}|--[^\n]*|/\*|\\[\\;'"]""", re.DOTALL)
_COMMENT_EDGE = re.compile(r"(?<=\*)/|/(?=\*)")
_ENDS_A_LINE = re.compile(r";[ \t\r]*\n")
_COMMENT_LINE = re.compile(r"^--.*", re.MULTILINE)

CLIENTS = {"hive": "beeline", "spark": "spark-sql"}


def find_first_disagreement(text: str, dialect: str, semicolons: list[int], code_end: int) -> int | None:
    """The first offset at which only one of us and the client would split, unless nothing follows it."""
    if dialect == "hive":
        readings = [_split_like_beeline(text)]
    elif dialect == "spark":
        # With -f, though not with -e, lines that start with -- are dropped first, even from within strings.
        from_file = _COMMENT_LINE.sub(lambda line: " " * len(line[0]), text)
        readings = [_split_like_spark_sql(reading) for reading in {text, from_file}]
    else:
        return None
    text_end = len(text.rstrip("; \t\r\n"))
    differences = [
        min(ours, theirs)
        for reading in readings
        for ours, theirs in zip_longest(semicolons, reading, fillvalue=len(text))
        if ours != theirs and (ours < code_end or theirs < text_end)
    ]
    return min(differences, default=None)


def _split_like_beeline(text: str) -> list[int]:
    if "--" in text or "#" in text:
        text = _BEELINE_COMMENT.sub(lambda match: match[0] if match[0][0] in "'\"" else " " * len(match[0]), text)
    offsets = []
    for match in _BEELINE.finditer(text):
        if match[0] == ";":
            offsets.append(match.start())
        elif match[0][0] in "'\"" and (inner := _ENDS_A_LINE.search(match[0])):
            # It stops reading at a line that ends in a semicolon, quoted or not, but sends that semicolon along.
            offsets.append(match.start() + inner.start() + 1)
    return offsets


def _split_like_spark_sql(text: str) -> list[int]:
    offsets, position = [], 0
    while match := _SPARK_SQL.search(text, position):
        position = match.end()
        if match[0] == ";":
            offsets.append(match.start())
        elif match[0] == "/*":
            level, position = 1, len(text)
            for edge in _COMMENT_EDGE.finditer(text, match.end()):
                level += -1 if text[edge.start() - 1] == "*" else 1
                if not level:
                    position = edge.end()
                    break
    return offsets
