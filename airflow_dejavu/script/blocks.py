"""A statement's SELECT blocks, cut into clauses whose text can be spliced into another query as it stands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from airflow_dejavu.script.splice import apply_edits
from airflow_dejavu.script.statement import Statement
from airflow_dejavu.script.syntax import Edit, Read
from airflow_dejavu.script.tokens import Tokens

_CLAUSES = frozenset({"from", "where", "having", "limit", "qualify"})
_CLAUSES_WITH_BY = frozenset({"group", "order", "sort", "cluster", "distribute"})
_ENDS_BLOCK = frozenset({"union", "intersect", "except", "minus", "insert"})
_JOIN_KINDS = frozenset({"natural", "inner", "cross", "left", "right", "full", "outer", "semi", "anti"})
_NO_ALIAS = frozenset({"end", "null", "true", "false", "year", "month", "day", "hour", "minute", "second"})


@dataclass(frozen=True)
class Phrase:
    """A run of tokens."""

    tokens: Tokens
    first: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.first

    def __getitem__(self, part: slice) -> Phrase:
        first, stop, _ = part.indices(len(self))
        return Phrase(self.tokens, self.first + first, self.first + max(first, stop))

    def __str__(self) -> str:
        """As written, less comments and hints."""
        return self.tokens.scan.code[slice(*self.tokens.get_span(self.first, self.stop))] if self else ""

    @property
    def words(self) -> list[str]:
        return self.tokens.words[self.first : self.stop]

    @property
    def name(self) -> tuple[str, ...]:
        """Its parts, if it is nothing but a dotted name."""
        if not self or not self._starts_name(self.first):
            return ()
        parts, stop = self.tokens.read_dotted_name(self.first)
        return parts if stop == self.stop else ()

    def iterate_names(self) -> Iterator[tuple[str, ...]]:
        """Every dotted name in it that is not called as a function. Keywords are among them."""
        index = self.first
        while index < self.stop:
            if self._starts_name(index):
                parts, index = self.tokens.read_dotted_name(index)
                if self.tokens.words[index] != "(":
                    yield parts
            else:
                index += 1

    def _starts_name(self, index: int) -> bool:
        return self.tokens.is_name(index) and not self.tokens.words[index][0].isdigit()

    def iterate_outermost(self) -> Iterator[tuple[int, str]]:
        """The words outside brackets and CASE, with their positions, up to a bracket that closes around it."""
        depth, words = 0, self.tokens.words
        for index in range(self.first, self.stop):
            word = "" if words[index - 1] == "." else words[index]
            if word in ("(", "[", "case"):
                depth += 1
            elif word in (")", "]") or (word == "end" and depth):
                depth -= 1
                if depth < 0:
                    yield index - self.first, word
                    return
            elif not depth:
                yield index - self.first, word

    def split_items(self) -> list[Phrase]:
        return [Phrase(self.tokens, *item) for item in self.tokens.split_items(self.first, self.stop)]

    def split_conjuncts(self) -> list[Phrase]:
        """Conditions that must all hold."""
        cuts, in_between = [-1], False
        for position, word in self.iterate_outermost():
            if word == "or":
                return [self]
            if word == "and" and not in_between:
                cuts.append(position)
            in_between = word == "between" or (in_between and word != "and")
        return [self[cut + 1 : stop] for cut, stop in pairwise([*cuts, len(self)]) if cut + 1 < stop]

    def split_alias(self) -> tuple[Phrase, str]:
        """An item of a select list as its expression and its alias."""
        words = self.words
        if len(words) > 2 and words[-2] == "as":
            return self[:-2], str(self[-1:]).strip(self.tokens.name_quote)
        is_bare = len(words) > 1 and self[-1:].name and words[-1] not in _NO_ALIAS
        if is_bare and (words[-2] in (")", "end") or self[:-1].name):
            return self[:-1], str(self[-1:]).strip(self.tokens.name_quote)
        return self, ""

    def is_same_expression(self, other: Phrase) -> bool:
        """Whether both are the same expression."""
        if self.name and other.name:
            shorter = min(len(self.name), len(other.name))
            return self.name[-shorter:] == other.name[-shorter:]
        strings = (at for at in range(len(self)) if self.tokens.is_string(self.first + at))
        return self.words == other.words and all(str(self[at : at + 1]) == str(other[at : at + 1]) for at in strings)


@dataclass(frozen=True)
class Source:
    """One thing in a FROM clause."""

    table: str  # db.table; empty for a subquery, a common table, a temporary view or a function
    alias: str  # by which the block knows it
    join: frozenset[str]  # the words before JOIN
    condition: Phrase
    read: Read | None


@dataclass(frozen=True)
class Block:
    whole: Phrase
    clauses: Mapping[str, Phrase]  # by their first word, and without their keywords
    sources: Sequence[Source]

    def get_clause(self, name: str) -> Phrase:
        return self.clauses.get(name, self.whole[:0])

    def replace_sources(self, tables: Mapping[str, str]) -> str:
        """Its FROM clause, with other tables under the aliases of these."""
        edits = []
        for source in self.sources:
            if source.read and source.table in tables:
                edits.append(Edit(*source.read.span, tables[source.table]))
                if source.read.alias:
                    edits.append(Edit(source.read.alias_at, source.read.alias_at, f" {source.read.alias}"))
        clause = self.get_clause("from")
        return apply_edits(clause.tokens.scan.code, edits, clause.tokens.get_span(clause.first, clause.stop))

    def get_grouping_keys(self) -> list[Phrase]:
        """GROUP BY's keys, with the select list's expressions for their positions."""
        selected = [item.split_alias()[0] for item in self.get_clause("select").split_items()]
        by_position = {str(number): phrase for number, phrase in enumerate(selected, 1)}
        return [by_position.get(str(key), key) for key in self.get_clause("group").split_items()]


def parse_blocks(statement: Statement, dialect: str) -> list[Block]:
    """In the order of their SELECTs. None for a statement that is not understood."""
    if statement.syntax.refusal:
        return []
    tokens = Tokens(statement.sql, dialect)
    reads = {read.span[0]: read for read in statement.syntax.reads}
    starts = (at for at, word in enumerate(tokens.words) if word == "select" and tokens.words[at - 1] != ".")
    return [_parse_block(Phrase(tokens, start, tokens.count), reads) for start in starts]


def list_tables_read(statement: Statement) -> list[str]:
    """Once for each time that it names them."""
    return [read.table for read in statement.syntax.reads]


def get_called_functions(statement: Statement) -> frozenset[str]:
    return frozenset(statement.syntax.functions)


def _parse_block(rest: Phrase, reads: Mapping[int, Read]) -> Block:
    starts, stop, words = [("select", 0, 1)], len(rest), rest.tokens.words
    for position, word in rest.iterate_outermost():
        before, after, next_but_one = (words[rest.first + position + step] for step in (-1, 1, 2))
        if word == ")" or (word in _ENDS_BLOCK and before != "*"):
            stop = position
            break
        if word in _CLAUSES_WITH_BY and after == "by":
            starts.append((word, position, position + 2))
        elif (
            (word in _CLAUSES and before not in ("distinct", "as"))
            or (word == "window" and next_but_one == "as")
            or (word in ("offset", "fetch") and (after.isdigit() or after in ("first", "next")))
        ):
            starts.append((word, position, position + 1))
    ends = [*(start for _, start, _ in starts[1:]), stop]
    clauses = {name: rest[first:end] for (name, _, first), end in zip(starts, ends, strict=True)}
    return Block(rest[:stop], clauses, list(_parse_sources(clauses["from"], reads)) if clauses.get("from") else [])


def _parse_sources(clause: Phrase, reads: Mapping[int, Read]) -> Iterator[Source]:
    words, first, join = clause.words, 0, frozenset[str]()
    cuts = [
        position
        for position, word in clause.iterate_outermost()
        if word in (",", "join") or (word == "lateral" and words[position + 1 : position + 2] == ["view"])
    ]
    for cut in [*cuts, len(clause)]:
        stop = cut
        while first < stop < len(clause) and words[stop - 1] in _JOIN_KINDS:
            stop -= 1
        if part := clause[first:stop]:
            yield _parse_source(part, join, reads)
        first, join = cut + 1, frozenset(words[stop:cut])


def _parse_source(part: Phrase, join: frozenset[str], reads: Mapping[int, Read]) -> Source:
    on = next((position for position, word in part.iterate_outermost() if word in ("on", "using")), len(part))
    read, alias = reads.get(part.tokens.get_span(part.first, part.first + 1)[0]), part[:on][-1:].name
    plain = False
    if read:  # anything but an alias after the name, such as a PIVOT or a time travel, makes it another table
        rest = part[part.tokens.read_dotted_name(part.first)[1] - part.first : on].words
        plain = "." in read.table and len(rest) <= 1 + (rest[:1] == ["as"])
    return Source(read.table if read and plain else "", alias[0] if alias else "", join, part[on + 1 :], read)
