"""Finds a connection outside a task without Airflow's ORM, whose first query imports every model and takes seconds."""

import json
import os
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from airflow import settings
from airflow.configuration import conf
from airflow.models.crypto import get_fernet
from cryptography.fernet import InvalidToken
lazy from airflow.sdk import Connection

from airflow_dejavu.errors import StoreError
from airflow_dejavu.store.database import describe_cause

_PLAIN = ("conn_type", "host", "schema", "login", "port")
_OTHERS = ("password", "is_encrypted", "extra", "is_extra_encrypted")
_CONNECTIONS = sa.table("connection", *map(sa.column, ("conn_id", *_PLAIN, *_OTHERS)))


def has_only_stock_backends() -> bool:
    """Whether no custom secrets backend or team is configured. Otherwise Airflow's own look-up is required."""
    custom = conf.get("secrets", "backend", fallback="") or conf.get("workers", "secrets_backend", fallback="")
    return not custom and not conf.getboolean("core", "multi_team")


def find_connection(conn_id: str) -> Any:
    """In the environment, then in the metadata database. None if it is in neither."""
    if text := os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}", "").strip():
        return _parse_connection(conn_id, text)
    try:
        with settings.get_engine().connect() as metadata:  # type: ignore[no-untyped-call]
            if not sa.inspect(metadata).has_table(_CONNECTIONS.name):
                return None
            row = metadata.execute(sa.select(_CONNECTIONS).filter_by(conn_id=conn_id)).first()
    except sa.exc.SQLAlchemyError as error:  # Airflow would carry on, and so open a store that is not the tasks'
        raise StoreError(f"cannot look for {conn_id} in Airflow's database: {describe_cause(error)}") from error
    if row is None:
        return None
    try:
        password, extra = (
            _decrypt_text(row.password, row.is_encrypted),
            _decrypt_text(row.extra, row.is_extra_encrypted),
        )
    except InvalidToken as error:
        raise StoreError(f"cannot decrypt the connection {conn_id}; check [core] fernet_key") from error
    return _attach_secrets(row, password, extra)


def _parse_connection(conn_id: str, text: str) -> Any:
    try:
        connection = (Connection.from_json if text.startswith("{") else Connection.from_uri)(text, conn_id=conn_id)
        return _attach_secrets(connection, connection.password, connection.extra)
    except Exception:  # noqa: BLE001 - its message may quote the password
        raise StoreError(f"AIRFLOW_CONN_{conn_id.upper()} is neither a connection's URI nor its JSON") from None


def _decrypt_text(text: str | None, encrypted: bool) -> str | None:
    return get_fernet().decrypt(text.encode()).decode() if text and encrypted else text


def _attach_secrets(connection: Any, password: str | None, extra: str | None) -> SimpleNamespace:
    plain = {name: getattr(connection, name) for name in _PLAIN}
    return SimpleNamespace(**plain, password=password, extra_dejson=json.loads(extra or "{}"))
