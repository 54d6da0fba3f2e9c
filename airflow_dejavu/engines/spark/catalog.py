"""What a trial needs of Spark's catalog."""

import json
from collections.abc import Collection
from itertools import takewhile

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.checksum import compute_table_checksum
from airflow_dejavu.engines.quoting import quote_identifier, split_types
from airflow_dejavu.errors import EngineError, ReplayNotAllowedError
from airflow_dejavu.model import Checksum, Column, Files, TableFacts

_FILE_PROVIDERS = frozenset({"avro", "csv", "hive", "json", "orc", "parquet", "text", "xml"})
_NO_TABLE = ("TABLE_OR_VIEW_NOT_FOUND", "Table or view not found")
_NO_DATABASE = ("SCHEMA_NOT_FOUND", "NoSuchDatabaseException", "NoSuchNamespaceException")


def describe_table(session: Session, table: str) -> TableFacts | None:
    try:
        rows = _run_describe(session, f"TABLE EXTENDED {table}")
    except EngineError as error:
        if any(mark in str(error) for mark in _NO_TABLE):
            return None
        raise
    columns = tuple(Column(*row) for row in takewhile(lambda row: row[0] and not row[0].startswith("# "), rows))
    details = dict(rows[len(columns) :])
    provider = details.get("Provider", "unknown").lower()
    foreign: str | None
    if details.get("Type") == "VIEW":
        foreign = "a view"
    elif "Storage Handler" in details or "storage_handler=" in details.get("Table Properties", ""):
        foreign = "backed by a storage handler"
    else:
        foreign = None if provider in _FILE_PROVIDERS else f"backed by {provider}"
    return TableFacts(columns, details.get("Location"), foreign)


def get_scratch_directories(session: Session, database: str) -> tuple[str, ...]:
    try:
        return (dict(_run_describe(session, f"DATABASE {database}"))["Location"].rstrip("/") + "/",)
    except EngineError as error:
        if any(mark in str(error) for mark in _NO_DATABASE):
            raise ReplayNotAllowedError(f"the scratch database {database} does not exist; create it") from error
        raise


def drop_table(session: Session, scratch: str) -> None:
    if describe_table(session, scratch) is None:
        remove_orphan_files(session, scratch)
    else:
        session.execute(f"DROP TABLE {scratch} PURGE")


def remove_orphan_files(session: Session, table: str) -> None:
    """CREATE TABLE AS writes its files before `table` exists. Only a table can be dropped, so one adopts them."""
    database, _, name = table.partition(".")
    directory = get_scratch_directories(session, database)[0] + name
    adopter = f"{table}_dejavu_orphans"
    create = f"CREATE TABLE IF NOT EXISTS {adopter} (unused INT) USING parquet"
    session.execute(create)
    session.execute(f"ALTER TABLE {adopter} SET LOCATION {json.dumps(directory, ensure_ascii=False)}")
    session.execute(f"DROP TABLE {adopter} PURGE")
    session.execute(create)  # once more, to remove the directory that it began with
    session.execute(f"DROP TABLE {adopter} PURGE")


def capture_query(session: Session, query: str, scratch: str) -> str:
    types = [column_type for _, column_type in _run_describe(session, f"QUERY {query}")]
    names = [f"c{number}" for number in range(len(types))]
    # Parquet has no type for a bare NULL or a calendar interval.
    stored = [
        f"cast({name} AS string) AS {name}" if column_type in ("void", "interval") else name
        for name, column_type in zip(names, types, strict=True)
    ]
    return (
        f"CREATE TABLE {scratch} USING parquet AS SELECT {', '.join(stored)} FROM (\n{query}\n) q({', '.join(names)})"
    )


def find_user_functions(session: Session, functions: Collection[str]) -> set[str]:
    defined = {str(row[0]).rpartition(".")[2].lower() for row in session.execute("SHOW USER FUNCTIONS")}
    return defined.intersection(functions)


def compute_checksum(session: Session, table: str, where: str = "") -> Checksum:
    return compute_table_checksum(session, table, describe_table(session, table), _build_text_expression, where=where)


def get_file_stats(session: Session, table: str) -> Files:
    blocks = f"SELECT input_file_name() AS f, input_file_block_start() + input_file_block_length() AS n FROM {table}"
    [(count, size)] = session.execute(
        f"SELECT count(*), coalesce(sum(n), 0) FROM (SELECT max(n) AS n FROM ({blocks}) GROUP BY f)"
    )
    return Files(int(count), int(size))


def _run_describe(session: Session, context: str) -> list[tuple[str, str]]:
    # spark-sql prints a comment's line breaks, which makes rows of one field.
    return [(row[0].strip(), (row[1] or "").strip()) for row in session.execute(f"DESCRIBE {context}") if len(row) > 1]


def _build_text_expression(value: str, type_text: str, depth: int = 0) -> str:
    kind, _, inner = type_text.partition("<")
    parts, item = split_types(inner[:-1]), f"dejavu_{depth}"

    def build_member(expression: str, member_type: str) -> str:
        return f"coalesce(md5({_build_text_expression(expression, member_type, depth + 1)}), 'null')"

    if kind == "array":
        return f"array_join(transform({value}, {item} -> {build_member(item, parts[0])}), ',')"
    if kind == "map":
        entry = f"concat({build_member(f'{item}.key', parts[0])}, {build_member(f'{item}.value', parts[1])})"
        return f"array_join(array_sort(transform(map_entries({value}), {item} -> {entry})), ',')"
    if kind == "struct":
        named = (part.split(":", 1) for part in parts)
        members = ", ".join(
            build_member(f"{value}.{quote_identifier(name)}", member_type) for name, member_type in named
        )
        return f"CASE WHEN {value} IS NOT NULL THEN concat('', {members}) END"
    if kind in ("float", "double"):
        return f"format_string('%.6e', {value} + 0e0)"
    return f"hex({value})" if kind == "binary" else f"cast({value} AS string)"
