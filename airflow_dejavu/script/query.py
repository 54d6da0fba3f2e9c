"""Walk the query part of a statement: the tables it reads, the functions it calls, and what must not be there."""

import re
from dataclasses import dataclass, field

from airflow_dejavu.script.scope import Scope
from airflow_dejavu.script.syntax import Read, Syntax
from airflow_dejavu.script.tokens import END, Tokens, UnknownSyntaxError


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


QUERY_STARTS = _split_words("select with from values table (")
_SET_OPERATORS = _split_words("union intersect except minus")
_ENDS_FROM = _SET_OPERATORS | _split_words("select where having limit qualify values")
_ENDS_FROM_WITH_BY = _split_words("group order sort cluster distribute")
_NOT_AN_ALIAS = (
    _ENDS_FROM
    | _ENDS_FROM_WITH_BY
    | _split_words("join inner left right full cross natural semi anti on using lateral window insert offset fetch")
    | _split_words("pivot unpivot when set map reduce")
)
_NOT_A_FUNCTION = _split_words(
    "select from where and or not in on as by join over when then else case having union all distinct intersect "
    "except exists values using between partition table lateral tablesample"
)
_FROM_IS_AN_ARGUMENT = _split_words("extract trim substring substr overlay")
_SPLIT_DEPENDENT = _split_words(
    "rand randn random randstr uniform uuid shuffle monotonically_increasing_id spark_partition_id "
    "input_file_block_start input_file_block_length surrogate_key row_sequence"
)
_SPLIT_DEPENDENT_WORDS = _split_words("tablesample block__offset__inside__file row__offset__inside__block")
_SPLIT_DEPENDENT_TEXT = re.compile(
    rf"\b(?:(?:{'|'.join(_SPLIT_DEPENDENT)})\s*\(|(?:{'|'.join(_SPLIT_DEPENDENT_WORDS)})\b)", re.IGNORECASE
)
_WRITING = _split_words("insert into overwrite update delete create drop alter truncate load location")
_NOTABLE = (
    _ENDS_FROM
    | _ENDS_FROM_WITH_BY
    | _WRITING
    | _SPLIT_DEPENDENT_WORDS
    | _split_words("( ) [ ] , . from join with using table lateral window when")
)
_DEFINED = _split_words("table view database schema function temporary external")


@dataclass(slots=True)
class _Level:
    """One level of parentheses."""

    arguments: bool = False
    in_from: bool = False
    in_with: bool = False
    named: set[str] = field(default_factory=set)  # common table expressions
    pending: str = ""  # one whose own definition does not see it yet


