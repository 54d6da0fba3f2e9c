"""Re-encrypts the store with the first key."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_dejavu.errors import StoreError
from airflow_dejavu.store import tables
from airflow_dejavu.store.database import KEY_CHECK, lock_exclusively, vacuum_if_needed
from airflow_dejavu.store.encryption import Cipher, EncryptedJSON, generate_key, get_cipher, set_cipher
from airflow_dejavu.store.rewriting import read_batches, rewrite_column


class RotationResult(NamedTuple):
    reencrypted: int
    discarded: int


def count_unreadable_values(database: sa.Engine) -> int:
    cipher = get_cipher(database)
    with database.begin() as connection:
        return sum(
            isinstance(row[-1], str) and cipher.decrypt(row[-1]) is None
            for table_name, column in _get_encrypted_columns()
            for rows in read_batches(connection, table_name, column)
            for row in rows
        )


def rotate_key(database: sa.Engine, discard_unreadable: bool) -> RotationResult:
    """Use the first configured key, or else a new key in the key file. All values change in one transaction."""
    source, unreadable_count = get_cipher(database).source, count_unreadable_values(database)
    if not discard_unreadable:
        get_cipher(database).require_key()
        if unreadable_count:
            raise StoreError(
                f"no key decrypts {unreadable_count} stored values; add their key to [dejavu] encryption_key, "
                "or pass --discard-unreadable"
            )
    uses_key_file = not source.configured_keys and source.key_file and source.may_create_file
    if uses_key_file:
        source.write_key_file([generate_key(), *source.read_keys()], overwrite=True)
    cipher = Cipher(source, key_check=None)
    cipher.require_key()

    def reencrypt(value: Any) -> str | None:
        return cipher.encrypt(cipher.decrypt(value) if isinstance(value, str) else value)

    with database.begin() as connection:
        lock_exclusively(connection)
        changed_count = sum(rewrite_column(connection, *column, reencrypt) for column in _get_encrypted_columns())
        connection.execute(sa.update(tables.encryption).values(key_check=cipher.encrypt(KEY_CHECK), needs_vacuum=True))
    if uses_key_file:  # a task that is running now records its run with the previous key
        source.write_key_file(source.read_keys()[:2], overwrite=True)
    set_cipher(database, cipher)
    vacuum_if_needed(database, needs_vacuum=True)
    return RotationResult(changed_count - unreadable_count, unreadable_count)


def _get_encrypted_columns() -> Iterator[tuple[str, sa.ColumnClause[Any]]]:
    """Each with its table's name, typed so that it gives the stored token."""
    for table in tables.metadata.sorted_tables:
        for column in table.c:
            if isinstance(column.type, EncryptedJSON):
                yield table.name, sa.column(column.name, sa.JSON)
