"""What a trial needs of a catalog of the Hive connector."""

import re
from collections.abc import Collection

from airflow_dejavu.engines.base import Rows, Session
from airflow_dejavu.engines.checksum import ChecksumDialect, compute_table_checksum
from airflow_dejavu.engines.quoting import quote_table_name
from airflow_dejavu.engines.trino.session import as_trino_session
from airflow_dejavu.engines.trino.types import build_storable_expression, build_text_expression
from airflow_dejavu.errors import EngineError, ReplayNotAllowedError
from airflow_dejavu.model import Checksum, Column, Files, TableFacts

_PROPERTY = re.compile(r"^ +(\w+) = (.*?),?$", re.MULTILINE)
_LAYOUT = ("format", "partitioned_by", "bucketed_by", "bucket_count", "bucketing_version", "sorted_by", "transactional")
_MISSING = re.compile(r"(?:Table|Schema|Relation) \S+ does not exist")
_RANDOM = frozenset({"rand", "random", "secure_rand", "secure_random", "shuffle", "uuid"})
_SPELLING = ChecksumDialect(
    quote='"',
    text="varchar",
    floats=("real", "double"),
    row_hash="from_base(substr(to_hex(md5(to_utf8(array_join(ARRAY[{}], '')))), 1, 15), 16)",
)


def build_use_statement(database: str) -> str:
    return f"USE {_quote_name(database)}"


def describe_table(session: Session, table: str) -> TableFacts | None:
    try:
        columns = tuple(Column(row[0], row[1]) for row in session.execute(f"DESCRIBE {_quote_name(table)}"))
    except EngineError as error:
        if _MISSING.search(str(error)):
            return None
        raise
    try:
        properties = _read_table_properties(session, table)
    except EngineError as error:
        if re.search(r"is a (materialized )?view", str(error)):
            return TableFacts(columns, None, "a view")
        raise
    if "format" not in properties or "location" in properties or "format_version" in properties:
        return TableFacts(columns, None, "not a table of the Hive connector")
    # The connector shows no path for a table that it manages, and keeps it in its schema's directory.
    managed = f"{as_trino_session(session).catalog}.{table.replace('.', '/')}"
    return TableFacts(columns, properties.get("external_location", managed).strip("'"))


def get_scratch_directories(session: Session, database: str) -> tuple[str, ...]:
    catalog = as_trino_session(session).catalog
    if database.lower() not in {row[0] for row in session.execute("SHOW SCHEMAS")}:
        raise ReplayNotAllowedError(f"the scratch schema {catalog}.{database} does not exist; create it")
    if not has_hive_connector(session):
        raise ReplayNotAllowedError(f"trials need the Hive connector, and the catalog {catalog} has another")
    return (f"{catalog}.{database.lower()}/",)


def has_hive_connector(session: Session) -> bool:
    """Whether the session's own catalog has it."""
    external = "SELECT catalog_name FROM system.metadata.table_properties WHERE property_name = 'external_location'"
    return as_trino_session(session).catalog in {row[0] for row in session.execute(external)}


def get_view_definition(session: Session, view: str) -> Rows:
    return session.execute(f"SHOW CREATE VIEW {_quote_name(view)}")


def copy_table(session: Session, source: str, scratch: str) -> None:
    layout = ", ".join(
        f"{key} = {value}" for key, value in _read_table_properties(session, source).items() if key in _LAYOUT
    )
    session.execute(f"CREATE TABLE {scratch} (LIKE {_quote_name(source)} EXCLUDING PROPERTIES) WITH ({layout})")


def drop_table(session: Session, scratch: str) -> None:
    session.execute(f"DROP TABLE IF EXISTS {scratch}")


def capture_query(session: Session, query: str, scratch: str) -> str:
    types = {
        f"c{number}": type_text for number, type_text in enumerate(as_trino_session(session).get_column_types(query))
    }
    stored = ", ".join(f"{build_storable_expression(name, type_text)} AS {name}" for name, type_text in types.items())
    return f"CREATE TABLE {scratch} WITH (format = 'ORC') AS SELECT {stored} FROM (\n{query}\n) q({', '.join(types)})"


def find_user_functions(session: Session, functions: Collection[str]) -> set[str]:
    """A plugin's functions are listed like the engine's own, but one with side effects is not deterministic."""
    # Presto also tells, in its eighth column, which are built in.
    doubtful = {
        row[0] for row in as_trino_session(session).list_functions() if not row[4] or not all(row[7:8])
    } - _RANDOM
    return doubtful.intersection(functions)


def compute_checksum(session: Session, table: str, where: str = "") -> Checksum:
    facts = describe_table(session, table)
    return compute_table_checksum(
        session, _quote_name(table), facts, build_text_expression, where=where, spelling=_SPELLING
    )


def get_file_stats(session: Session, table: str) -> Files:
    listed = f'SELECT DISTINCT "$path", "$file_size" AS size FROM {_quote_name(table)}'
    [(count, size)] = session.execute(f"SELECT count(*), coalesce(sum(size), 0) FROM ({listed})")
    return Files(count, size)


def _read_table_properties(session: Session, table: str) -> dict[str, str]:
    """Each value as SQL."""
    [(definition,)] = session.execute(f"SHOW CREATE TABLE {_quote_name(table)}")
    _, separator, properties = definition.rpartition("\nWITH (\n")
    return dict(_PROPERTY.findall(properties)) if separator else {}


def _quote_name(dotted: str) -> str:
    return quote_table_name(dotted, _SPELLING.quote)
