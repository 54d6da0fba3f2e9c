"""One statement as tokens, and a cursor over them.

sqlglot's tokenizer would do, but production tasks cannot afford its import, nor audits its speed.
"""

import re
from functools import cached_property
from itertools import accumulate

from airflow_dejavu.script.scan import QUOTED, Span, scan_text

_COMMON = r"[a-zA-Z_]\w*+(?!\$)|[(),=]"  # only a short cut
_NUMBER = r"(?<![\w.`])(?:\d++\.?+\d*+|\.\d++)(?i:e[+-]?\d++)?+(?i:bd|[lsydf])?+(?!\w|\$\{)"
_WORD = r"(?:\w++|\$\{[\w:.-]*+\})++"
_TOKEN = {
    dialect: re.compile(rf"(?=\S)({_COMMON}|{_NUMBER}|{_WORD}|{quoted}|\S)", re.DOTALL)
    for dialect, quoted in QUOTED.items()
}
END = " "  # stands for any token past the last; no real token is blank


class UnknownSyntaxError(Exception):
    """The statement leaves the grammar that we know. The argument, if any, is the reason."""


class Tokens:
    def __init__(self, sql: str, dialect: str, first_line: int = 1) -> None:
        self.sql = sql
        self.dialect = dialect
        self.scan = scan_text(sql, dialect, first_line)
        readable = self.scan.code[: self.scan.fault[0]] if self.scan.fault else self.scan.code
        self._pieces = _TOKEN[dialect].split(readable)
        self.words: list[str] = list(map(str.lower, self._pieces[1::2]))
        self.count = len(self.words)
        self.words += [END] * 4  # so that looking ahead, or back from the first token, needs no bounds check
        self.name_quote = '"' if dialect == "trino" else "`"
        self.string_quotes = "'" if dialect == "trino" else "'\""
        self.at = 0

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate(map(len, self._pieces)))

    def get_span(self, first: int, stop: int) -> Span:
        """Where the tokens from `first` up to `stop` lie in the text."""
        return self._offsets[2 * first], self._offsets[2 * stop - 1]

    def is_name(self, index: int) -> bool:
        first = self.words[index][0]
        return first.isalnum() or first in "_$" or first == self.name_quote

    def is_string(self, index: int) -> bool:
        return self.words[index][0] in self.string_quotes

    def read_dotted_name(self, index: int) -> tuple[tuple[str, ...], int]:
        """The parts of the name that starts here, unquoted, and the index after it."""
        parts = [self.words[index].strip(self.name_quote)]
        while self.words[index + 1] == "." and self.is_name(index + 2):
            index += 2
            parts.append(self.words[index].strip(self.name_quote))
        return tuple(parts), index + 1

    def find_group_end(self, index: int) -> int:
        """The index after the parenthesis that closes the one here."""
        depth, words = 0, self.words
        for position in range(index, self.count):
            if words[position] == "(":
                depth += 1
            elif words[position] == ")":
                depth -= 1
                if not depth:
                    return position + 1
        raise UnknownSyntaxError("a parenthesis is never closed")

    def split_items(self, first: int, stop: int) -> list[tuple[int, int]]:
        """The token ranges between the outermost commas of a range."""
        ranges, start, index = [], first, first
        while index < stop:
            if self.words[index] in "([":
                index = self.find_group_end(index) if self.words[index] == "(" else self._find_brackets_end(index)
                continue
            if self.words[index] == ",":
                ranges.append((start, index))
                start = index + 1
            index += 1
        return [(start, end) for start, end in [*ranges, (start, stop)] if start < end]

    def _find_brackets_end(self, index: int) -> int:
        while self.words[index] != "]":
            if index >= self.count:
                raise UnknownSyntaxError("a bracket is never closed")
            index += 1
        return index + 1

    @property
    def word(self) -> str:
        return self.words[self.at]

    @property
    def done(self) -> bool:
        return self.at >= self.count

    def take(self, *phrases: str) -> bool:
        """Step over the first of these phrases that comes next."""
        for phrase in phrases:
            if phrase.startswith(self.words[self.at]):
                words = phrase.split()
                if self.words[self.at : self.at + len(words)] == words:
                    self.at += len(words)
                    return True
        return False

    def expect(self, *phrases: str) -> None:
        if not self.take(*phrases):
            raise self.build_syntax_error()

    def expect_end(self) -> None:
        if not self.done:
            raise self.build_syntax_error()

    def take_name(self) -> tuple[str, ...]:
        if not self.is_name(self.at):
            raise self.build_syntax_error()
        parts, self.at = self.read_dotted_name(self.at)
        return parts

    def take_string(self) -> str:
        if not self.is_string(self.at):
            raise self.build_syntax_error()
        start, end = self.get_span(self.at, self.at + 1)
        self.at += 1
        return self.sql[start + 1 : end - 1]

    def group(self) -> tuple[int, int]:
        """Step over a parenthesised group, and return the range of the tokens inside it."""
        if self.word != "(":
            raise self.build_syntax_error()
        first, self.at = self.at + 1, self.find_group_end(self.at)
        return first, self.at - 1

    def skip_flat_group(self) -> int:
        """Step over a list that can hold no call or subquery, and return the index of its first token."""
        first, stop = self.group()
        if "(" in self.words[first:stop]:
            raise UnknownSyntaxError("a list of partitions or columns holds an expression")
        return first

    def build_syntax_error(self) -> UnknownSyntaxError:
        if self.done:
            return UnknownSyntaxError("the statement ends too early")
        shown = "a string" if self.is_string(self.at) else self.word[:40].upper()
        return UnknownSyntaxError(f"{shown} is not understood here")
