"""Hive's type names, and values of any type as text."""

from collections.abc import Sequence
from typing import NamedTuple

from airflow_dejavu.engines.checksum import HIVE_AND_SPARK, prefix_length
from airflow_dejavu.engines.quoting import quote_identifier, split_types
from airflow_dejavu.model import Column


class _Collection(NamedTuple):
    """An array or a map within a row's type."""

    value: str  # SQL
    generator: str  # the table function that yields each index or key with its element
    element_texts: tuple[str, ...]  # SQL for the indexes and keys that lead to an element, then for the element
    last_nested: int  # the number of the last collection nested in it, or its own


def format_ddl_type(type_text: str) -> str:
    """As CREATE TABLE takes it: with field names quoted, and strings for bare NULLs and intervals."""
    kind, _, inner = type_text.partition("<")
    if not inner:
        return "string" if kind == "void" or kind.startswith("interval") else kind
    if kind == "struct":
        fields = (f"{quote_identifier(name)}:{format_ddl_type(member)}" for name, member in _parse_fields(inner))
        return f"struct<{','.join(fields)}>"
    return f"{kind}<{','.join(map(format_ddl_type, split_types(inner[:-1])))}>"


def build_text_expression(value: str, type_text: str) -> str:
    """SQL for a string that differs when two values do. Of a collection only the size; see `hash_elements`."""
    kind, _, inner = type_text.partition("<")
    if kind == "struct":
        members = (
            f"coalesce(md5({build_text_expression(f'{value}.{quote_identifier(name)}', member_type)}), 'null')"
            for name, member_type in _parse_fields(inner)
        )
        return f"CASE WHEN {value} IS NOT NULL THEN concat('', {', '.join(members)}) END"
    if kind in ("array", "map"):
        return f"cast(size({value}) AS string)"
    if kind == "uniontype":
        return f"cast(hash({value}) AS string)"
    if kind in ("float", "double"):
        return f"CASE WHEN {value} IS NOT NULL THEN printf('%.6e', {value} + 0e0) END"
    return f"hex({value})" if kind == "binary" else f"cast({value} AS string)"


def hash_elements(table: str, columns: Sequence[Column], where: str = "") -> tuple[str, tuple[Column, ...]] | None:
    """A subquery with one row of scalars for each row of `table`, and its columns. None if there is no array or map.

    Hive has no function that maps over a collection. So each is exploded, every element is hashed with the indexes
    and keys that lead to it, and the hashes are summed by row. Top-level floats pass through, to keep their tolerance.
    """
    collections: list[_Collection] = []
    selected, texts, floats = [], [], []
    for index, column in enumerate(columns):
        name, alias = quote_identifier(column.name), f"c{index}"
        selected.append(f"{name} AS {alias}")
        if column.type in HIVE_AND_SPARK.floats:
            floats.append(Column(alias, column.type))
        else:
            texts.append(prefix_length(build_text_expression(name, column.type)))
            collections += _find_collections(f"r.{alias}", column.type, (), len(collections))
    if not collections:
        return None
    rows = (
        f"SELECT uuid() AS row_key, {HIVE_AND_SPARK.row_hash.format(', '.join(texts))} AS scalars, "
        f"{', '.join(selected)} FROM {table}{f' WHERE {where}' if where else ''}"
    )
    # One copy of the row per collection, in which only that one and its parents are exploded: no cross product.
    views = [f"LATERAL VIEW explode(array({', '.join(map(str, range(len(collections))))})) b AS branch"]
    cases = []
    for number, (value, generator, element_texts, last_nested) in enumerate(collections):
        exploded = f"if(b.branch BETWEEN {number} AND {last_nested}, {value}, NULL)"
        views.append(f"LATERAL VIEW OUTER {generator}({exploded}) v{number} AS k{number}, e{number}")
        cases.append(f"WHEN {number} THEN concat('{number}:', {', '.join(map(prefix_length, element_texts))})")
    element_hash = HIVE_AND_SPARK.row_hash.format(f"CASE b.branch {' '.join(cases)} END")
    totals = ["max(r.scalars) AS scalars", f"sum(cast({element_hash} AS decimal(28, 0))) AS elements"]
    totals += [f"max(r.{column.name}) AS {column.name}" for column in floats]
    subquery = f"(SELECT {', '.join(totals)} FROM ({rows}) r {' '.join(views)} GROUP BY r.row_key) hashed"
    return subquery, (Column("scalars", "bigint"), Column("elements", "decimal(38,0)"), *floats)


def _find_collections(value: str, type_text: str, path: tuple[str, ...], number: int) -> list[_Collection]:
    """Parents first, numbered from `number`. `path` has the texts of the indexes and keys that lead to `value`."""
    kind, _, inner = type_text.partition("<")
    if kind == "struct":
        collections: list[_Collection] = []
        for name, member in _parse_fields(inner):
            collections += _find_collections(
                f"{value}.{quote_identifier(name)}", member, path, number + len(collections)
            )
        return collections
    if kind not in ("array", "map"):
        return []
    key_type, element_type = ("int", inner[:-1]) if kind == "array" else split_types(inner[:-1])
    element, path = f"v{number}.e{number}", (*path, build_text_expression(f"v{number}.k{number}", key_type))
    nested = _find_collections(element, element_type, path, number + 1)
    generator = "posexplode" if kind == "array" else "explode"
    return [
        _Collection(value, generator, (*path, build_text_expression(element, element_type)), number + len(nested)),
        *nested,
    ]


def _parse_fields(inner: str) -> list[tuple[str, str]]:
    return [(name, member) for name, _, member in (part.partition(":") for part in split_types(inner[:-1]))]