class QueryWalker:
    def __init__(self, tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
        self._tokens = tokens
        self._scope = scope
        self._syntax = syntax
        self._levels = [_Level()]
        self._table_at = -1

    def walk(self, *, table_first: bool = False, merging: bool = False) -> None:
        """Move the cursor to the next outermost INSERT, or to the end."""
        tokens, levels, words = self._tokens, self._levels, self._tokens.words
        levels[0].in_from = False
        if table_first:
            self._table_at = tokens.at
        for index in range(tokens.at, tokens.count):
            word = words[index]
            if index == self._table_at and word != "(":
                self._visit_table(index)
            if word not in _NOTABLE:
                continue
            if word == ",":
                if levels[-1].in_with:
                    self._visit_common_table(index + 1)
                elif levels[-1].in_from:
                    self._table_at = index + 1
            elif word in "([":
                self._open(index)
            elif word in ")]":
                self._close(index)
            elif word == ".":
                if words[index + 2] == "." and words[index - 2] != ".":
                    self._visit_qualifier(index - 1)
            elif word == "insert" and len(levels) == 1 and not merging and words[index + 1] in ("into", "overwrite"):
                tokens.at = index
                return
            elif word in _WRITING:
                if not (merging and len(levels) == 1 and words[index - 1] == "then"):
                    self._check_not_a_write(index)
            elif word == "using" and words[index + 1] != "(":
                self._syntax.refuse("TRANSFORM runs a program, whose writes cannot be redirected")
                self._syntax.depends_on_splits = True
            elif words[index - 1] != ".":
                self._visit_keyword(index)
        if len(levels) > 1:
            raise UnknownSyntaxError("a parenthesis is never closed")
        tokens.at = tokens.count

    def _visit_keyword(self, index: int) -> None:
        words, level = self._tokens.words, self._levels[-1]
        word, before, after = words[index], words[index - 1], words[index + 1]
        if word == "from":
            if not level.arguments and not (before == "distinct" and words[index - 2] in ("is", "not")):
                self._syntax.has_from = level.in_from = True
                self._table_at = index + 1
        elif word == "join":
            level.in_from = True
            self._table_at = index + 1
        elif word == "with":
            if after == "(":
                raise UnknownSyntaxError("options in WITH (…) can point a table at another place")
            if before in (END, "(", "as", ")") or index == self._tokens.at:
                recursive = after == "recursive" and words[index + 2] != "as"
                self._visit_common_table(index + 1 + recursive, recursive)
        elif word == "table":
            if after == "(":
                if words[index + 3] == ".":
                    self._syntax.refuse("a connector's table function can run anything on another system")
            elif self._tokens.is_name(index + 1) and after not in _NOT_AN_ALIAS and after not in ("from", "as"):
                self._syntax.has_from = True
                self._visit_table(index + 1, takes_alias=False)
        elif word in _SPLIT_DEPENDENT_WORDS:
            self._syntax.depends_on_splits = True
        elif (
            word in _ENDS_FROM
            or (word in _ENDS_FROM_WITH_BY and after == "by")
            or (word == "lateral" and after == "view")
            or (word == "window" and words[index + 2] == "as")
            or (word == "when" and after in ("matched", "not"))
        ):
            level.in_from = False

    def _check_not_a_write(self, index: int) -> None:
        """Apart from INSERT and INTO these words also name columns."""
        tokens, words = self._tokens, self._tokens.words
        word, after = words[index], words[index + 1]
        may_be_column = words[index - 1] in (".", ",", "select", "as")
        if (
            word in ("insert", "into")
            or (word == "overwrite" and after in ("table", "directory", "local"))
            or (word == "location" and tokens.is_string(index + 1))
            or (word == "delete" and after == "from" and not may_be_column)
            or (word == "update" and "set" in words[index + 2 : index + 9] and not may_be_column)
            or (word in ("create", "drop", "alter", "truncate") and after in _DEFINED)
            or (word == "load" and after == "data" and not may_be_column)
        ):
            raise UnknownSyntaxError(f"{word.upper()} stands inside a query; is a semicolon missing?")

    def _open(self, index: int) -> None:
        tokens, words = self._tokens, self._tokens.words
        level = _Level(arguments=words[index - 1] in _FROM_IS_AN_ARGUMENT)
        self._levels.append(level)
        if index == self._table_at:
            if words[index + 1] == "(" or words[index + 1] not in QUERY_STARTS:
                level.in_from = True
                self._table_at = index + 1
        elif words[index] == "(" and index > tokens.at and tokens.is_name(index - 1):
            first = index - 1
            while words[first - 1] == "." and tokens.is_name(first - 2):
                first -= 2
            if first < index - 1 or words[first] not in _NOT_A_FUNCTION:
                self._call(".".join(tokens.read_dotted_name(first)[0]))

    def _close(self, index: int) -> None:
        if len(self._levels) == 1:
            raise UnknownSyntaxError("a parenthesis is closed that was never opened")
        self._levels.pop()
        level, after = self._levels[-1], self._tokens.words[index + 1]
        if level.in_with and after != "as":
            level.named.add(level.pending)
            level.in_with = after == ","
            if not level.in_with and after not in QUERY_STARTS and after != "insert":
                raise UnknownSyntaxError(f"WITH before {after[:40].upper()} is not supported")

    def _call(self, name: str) -> None:
        self._syntax.functions.add(name)
        if name in _SPLIT_DEPENDENT or self._scope.macros.get(name):
            self._syntax.depends_on_splits = True
        if name == "identifier" and self._tokens.dialect == "spark":
            self._syntax.refuse("IDENTIFIER() hides the name of a table or function; write the name itself")

    def _visit_common_table(self, index: int, recursive: bool = False) -> None:
        tokens, level = self._tokens, self._levels[-1]
        after = tokens.find_group_end(index + 1) if tokens.words[index + 1] == "(" else index + 1
        if tokens.is_name(index) and (tokens.words[after : after + 2] == ["as", "("] or after > index + 1):
            level.in_with = True
            level.pending = tokens.read_dotted_name(index)[0][0]
            if recursive:
                level.named.add(level.pending)
        elif level.in_with or index == tokens.at + 1:
            raise UnknownSyntaxError("this form of WITH is not supported")

    def _visit_table(self, index: int, takes_alias: bool = True) -> None:
        tokens, words = self._tokens, self._tokens.words
        if not tokens.is_name(index) or words[index] in ("values", "lateral", "select", "table"):
            return
        parts, stop = tokens.read_dotted_name(index)
        if words[stop] == "(" or (len(parts) == 1 and any(parts[0] in level.named for level in self._levels)):
            return
        table = self._scope.resolve(parts)
        if view := self._scope.views.get(table):
            self._syntax.depends_on_splits |= view.depends_on_splits
        after = stop
        if words[after] == "tablesample" and words[after + 1] == "(" and tokens.dialect != "trino":
            after = tokens.find_group_end(after + 1)
        aliased = tokens.is_name(after) and words[after] not in _NOT_AN_ALIAS and words[after] != "tablesample"
        alias = get_alias(tokens, stop - 1) if takes_alias and not aliased else ""
        read = Read(table, tokens.get_span(index, stop), alias, tokens.get_span(index, after)[1])
        clause = after + aliased + (words[after] == "as")
        if words[index - 1] == "from" and words[clause] == "where":
            read = read._replace(where_at=clause + 1)
        self._syntax.reads.append(read)

    def _visit_qualifier(self, index: int) -> None:
        tokens = self._tokens
        if index != self._table_at and tokens.is_name(index) and tokens.is_name(index + 2):
            parts, _ = tokens.read_dotted_name(index)
            length = 3 if parts[0] == self._scope.catalog and len(parts) > 2 else 2
            stop = index + 2 * length - 1
            if tokens.words[stop] == ".":
                table = self._scope.resolve(parts[:length])
                self._syntax.qualifiers.append(
                    Read(table, tokens.get_span(index, stop), get_alias(tokens, stop - 1), 0)
                )


def may_depend_on_splits(text: str) -> bool:
    """For what cannot be walked: a statement that is not understood, or an engine's plan."""
    return bool(_SPLIT_DEPENDENT_TEXT.search(text))


def get_alias(tokens: Tokens, index: int) -> str:
    """The last part of a table's name, as written."""
    start, end = tokens.get_span(index, index + 1)
    written = tokens.sql[start:end]
    return tokens.name_quote + written.rpartition(".")[2] if "." in written else written


def walk_query(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    """Read a query that runs to the end of the statement and holds no write."""
    if tokens.word not in QUERY_STARTS:
        raise tokens.build_syntax_error()
    syntax.query_at = tokens.get_span(tokens.at, tokens.at + 1)[0]
    QueryWalker(tokens, scope, syntax).walk()
    tokens.expect_end()
