"""The tables of samples in the scratch area, and the workload that they are chosen for."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.store.database import build_increments, lock_exclusively, upsert_row
from airflow_dejavu.store.encryption import get_cipher
from airflow_dejavu.store.tables import families, questions, runs, tasks


@dataclass(frozen=True)
class Family:
    """Nested samples of one table, all in one scratch table that never changes once it is ready."""

    name: str  # of that scratch table
    warehouse: str
    source: str
    columns: Mapping[str, str]  # the source's, with their types
    strata: Sequence[str]  # the columns that it is stratified on; none if it is uniform
    endpoint: Endpoint  # whose shadow login builds and reads it
    caps: Sequence[int]  # the rows that each of its samples aims at for each value, smallest first
    sight: str  # how that login saw the source: its columns, masks and row filters
    fingerprint: str  # of the source's files
    partitions: Mapping[str, str]  # the version of each that was sampled
    ends_at: float  # while it is being built, the time by which that must have ended
    state: Literal["building", "ready", "retired"] = "building"
    rows: Sequence[int] = field(default_factory=list)  # of each sample
    bytes: int = 0


class QueryShapeRecord(NamedTuple):
    """The columns by which ad-hoc queries have picked and grouped a table's rows."""

    warehouse: str
    source: str
    endpoint: Endpoint
    columns: Mapping[str, Sequence[str]]
    times: int


class Families:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def start(self, family: Family) -> None:
        get_cipher(self._database).require_key()  # or its table could never be dropped
        with self._database.begin() as connection:
            connection.execute(sa.insert(families).values(asdict(family)))

    def publish(self, family: Family) -> bool:
        """Atomically replace its predecessor. Returns False if the build has been abandoned meanwhile."""
        with self._database.begin() as connection:
            lock_exclusively(connection)
            rivals = _find_families(connection, warehouse=family.warehouse, source=family.source, state="ready")
            row = asdict(family) | {"state": "ready", "ends_at": time.time()}
            unfinished = sa.update(families).filter_by(name=family.name, state="building")
            if not connection.execute(unfinished.values(row)).rowcount:
                return False
            for rival in rivals:
                if list(rival.strata) == list(family.strata):
                    _retire_family(connection, rival)
        return True

    def retire_family(self, family: Family) -> None:
        with self._database.begin() as connection:
            _retire_family(connection, family)

    def delete_family(self, family: Family) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.delete(families).filter_by(name=family.name))

    def list_ready(self, **equal: str) -> list[Family]:
        with self._database.begin() as connection:
            return _find_families(connection, **equal, state="ready")

    def list_leftovers(self) -> list[Family]:
        """Those that were replaced or given up, or whose builder died."""
        with self._database.begin() as connection:
            dead = (families.c.state == "building") & (families.c.ends_at < time.time())
            connection.execute(sa.update(families).where(dead).values(state="retired"))
            return _find_families(connection, state="retired")

    def record_query_shape(self, question: QueryShapeRecord) -> None:
        identity = json.dumps([question.warehouse, question.source, question.columns], sort_keys=True)
        latest = {"endpoint": asdict(question.endpoint), "last_seen": time.time()}
        row = question._asdict() | latest | {"key": hashlib.sha256(identity.encode()).hexdigest()}
        with self._database.begin() as connection:
            upsert_row(connection, questions, row, latest | build_increments(questions, {"times": question.times}))

    def list_query_shapes(self, since: float) -> list[QueryShapeRecord]:
        query = sa.select(*(questions.c[name] for name in QueryShapeRecord._fields)).where(
            questions.c.last_seen >= since
        )
        with self._database.begin() as connection:
            rows = connection.execute(query.order_by(questions.c.key)).all()
        return [QueryShapeRecord(*row)._replace(endpoint=Endpoint(**row.endpoint)) for row in rows if row.endpoint]

    def delete_query_shapes(self, source: str | None = None) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.delete(questions).filter_by(**({"source": source} if source else {})))

    def list_scripts(self, since: float) -> list[tuple[str, Request, int]]:
        """Each task's stored script, with its cluster and how often it has run."""
        keys = [runs.c[column.name] for column in tasks.primary_key]
        counts = sa.select(*keys, sa.func.count().label("times")).where(runs.c.ended_at >= since).group_by(*keys)
        ran = counts.subquery()
        query = sa.select(tasks.c.cluster, tasks.c.request, ran.c.times)
        query = query.where(*(column == ran.c[column.name] for column in tasks.primary_key))
        with self._database.begin() as connection:
            rows = connection.execute(query.order_by(*tasks.primary_key)).all()
        return [(row.cluster, Request.from_json(row.request), row.times) for row in rows if row.request]


def _find_families(connection: sa.Connection, **equal: str) -> list[Family]:
    """Without those whose endpoint no key decrypts."""
    query = sa.select(families).filter_by(**equal).order_by(families.c.source, families.c.name)
    rows: list[dict[str, Any]] = [dict(row) for row in connection.execute(query).mappings() if row["endpoint"]]
    return [Family(**row | {"endpoint": Endpoint(**row["endpoint"])}) for row in rows]  # type: ignore[arg-type]


def _retire_family(connection: sa.Connection, family: Family) -> None:
    connection.execute(sa.update(families).filter_by(name=family.name).values(state="retired"))
