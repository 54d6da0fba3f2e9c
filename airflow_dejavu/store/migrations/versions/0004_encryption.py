"""Encrypt what trials need, and mask what is displayed."""

from typing import Any

import sqlalchemy as sa
from alembic import context, op

# Live code on purpose: a store that is migrated later should get the masking of that day.
from airflow_dejavu.errors import StoreError, find_error_class
from airflow_dejavu.model.masking import mask_address, mask_jvm_options, mask_jvm_options_in_text
from airflow_dejavu.store.database import KEY_CHECK
from airflow_dejavu.store.encryption import Cipher
from airflow_dejavu.store.rewriting import rewrite_column

revision = "0004"
down_revision = "0003"

_ENCRYPTED = {
    "dejavu_tasks": "request",
    "dejavu_misses": "request",
    "dejavu_runs": "receipt",
    "dejavu_trials": "endpoint",
    "dejavu_families": "endpoint",
    "dejavu_questions": "endpoint",
    "dejavu_memos": "value",
}
_MESSAGES = {
    "dejavu_misses": "note",
    "dejavu_trials": "reason",
    "dejavu_tasks": "reason",
    "dejavu_templates": "untuned_reason",
    "dejavu_events": "detail",
}
_MESSAGE_PREFIXES = ("failed: ", "retry: ", "refused: ", "nothing helps: ")


def upgrade() -> None:
    connection = op.get_bind()
    table_names = [*_ENCRYPTED, "dejavu_clusters"]
    has_rows = any(connection.scalar(sa.text(f"SELECT 1 FROM {name} LIMIT 1")) for name in table_names)
    cipher = Cipher(context.config.attributes["key_source"], key_check=None)
    if has_rows and cipher.problem:
        raise StoreError(f"this release must encrypt the store before it can use it, but {cipher.problem}")
    encryption = op.create_table(
        "dejavu_encryption",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("key_check", sa.Text()),
        sa.Column("needs_vacuum", sa.Boolean(), nullable=False),
    )
    op.bulk_insert(encryption, [{"id": 1, "key_check": cipher.encrypt(KEY_CHECK), "needs_vacuum": has_rows}])

    for name in ("dejavu_tasks", "dejavu_misses"):
        op.execute(f"UPDATE {name} SET request = 'null' WHERE held_secret")  # it was a placeholder
        op.drop_column(name, "held_secret")
        rewrite_column(connection, name, sa.column("request", sa.JSON), _mark_identity_unknown)
    for name, column in _ENCRYPTED.items():
        rewrite_column(connection, name, sa.column(column, sa.JSON), cipher.encrypt)

    for name in ("dejavu_runs", "dejavu_trials"):
        rewrite_column(connection, name, sa.column("settings", sa.JSON), mask_jvm_options)
    clusters = sa.table("dejavu_clusters", sa.column("key"), sa.column("description", sa.JSON))
    for key, description in connection.execute(sa.select(clusters)).all():
        masked = mask_jvm_options(description) | {"address": mask_address(description["address"])}
        if masked != description:
            op.execute(sa.update(clusters).filter_by(key=key).values(description=masked | {"unmasked_key": key}))

    op.execute("UPDATE dejavu_trials SET reason = 'failed: ' || reason WHERE verdict = 'failed'")
    for name, column in _MESSAGES.items():
        rewrite_column(connection, name, sa.column(column, sa.Text), _mask_message)
    op.execute("UPDATE dejavu_trials SET reason = substr(reason, 9) WHERE verdict = 'failed'")


def _mark_identity_unknown(request: Any) -> Any:
    """Earlier schemas did not record the task's OS user and team."""
    if request is None:
        return None
    endpoint = request["endpoint"]
    return request | {"endpoint": endpoint | {"options": endpoint["options"] | {"identity": {"os_user": ""}}}}


def _mask_message(text: str) -> str:
    """Earlier schemas stored the first line of an engine's message, which can quote a row."""
    prefix = next(filter(text.startswith, _MESSAGE_PREFIXES), "")
    if error_class := find_error_class(text):
        return f"{prefix}the engine reported {error_class}"
    return f"{prefix}the engine reported an error" if prefix == "failed: " else mask_jvm_options_in_text(text)
