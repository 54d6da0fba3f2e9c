"""The audit log of changes to the cache."""

import time
import uuid
from collections.abc import Collection
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa

from airflow_dejavu.store.tables import events


@dataclass(frozen=True)
class Event:
    kind: str
    detail: str
    cluster: str = ""
    template: str = ""
    signature: str = ""
    dag_id: str = ""
    task_id: str = ""
    actor: str = ""  # empty for the tuner itself
    at: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    announced: bool = False


def record_event(connection: sa.Connection, event: Event) -> None:
    """Insert `event` in the transaction of the change that it describes."""
    connection.execute(sa.insert(events), asdict(event) | {"actor": event.actor[:250]})


class Events:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def add(self, event: Event) -> None:
        with self._database.begin() as connection:
            record_event(connection, event)

    def find(self, **equal: object) -> list[Event]:
        """Oldest first."""
        with self._database.begin() as connection:
            rows = connection.execute(sa.select(events).filter_by(**equal).order_by(events.c.at))
            return [Event(**row) for row in rows.mappings()]

    def mark_announced(self, ids: Collection[str]) -> None:
        with self._database.begin() as connection:
            for event_id in ids:
                connection.execute(sa.update(events).filter_by(id=event_id).values(announced=True))
