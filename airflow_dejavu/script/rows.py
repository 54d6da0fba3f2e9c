"""Sets of rows that `column = literal` pairs pick out."""

import re
from itertools import islice

from airflow_dejavu.script.tokens import Tokens

Pairs = frozenset[tuple[str, str]]

_ENDS_CONDITION = frozenset(
    {")", "group", "order", "sort", "cluster", "distribute", "having", "limit", "union", "intersect", "except"}
)
_BREAKS_CONJUNCTION = frozenset({"or", "case", "between", "insert", "select"})
_DAY = re.compile(r"\d{4}-\d\d-\d\d|\d{8}", re.ASCII)
_RECENT = 64  # keeps a script with thousands of partitions linear


class Slices:
    """Parts of one table."""

    def __init__(self) -> None:
        self._known: dict[Pairs, None] = {}

    def add(self, pairs: Pairs | None) -> None:
        if pairs:
            self._known[pairs] = None

    def hold(self, pairs: Pairs | None) -> bool:
        """Whether every row that these pairs pick lies in one of the parts."""
        if not pairs:
            return False
        return pairs in self._known or any(part <= pairs for part in islice(reversed(self._known), _RECENT))


def are_different_days(one: Pairs | None, other: Pairs | None) -> bool:
    """Whether no row satisfies both. Only dates of one form count: other texts, like 1 and 01, can be one value."""
    days = {column: value for column, value in one or () if _DAY.fullmatch(value)}
    return any(
        _DAY.fullmatch(value) and len(value) == len(days[column]) and value != days[column]
        for column, value in other or ()
        if column in days
    )


def parse_conjuncts(tokens: Tokens, index: int, joiner: str = "and") -> tuple[Pairs, bool]:
    """The pairs that the condition starting here requires, and whether it requires nothing else."""
    words, first, indexes = tokens.words, index, []
    while True:
        ended = index >= tokens.count or (words[index] in _ENDS_CONDITION and words[index - 1] != ".")
        if ended or words[index] == joiner:
            indexes.append(_parse_equality(tokens, first, index))
            if ended:
                return frozenset(filter(None, indexes)), all(indexes)
            first = index + 1
        elif words[index] in _BREAKS_CONJUNCTION:
            return frozenset(), False
        index = tokens.find_group_end(index) if words[index] == "(" else index + 1


def parse_exact_filter(tokens: Tokens, index: int, joiner: str = "and") -> Pairs | None:
    pairs, nothing_else = parse_conjuncts(tokens, index, joiner)
    return pairs if nothing_else else None


def _parse_equality(tokens: Tokens, first: int, stop: int) -> tuple[str, str] | None:
    if stop - first != 3 or tokens.words[first + 1] != "=" or not tokens.is_name(first):
        return None
    if not tokens.is_string(first + 2) and not tokens.words[first + 2].isdigit():
        return None
    literal = tokens.sql[slice(*tokens.get_span(first + 2, stop))]
    return tokens.words[first].strip(tokens.name_quote), literal[1:-1] if tokens.is_string(first + 2) else literal
