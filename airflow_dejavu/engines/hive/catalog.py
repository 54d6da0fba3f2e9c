"""What a trial needs of Hive's catalog."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import takewhile

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.checksum import compute_table_checksum
from airflow_dejavu.engines.hive.types import build_text_expression, hash_elements
from airflow_dejavu.engines.quoting import build_use_statement, quote_identifier
from airflow_dejavu.errors import EngineError, ReplayNotAllowedError
from airflow_dejavu.model import MB, Checksum, Column, Files, TableFacts

_NO_TABLE, _NO_DATABASE = "[Error 10001]", "[Error 10072]"
_TRANSFORMS = "# Partition Transform Information"
_FILE_FORMATS = re.compile(r"org\.apache\.hadoop\.(mapred|hive\.ql\.io(\.orc|\.parquet|\.avro)?)\.\w+InputFormat")
# CREATE TABLE LIKE drops these, though they decide how rows are written.
_FORMAT_PROPERTIES = re.compile(r"transactional(_properties)?|(orc|parquet)\.[\w.]+")


def describe_table(session: Session, table: str) -> TableFacts | None:
    try:
        rows = _run_describe(session, f"FORMATTED {table}")
    except EngineError as error:
        if _NO_TABLE in str(error) or _NO_DATABASE in str(error):
            return None
        raise
    listed = list(takewhile(lambda row: row[0] not in ("# Detailed Table Information", _TRANSFORMS), rows))
    columns = tuple(Column(*row[:2]) for row in listed if row[0] and row[1] and not row[0].startswith("# "))
    details = {label: value for label, value, _ in rows[len(listed) :]}
    kind, input_format = details.get("Table Type:", ""), details.get("InputFormat:", "")
    if "VIEW" in kind:
        foreign = "a view" if kind == "VIRTUAL_VIEW" else "a materialized view"
    elif any(row[:2] == ("", "storage_handler") for row in rows):
        foreign = "backed by a storage handler"
    elif not _FILE_FORMATS.fullmatch(input_format) or "Symlink" in input_format:
        foreign = f"read through {input_format or 'an unknown format'}"
    else:
        foreign = None
    return TableFacts(columns, details.get("Location:"), foreign)


def get_scratch_directories(session: Session, database: str) -> tuple[str, ...]:
    try:
        # The second, for transactional tables, may be empty or the same. Before Hive 4, the owner stands there.
        locations = session.execute(f"DESCRIBE DATABASE {database}")[0][2:4]
        return tuple(
            dict.fromkeys(f"{location.rstrip('/')}/" for location in locations if location and "/" in location)
        )
    except EngineError as error:
        if _NO_DATABASE in str(error):
            raise ReplayNotAllowedError(f"the scratch database {database} does not exist; create it") from error
        raise


def copy_table(session: Session, source: str, scratch: str) -> None:
    properties = {
        key: value
        for label, key, value in _run_describe(session, f"FORMATTED {source}")
        if not label and _FORMAT_PROPERTIES.fullmatch(key) and re.fullmatch(r"[\w.,]+", value)
    }
    if properties.get("transactional", "").lower() != "true":
        properties["external.table.purge"] = "TRUE"  # Hive 4 makes every other table external
    listed = ", ".join(f"'{key}'='{value}'" for key, value in properties.items())
    session.execute(f"CREATE TABLE {scratch} LIKE {source} TBLPROPERTIES ({listed})")


def drop_table(session: Session, scratch: str) -> None:
    facts = describe_table(session, scratch)
    if facts is None:
        return
    rows = _run_describe(session, f"FORMATTED {scratch}")
    external = any(row[:2] == ("Table Type:", "EXTERNAL_TABLE") for row in rows)
    purged = any(key == "external.table.purge" and value.lower() == "true" for _, key, value in rows)
    # A script's own CREATE EXTERNAL TABLE would leave its files behind. Only ours may go with it.
    if (
        external
        and not purged
        and (facts.location or "").startswith(get_scratch_directories(session, scratch.rpartition(".")[0]))
    ):
        session.execute(f"ALTER TABLE {scratch} SET TBLPROPERTIES ('external.table.purge'='TRUE')")
    session.execute(f"DROP TABLE IF EXISTS {scratch} PURGE")


def find_user_functions(session: Session, functions: Collection[str]) -> set[str]:
    return {name for name in functions if not _is_hives_own(session, name)}


def compute_checksum(session: Session, table: str, where: str = "") -> Checksum:
    facts = describe_table(session, table)
    # Hive needs no job to hash rows, but starts a master and a container to add them up.
    few_rows = facts is not None and get_file_stats(session, table).bytes <= MB
    if facts and (hashed := hash_elements(table, facts.columns, where)):
        subquery, columns = hashed
        return compute_table_checksum(session, subquery, TableFacts(columns, None), build_text_expression, few_rows)
    return compute_table_checksum(session, table, facts, build_text_expression, few_rows, where=where)


def get_file_stats(session: Session, table: str) -> Files:
    listing = list_file_totals(session, table)
    totals = [listing.get(name, "0") for name in ("totalNumberFiles", "totalFileSize")]  # absent without partitions
    if not all(map(str.isdigit, totals)):
        raise EngineError.with_summary(f"Hive could not list the files of {table}")
    return Files(*map(int, totals))


@contextmanager
def use_table_database(session: Session, table: str) -> Iterator[None]:
    """Around listings of partitions, for which Hive looks for the table only in the current database."""
    [(current,)] = session.execute("SELECT current_database()")
    session.execute(build_use_statement(table.partition(".")[0]))
    try:
        yield
    finally:
        session.execute(build_use_statement(current))


def list_file_totals(session: Session, table: str, partition: str = "") -> dict[str, str]:
    """Hive's totals over the files that are there now."""
    database, _, name = table.rpartition(".")
    where = f"IN {database} " if database else ""
    rows = session.execute(
        f"SHOW TABLE EXTENDED {where}LIKE {quote_identifier(name.strip('`'))}"
        + (f" PARTITION ({partition})" if partition else "")
    )
    return {key: value for key, _, value in (row[0].partition(":") for row in rows)}


def _is_hives_own(session: Session, name: str) -> bool:
    """Also true of what is no function at all, such as DECIMAL before its bracket."""
    lines = [row[0] for row in session.execute(f"DESCRIBE FUNCTION EXTENDED {quote_identifier(name)}")]
    return lines[-1:] == ["Function type:BUILTIN"] or lines == [f"Function '{name}' does not exist."]


def _run_describe(session: Session, context: str) -> list[tuple[str, str, str]]:
    rows = ([(field or "").strip() for field in (*row, "", "")] for row in session.execute(f"DESCRIBE {context}"))
    return [(row[0], row[1], row[2]) for row in rows]
