"""SQL that turns a value of any of Trino's types into text, or into a type that a Hive table can hold."""

import re

from airflow_dejavu.engines.quoting import split_types

_STORABLE = re.compile(
    r"boolean|(?:tiny|small|big)int|integer|real|double|date|varbinary|varchar|varchar\([1-9]\d{0,3}\)|decimal\(.*\)"
)
_FIELD = re.compile(r"\s*(?:(?!(?:time|timestamp) with|interval (?:day|year) to)\w+ )?(.+)")  # its name is optional
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def build_storable_expression(value: str, type_text: str) -> str:
    return value if _STORABLE.fullmatch(type_text) else build_text_expression(value, type_text)


def build_text_expression(value: str, type_text: str, depth: int = 0) -> str:
    kind, _, inner = _QUOTED.sub("field", type_text).strip().partition("(")
    parts, item = split_types(inner[:-1]), f"dejavu_{depth}"

    def build_member(expression: str, member_type: str) -> str:
        return f"coalesce(to_hex(md5(to_utf8({build_text_expression(expression, member_type, depth + 1)}))), 'null')"

    if kind == "array":
        return f"array_join(transform({value}, {item} -> {build_member(item, parts[0])}), ',')"
    if kind == "map":
        entry = f"({item}k, {item}v) -> {build_member(f'{item}k', parts[0])} || {build_member(f'{item}v', parts[1])}"
        return f"array_join(array_sort(map_values(transform_values({value}, {entry}))), ',')"
    if kind == "row":
        types = (_FIELD.sub(r"\1", part, count=1) for part in parts)
        members = ", ".join(
            build_member(f"{value}[{number}]", member_type) for number, member_type in enumerate(types, 1)
        )
        return f"CASE WHEN {value} IS NOT NULL THEN array_join(ARRAY[{members}], '') END"
    if kind in ("real", "double"):  # to about seven digits, as sums differ in their last ones
        return f"cast(cast({value} + 0e0 AS real) AS varchar)"
    if kind == "json":
        return f"json_format({value})"
    return f"to_hex({value})" if kind == "varbinary" else f"cast({value} AS varchar)"
