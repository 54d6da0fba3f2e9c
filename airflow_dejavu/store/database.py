"""Opens the store's database and brings its schema up to date."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
lazy from alembic import command, config

from airflow_dejavu.errors import StoreError
from airflow_dejavu.store.encryption import Cipher, KeySource, set_cipher
from airflow_dejavu.store.rewriting import erase_old_values
from airflow_dejavu.store.tables import encryption, metadata

SCHEMA = "0004"
VERSION_TABLE = "dejavu_alembic_version"  # the database may be Airflow's own
MIGRATIONS = Path(__file__).with_name("migrations")
KEY_CHECK = "dejavu"  # the plaintext of `encryption.key_check`

_LOCK = 0x64656A61
_CONNECT_SECONDS = 10


def open_database(url: sa.URL, key_source: KeySource) -> sa.Engine:
    try:
        database = sa.create_engine(
            url, pool_pre_ping=True, hide_parameters=True, connect_args=_build_driver_options(url)
        )
        if url.get_backend_name() == "sqlite":
            _prepare_sqlite(database, Path(url.database or ""))
        with database.begin() as connection:
            if _read_schema_version(connection) != SCHEMA:
                _migrate_schema(connection, key_source)
            state = connection.execute(sa.select(encryption)).one()
            set_cipher(database, _create_cipher(connection, key_source, state.key_check))
        vacuum_if_needed(database, state.needs_vacuum)
    except (SQLAlchemyError, OSError, ImportError) as error:
        raise StoreError(f"cannot open the store at {format_url(url)}: {describe_cause(error)}") from error
    return database


def vacuum_if_needed(database: sa.Engine, needs_vacuum: bool) -> None:
    """The flag is cleared last, so the next process that opens the store repeats an interrupted vacuum."""
    if needs_vacuum:
        erase_old_values(database, list(metadata.tables))
        with database.begin() as connection:
            connection.execute(sa.update(encryption).values(needs_vacuum=False))


def _create_cipher(connection: sa.Connection, key_source: KeySource, key_check: str | None) -> Cipher:
    """The first key that opens the store becomes its key."""
    cipher = Cipher(key_source, key_check)
    if key_check is not None or cipher.problem:
        return cipher
    connection.execute(sa.update(encryption).filter_by(key_check=None).values(key_check=cipher.encrypt(KEY_CHECK)))
    return Cipher(key_source, connection.scalar(sa.select(encryption.c.key_check)))


def format_url(url: sa.URL) -> str:
    return str(url.set(query={}))  # its options can hold a key's password


def describe_cause(error: Exception) -> str:
    """The driver's own message, without the statement."""
    return str(getattr(error, "orig", None) or error)


def upsert_row(
    connection: sa.Connection, table: sa.Table, row: Mapping[str, Any], changes: Mapping[str, Any] | None = None
) -> bool:
    """Insert `row`, or apply `changes` (by default the row itself) to the one with its key. True if it was new."""
    update = sa.update(table).where(*(column == row[column.name] for column in table.primary_key))
    update = update.values(row if changes is None else changes)
    if not connection.execute(update).rowcount:
        try:
            with connection.begin_nested():
                connection.execute(sa.insert(table).values(row))
            return True
        except IntegrityError:  # a concurrent transaction inserted it first
            connection.execute(update)
    return False


def increment_counters(
    connection: sa.Connection, table: sa.Table, key: Mapping[str, Any], amounts: Mapping[str, float]
) -> None:
    """Add to a row of counters, which starts at zero."""
    blank = dict.fromkeys(table.c.keys(), 0)
    upsert_row(connection, table, {**blank, **amounts, **key}, build_increments(table, amounts))


def build_increments(table: sa.Table, amounts: Mapping[str, float]) -> dict[str, Any]:
    return {name: table.c[name] + amount for name, amount in amounts.items()}


def lock_exclusively(connection: sa.Connection) -> None:
    """Until this transaction ends, others that call this wait. On SQLite every transaction does."""
    connection.execute(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)).with_for_update())


def _build_driver_options(url: sa.URL) -> dict[str, object]:
    options: dict[str, object] = {}
    if url.drivername.startswith("postgresql+psycopg") and "connect_timeout" not in url.query:
        options["connect_timeout"] = _CONNECT_SECONDS  # or it waits minutes for a host that does not answer
    if url.drivername == "postgresql+psycopg":
        options["prepare_threshold"] = None  # one plan cannot suit both a common search word and a rare one
    return options


def _prepare_sqlite(database: sa.Engine, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        os.close(os.open(file, os.O_CREAT, 0o600))

    @sa.event.listens_for(database, "connect")
    def take_over_transactions(connection: Any, _: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA busy_timeout = 30000")
        connection.execute("PRAGMA secure_delete = ON")  # pruned values must not stay in free pages

    # A reader that turns writer fails at once if the file is busy; one that starts as a writer waits its turn.
    @sa.event.listens_for(database, "begin")
    def begin_immediately(connection: sa.Connection) -> None:
        if connection.get_execution_options().get("isolation_level") != "AUTOCOMMIT":
            connection.exec_driver_sql("BEGIN IMMEDIATE")


def _read_schema_version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return version


def _migrate_schema(connection: sa.Connection, key_source: KeySource) -> None:
    if connection.dialect.name == "postgresql":  # a new store has no row to lock yet
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
    if (version := _read_schema_version(connection)) and version > SCHEMA:
        raise StoreError(f"the store has schema {version}, newer than this release's {SCHEMA}; upgrade airflow-dejavu")
    settings = config.Config(attributes={"connection": connection, "key_source": key_source})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
