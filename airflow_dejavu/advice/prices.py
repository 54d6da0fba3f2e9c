"""Reads a price list of instance types, as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator

from airflow_dejavu.advice.hardware import MOST_CORES, MOST_MEMORY_GB, InstanceType
from airflow_dejavu.errors import DejavuError

MAX_CHARACTERS = 1_000_000
MOST_TYPES = 2000

_DELIMITERS = ",;\t|"
_HEADINGS = {
    "name": re.compile(r"(instance|machine|vm|api)? ?(type|name|size)?( name)?"),
    "cores": re.compile(r"(v ?cpu|v?core|cpu|cpu core)s?( count)?"),
    "memory_gb": re.compile(r"(memory|mem|ram)( in)?( (?P<unit>[mgt])i?b)?"),
    "price_per_hour": re.compile(r"(on demand |hourly )*(price|cost)( (per|hour|hourly|hr|h|in|usd|eur|gbp))*"),
}
_UNITS = {
    "cores": re.compile(r"(v?cpus?|v?cores?)?"),
    "memory_gb": re.compile(r"((?P<unit>[mgt])i?b)?"),
    "price_per_hour": re.compile(r"([$€£¥₹]|us\$|usd|eur|gbp|chf)? ?(hourly|(per|/) ?(hour|hr|h))?"),
}
_MOST = {"cores": MOST_CORES, "memory_gb": MOST_MEMORY_GB, "price_per_hour": 1e9}
_GB = {"m": 1 / 1024, "g": 1, "t": 1024}
_CELL = re.compile(r"(\D*?)([.,]?\d(?:[\d.,' ]*\d)?(?:e[+-]?\d{1,2})?)(\D*)")
_SUMMARY = re.compile(r"(?i)((grand |sub-?)?totals?|sum|average|mean):?")
_EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1.234 may be one or a thousand

Line = tuple[int, list[str]]


def read_prices(text: str) -> tuple[InstanceType, ...]:
    """Lines above the header, notes that fill one cell, and totals are passed over."""
    delimiter, header, columns, lines = _parse_table(unicodedata.normalize("NFKC", text))
    rows = [(number, cells) for number, cells in lines if sum(map(bool, cells)) > 1 and cells != header]
    rows = [(number, cells) for number, cells in rows if not _SUMMARY.fullmatch(next(filter(None, cells)))]
    if not 0 < len(rows) <= MOST_TYPES:
        raise DejavuError(f"the price list has {len(rows):,} instance types; it must have from 1 to {MOST_TYPES:,}")
    for number, cells in rows:
        if any(cells[len(header) :]) or len(cells) <= max(columns.values()):
            raise DejavuError(f"line {number} of the price list has {len(cells)} cells, and its header {len(header)}")
    numeric = {name: column for name, column in columns.items() if name != "name"}
    mark = _detect_decimal_mark((cells[column] for _, cells in rows for column in numeric.values()), delimiter)
    instance_types: dict[str, InstanceType] = {}
    for number, cells in rows:
        try:
            values = {
                name: _parse_number(cells[column], name, header[column], mark) for name, column in numeric.items()
            }
            if not (name := cells[columns["name"]]):
                raise ValueError("the name is missing")
            instance = InstanceType(name, int(values["cores"]), values["memory_gb"], values["price_per_hour"])
            if instance_types.setdefault(name.casefold(), instance) != instance:
                raise ValueError(f"{name[:80]!r} is listed above with other figures; keep one region's prices")
        except ValueError as error:
            raise DejavuError(f"line {number} of the price list: {error}") from error
    return tuple(instance_types.values())


def _parse_table(text: str) -> tuple[str, list[str], dict[str, int], list[Line]]:
    """The delimiter is the one under which some line is a header."""
    missing = list(_HEADINGS)
    for delimiter in _DELIMITERS:
        lines = _parse_lines(text, delimiter)
        for number, cells in lines:
            words = [_normalize_heading(cell) for cell in cells]
            column_indexes = {
                name: [column for column, word in enumerate(words) if word and heading.fullmatch(word)]
                for name, heading in _HEADINGS.items()
            }
            missing = min(missing, [name for name in column_indexes if not column_indexes[name]], key=len)
            if all(column_indexes.values()):
                for name, columns in column_indexes.items():
                    if len(columns) > 1:
                        rivals = " and ".join(repr(cells[column]) for column in columns)
                        raise DejavuError(f"line {number} of the price list: {rivals} could each be {name}; keep one")
                return delimiter, cells, {name: columns[0] for name, columns in column_indexes.items()}, list(lines)
    raise DejavuError(f"the price list has no column {', '.join(missing)}; its header must name {', '.join(_HEADINGS)}")


def _parse_lines(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if not "".join(cells).startswith("#"):
                yield reader.line_num, [" ".join(cell.split()) for cell in cells]
    except csv.Error as error:
        raise DejavuError(f"line {reader.line_num} of the price list is not CSV: {error}") from error


def _normalize_heading(heading: str) -> str:
    return " ".join(re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).lower()))


def _detect_decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """As its unmistakable numbers have it. Empty if nothing tells."""
    numbers = [match[2] for cell in cells if (match := _CELL.fullmatch(cell.lower()))]
    marks = {re.sub(r"[^.,]", "", number)[-1:] for number in numbers if not _EITHER_MARK.fullmatch(number)} - {""}
    return marks.pop() if len(marks) == 1 else "." if delimiter == "," and not marks else ""


def _parse_number(cell: str, name: str, heading: str, mark: str) -> float:
    match = _CELL.fullmatch(cell.lower()) if len(cell) < 80 else None
    unit = match and _UNITS[name].fullmatch(f"{match[1].strip()}{match[3].strip()}")
    if not match or not unit:
        raise ValueError(f"{heading} is {cell[:80]!r}, which is not a positive number")
    digits = re.sub("[' ]", "", match[2])
    if not _EITHER_MARK.fullmatch(digits):
        mark = re.sub(r"[^.,]", "", digits)[-1:] or "."
    elif not mark:
        raise ValueError(
            f"{cell!r} may have decimals or thousands; write it with no separator, or with a fourth decimal"
        )
    try:
        value = float(digits.replace("," if mark == "." else ".", "").replace(mark, "."))
    except ValueError:
        raise ValueError(f"{heading} is {cell!r}, which is not a number") from None
    if name == "memory_gb":
        headed = _HEADINGS[name].fullmatch(_normalize_heading(heading))
        value *= _GB[unit["unit"] or (headed and headed["unit"]) or "g"]
    if not 0 < value <= _MOST[name] or (name == "cores" and value % 1):
        kind = "a whole number" if name == "cores" else "a number"
        raise ValueError(f"{heading} is {cell!r}; it must be {kind} above 0 and up to {_MOST[name]:,.0f}")
    return value
