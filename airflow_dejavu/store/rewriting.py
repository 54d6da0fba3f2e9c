"""Rewrites every value of a column, and erases the old values from the database's files."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

_BATCH_SIZE = 500


def read_batches(connection: sa.Connection, table_name: str, column: sa.ColumnClause[Any]) -> Iterator[Sequence[Any]]:
    """Rows of the primary key followed by `column`, locked until the transaction ends."""
    keys = _get_key_columns(connection, table_name)
    query = sa.select(*keys, column).select_from(sa.table(table_name)).order_by(*keys).limit(_BATCH_SIZE)
    query = query.with_for_update()
    rows = connection.execute(query).all()
    while rows:
        yield rows
        rows = connection.execute(query.where(sa.tuple_(*keys) > tuple(rows[-1][:-1]))).all()


def rewrite_column(
    connection: sa.Connection, table_name: str, column: sa.ColumnClause[Any], convert: Callable[[Any], Any]
) -> int:
    """Replace each value with `convert(value)`, and return the number of changed rows."""
    keys = _get_key_columns(connection, table_name)
    update = sa.update(sa.table(table_name, sa.column(column.name, column.type)))
    update = update.where(*(key == sa.bindparam(f"key_{index}") for index, key in enumerate(keys)))
    update = update.values({column.name: sa.bindparam("new_value")})
    changed_count = 0
    for rows in read_batches(connection, table_name, column):
        parameters = [
            {"new_value": converted, **{f"key_{index}": part for index, part in enumerate(key)}}
            for *key, value in rows
            if (converted := convert(value)) != value
        ]
        if parameters:
            connection.execute(update, parameters)
        changed_count += len(parameters)
    return changed_count


def erase_old_values(database: sa.Engine, table_names: Sequence[str]) -> None:
    """Rebuild the files, whose free pages and dead rows keep what was overwritten or deleted."""
    statements = {
        "sqlite": ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"],
        # ANALYZE replaces the sample values in pg_statistic.
        "postgresql": [f"VACUUM (FULL, ANALYZE) {name}" for name in table_names],
    }.get(database.dialect.name, [])
    with database.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
        connection.invalidate()  # the pool would restore the driver's default isolation level, not ours


def _get_key_columns(connection: sa.Connection, table_name: str) -> list[sa.ColumnClause[Any]]:
    return list(map(sa.column, sa.inspect(connection).get_pk_constraint(table_name)["constrained_columns"]))
