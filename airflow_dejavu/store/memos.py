"""A cache of slow queries' results, with a maximum age."""

import hashlib
import time
from typing import Any

import sqlalchemy as sa

from airflow_dejavu.store.database import upsert_row
from airflow_dejavu.store.tables import memos


class Memos:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def get_value(self, question: str, max_age_seconds: float) -> Any:
        fresh = memos.c.noted_at > time.time() - max_age_seconds
        with self._database.begin() as connection:
            return connection.scalar(sa.select(memos.c.value).where(memos.c.key == _hash_key(question), fresh))

    def set_value(self, question: str, answer: Any) -> None:
        with self._database.begin() as connection:
            upsert_row(connection, memos, {"key": _hash_key(question), "value": answer, "noted_at": time.time()})


def _hash_key(question: str) -> str:
    return hashlib.sha256(question.encode()).hexdigest()
