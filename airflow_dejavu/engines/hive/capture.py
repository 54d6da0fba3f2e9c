"""Stores a query's rows in a scratch table without changing its plan."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

lazy from sqlglot.errors import TokenError

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.hive import operators
from airflow_dejavu.engines.hive.explain import plan_document
from airflow_dejavu.engines.hive.types import format_ddl_type
from airflow_dejavu.engines.quoting import split_types
from airflow_dejavu.errors import ReplayNotAllowedError

_BINARY_ROWS = "org.apache.hadoop.hive.serde2.lazybinary.LazyBinarySerDe"
# Without these, the plan of a simple query has no sink to read the types from.
_ALWAYS_A_JOB = {"hive.fetch.task.conversion": "none", "hive.compute.query.using.stats": "false"}


def capture_query(session: Session, query: str, scratch: str) -> str:
    """Creates the table, and returns the INSERT that fills it.

    CREATE TABLE AS refuses repeated column names and bare NULLs, and a subquery would lose its ORDER BY.
    """
    start = _insert_position(query)
    columns = ", ".join(
        f"c{number} {format_ddl_type(type_text)}" for number, type_text in enumerate(_get_column_types(session, query))
    )
    session.execute(
        f"CREATE TABLE {scratch} ({columns}) ROW FORMAT SERDE '{_BINARY_ROWS}' STORED AS SEQUENCEFILE "
        "TBLPROPERTIES ('transactional'='false', 'external.table.purge'='TRUE')"
    )
    # Gathering them adds a vertex, which renumbers those after it.
    session.execute("SET hive.stats.column.autogather=false")
    return f"{query[:start]}\nINSERT OVERWRITE TABLE {scratch}\n{query[start:]}"


def _get_column_types(session: Session, query: str) -> list[str]:
    with _override_settings(session, _ALWAYS_A_JOB):
        document = plan_document(session, query.removesuffix("LIMIT 0"), extended=True)  # nor has one of no rows
    for plan in document["STAGE PLANS"].values():
        for name, body in operators.list_operators(plan):
            # The other sinks pass binary rows from one job to the next.
            if name == "FileSink" and body["table:"]["serde:"] != _BINARY_ROWS:
                return split_types(body["table:"]["properties:"]["columns.types"], ":")
    raise ReplayNotAllowedError("Hive answers the query without running a job")


def _insert_position(query: str) -> int:
    """Hive wants INSERT after a WITH clause, and after a leading FROM."""
    # Slow to import, and a production task has no use for it.
    from sqlglot import TokenType, tokenize

    try:
        tokens = tokenize(query, "hive")
    except TokenError as error:
        raise ReplayNotAllowedError("the query could not be read") from error
    if not tokens or tokens[0].token_type not in (TokenType.WITH, TokenType.FROM):
        return 0
    depth = 0
    previous: TokenType | None = None
    for token in tokens:
        kind = token.token_type
        bracketed_query = kind is TokenType.L_PAREN and previous is TokenType.R_PAREN
        if depth == 0 and (kind is TokenType.SELECT or bracketed_query):
            return token.start
        depth += (kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN)
        previous = kind
    raise ReplayNotAllowedError("no SELECT follows the query's WITH clause")


@contextmanager
def _override_settings(session: Session, settings: Mapping[str, str]) -> Iterator[None]:
    before = [session.execute(f"SET {key}")[0][0] for key in settings]  # each reads key=value
    for key, value in settings.items():
        session.execute(f"SET {key}={value}")
    try:
        yield
    finally:
        for assignment in before:
            session.execute(f"SET {assignment}")
