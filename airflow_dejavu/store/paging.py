"""Listings are read a page at a time and never counted, so that their time does not grow with the store."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

PAGE_SIZE = 25
MAX_PAGE = 1_000_000

Row = dict[str, Any]


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    number: int
    has_more: bool


def read_rows(connection: sa.Connection, query: sa.Select[Any]) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]


def read_page(connection: sa.Connection, query: sa.Select[Any], number: int, size: int = PAGE_SIZE) -> Page:
    rows = read_rows(connection, query.limit(size + 1).offset((number - 1) * size))
    return Page(rows[:size], number, len(rows) > size)


def has_words(text: sa.ColumnElement[str], search: str) -> list[sa.ColumnElement[bool]]:
    """`text` is in lower case."""
    return [text.contains(word, autoescape=True) for word in search.lower().split()]
