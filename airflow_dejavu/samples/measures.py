"""Reads an item of a select list as arithmetic on totals and quantiles."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.blocks import Phrase

_INTERPOLATED = frozenset({"median", "percentile", "percentile_cont"})
_QUANTILES = _INTERPOLATED | {"percentile_disc", "percentile_approx", "approx_percentile"}
_AGGREGATES = _QUANTILES | {"count", "count_if", "sum", "avg", "mean"}
_EXTREME = "a sample seldom holds the extreme row"
_UNSEEN = "a sample does not show the values that it missed"
_UNANSWERABLE = {
    **dict.fromkeys(("min", "max", "min_by", "max_by"), _EXTREME),
    **dict.fromkeys(("approx_count_distinct", "approx_distinct", "collect_set", "collect_list", "array_agg"), _UNSEEN),
}
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?")
_MOST_OPERATORS = 100


@dataclass(frozen=True)
class Total:
    """The sum of an expression over the rows."""

    value: str
    is_count: bool = False  # so it is 0 over no rows, and not NULL


@dataclass(frozen=True)
class Quantile:
    value: str
    share: float
    interpolated: bool


@dataclass(frozen=True)
class Arithmetic:
    operator: str
    left: Measure
    right: Measure
    text: str = field(default="", compare=False)  # as the user wrote it, if they did


Measure = Total | Quantile | Arithmetic | float


def iterate_parts(measure: Measure) -> Iterator[Measure]:
    yield measure
    if isinstance(measure, Arithmetic):
        yield from iterate_parts(measure.left)
        yield from iterate_parts(measure.right)


def has_aggregate(item: Phrase) -> bool:
    """Whether it calls an aggregate. Refuses those that samples cannot answer."""
    called = [word for word, after in pairwise(item.words) if after == "("]
    for name in called:
        if name in _UNANSWERABLE:
            raise ReplayNotAllowedError(f"{name.upper()} cannot be estimated: {_UNANSWERABLE[name]}")
    if "over" in called:
        raise ReplayNotAllowedError("a window function (OVER) cannot be estimated")
    return not _AGGREGATES.isdisjoint(called)


def unwrap_round(item: Phrase) -> tuple[Phrase, int | None]:
    """What stands inside an outermost ROUND, and its digits."""
    name, arguments, rest = _parse_call(item)
    digits = "".join(arguments[1].words) if len(arguments) == 2 else "0"
    if name == "round" and not rest and len(arguments) in (1, 2) and re.fullmatch(r"-?\d\d?", digits):
        return arguments[0], int(digits)
    return item, None


def read_measure(phrase: Phrase) -> Measure:
    words = phrase.words
    signs = [(at, word) for at, word in phrase.iterate_outermost() if word in ("+", "-", "*", "/")]
    if len(signs) > _MOST_OPERATORS:
        raise ReplayNotAllowedError(f"an item has more than the limit of {_MOST_OPERATORS} operators")
    between = [(at, word) for at, word in signs if at and words[at - 1] not in ("+", "-", "*", "/")]
    if between:
        at, operator = ([item for item in between if item[1] in "+-"] or between)[-1]
        return Arithmetic(operator, read_measure(phrase[:at]), read_measure(phrase[at + 1 :]), str(phrase))
    if words[:1] in (["-"], ["+"]):
        return Arithmetic(words[0], 0.0, read_measure(phrase[1:]))
    if len(words) == 1 and _NUMBER.fullmatch(words[0]):
        return float(words[0])
    if words[:1] == ["("] and phrase.tokens.find_group_end(phrase.first) == phrase.stop:
        return read_measure(phrase[1:-1])
    name, arguments, rest = _parse_call(phrase)
    if name in _AGGREGATES:
        return _parse_aggregate(name, arguments, rest)
    if name == "cast" and not rest and len(arguments) == 1 and arguments[0].words[-2:] == ["as", "double"]:
        return read_measure(arguments[0][:-2])
    if name == "nullif" and not rest and [argument.words for argument in arguments[1:]] == [["0"]]:
        return Arithmetic("nullif", read_measure(arguments[0]), 0.0)
    raise ReplayNotAllowedError(
        f"{name.upper() or str(phrase)[:60]!r} cannot be estimated; aggregates take only + - * / and ROUND"
    )


def _parse_call(phrase: Phrase) -> tuple[str, list[Phrase], Phrase]:
    """The name and arguments of the call that it starts with, and what follows."""
    if phrase.words[1:2] != ["("]:
        return "", [], phrase
    stop = phrase.tokens.find_group_end(phrase.first + 1) - phrase.first
    return phrase.words[0], phrase[2 : stop - 1].split_items(), phrase[stop:]


def _parse_aggregate(name: str, arguments: list[Phrase], rest: Phrase) -> Measure:
    if arguments and arguments[0].words[0] == "distinct":
        raise ReplayNotAllowedError(f"{name.upper()}(DISTINCT …) cannot be estimated: {_UNSEEN}")
    if name in ("percentile_cont", "percentile_disc") and rest.words[:5] == ["within", "group", "(", "order", "by"]:
        _, ordering, rest = _parse_call(rest[1:])
        if "desc" in ordering[0].words:
            raise ReplayNotAllowedError(
                f"{name.upper()} with DESC cannot be estimated; ask for one minus the share instead"
            )
        arguments = [ordering[0][2 : -1 if ordering[0].words[-1] == "asc" else None], *ordering[1:], *arguments]
    conditions = []
    if rest.words[:3] == ["filter", "(", "where"]:
        _, [condition, *_], rest = _parse_call(rest)
        conditions.append(f"({condition[1:]})")
    expected = 2 if name in _QUANTILES - {"median"} else 1
    if rest or len(arguments) != expected:
        raise ReplayNotAllowedError(
            f"this form of {name.upper()} cannot be estimated; it takes {expected} arguments and a FILTER"
        )
    value = str(arguments[0])
    if name == "count_if":
        return _build_count([*conditions, f"({value})"])
    present = _build_count(conditions if value == "*" else [*conditions, f"({value}) IS NOT NULL"])
    number = _build_conditional(conditions, f"cast({value} AS double)")
    if name in _QUANTILES:
        return Quantile(number, 0.5 if name == "median" else _parse_share(name, arguments[1]), name in _INTERPOLATED)
    return {"count": present, "sum": Total(number)}.get(name) or Arithmetic("/", Total(number), present)


def _parse_share(name: str, phrase: Phrase) -> float:
    if not _NUMBER.fullmatch(text := str(phrase).lower()) or not 0 <= float(text) <= 1:
        raise ReplayNotAllowedError(f"{name.upper()} needs one share between 0 and 1, written as a number")
    if float(text) in (0, 1):
        raise ReplayNotAllowedError(f"{name.upper()} at {text} cannot be estimated: {_EXTREME}")
    return float(text)


def _build_count(conditions: list[str]) -> Total:
    return Total(_build_conditional(conditions, "1e0"), is_count=True)


def _build_conditional(conditions: list[str], value: str) -> str:
    return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END" if conditions else value
