"""Signatures with their setups, as the pages and the commands list them."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, Literal

import sqlalchemy as sa

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.signature import Signature
from airflow_dejavu.store.paging import PAGE_SIZE, Page, Row, has_words, read_page, read_rows
from airflow_dejavu.store.tables import clusters, setups, signatures

Order = Literal["templates", "magnitude", "first_seen"]
State = Literal["all", "tuned", "pinned", "revoked", "seen"]

_BATCH = 1000
_LISTED = sa.select(*(column for column in signatures.c if column.name != "words"))
_KNOBS = sa.exists().where(setups.c.cluster == signatures.c.cluster, setups.c.signature == signatures.c.key)
_TUNED = _KNOBS.where(setups.c.revoked_reason.is_(None))
_IN_STATE: dict[State, sa.ColumnElement[bool]] = {
    "all": sa.true(),
    "tuned": _TUNED,
    "pinned": _KNOBS.where(setups.c.pinned == sa.true()),
    "revoked": _KNOBS.where(setups.c.struck_at > 0) & ~_TUNED,
    "seen": ~_KNOBS,
}


class NotFoundError(DejavuError):
    """The store does not hold it, or the reader may not know that it does."""


def build_signature_row(cluster: str, signature: Signature, heavy_operators: Collection[str]) -> Row:
    """Of one that is new, and in no template's plans yet."""
    return {
        "cluster": cluster,
        "key": signature.key,
        "family": signature.compute_family(heavy_operators),
        "magnitude": signature.magnitude,
        "text": str(signature),
        "first_seen": time.time(),
        "templates": 0,
        "words": f"{signature.key} {signature}".lower(),
    }


class Signatures:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def read_page(
        self,
        search: str = "",
        state: State = "all",
        order: Order = "templates",
        ascending: bool = False,
        number: int = 1,
        size: int = PAGE_SIZE,
    ) -> Page:
        indexed = (signatures.c[order], signatures.c.key, signatures.c.cluster)
        query = _LISTED.where(_IN_STATE[state], *has_words(signatures.c.words, search))
        query = query.order_by(*(column if ascending else column.desc() for column in indexed))
        with self._database.begin() as connection:
            page = read_page(connection, query, number, size)
            return replace(page, rows=_describe_rows(connection, page.rows))

    def iterate_all(self) -> Iterator[Row]:
        """In batches, so that no task has to wait for the whole export."""
        last = ("", "")
        while True:
            query = _LISTED.where(sa.tuple_(*signatures.primary_key) > last).order_by(*signatures.primary_key)
            with self._database.begin() as connection:
                batch = _describe_rows(connection, read_rows(connection, query.limit(_BATCH)))
            yield from batch
            if len(batch) < _BATCH:
                return
            last = batch[-1]["cluster_key"], batch[-1]["key"]

    def get_signature(self, key: str, cluster: str = "") -> Row:
        """The cluster is needed only where several have this signature."""
        with self._database.begin() as connection:
            among = [cluster] if cluster else connection.scalars(sa.select(clusters.c.key)).all()
            query = _LISTED.where(signatures.c.cluster.in_(among), signatures.c.key == key)
            described = _describe_rows(connection, read_rows(connection, query))
        if not described:
            raise NotFoundError(f"no signature has the key {key!r}; the cache's list shows the keys")
        if len(described) > 1:
            choices = ", ".join(f"{row['cluster_key']} ({row['cluster']})" for row in described)
            raise DejavuError(f"{key} is cached for several clusters; choose one with --cluster: {choices}")
        return described[0]


def _describe_rows(connection: sa.Connection, rows: list[Row]) -> list[Row]:
    keys = defaultdict(list)
    for row in rows:
        keys[row["cluster"]].append(row["key"])
    labels, knobs = {}, defaultdict(list)
    for cluster, own in keys.items():
        description = connection.execute(sa.select(clusters.c.description).filter_by(key=cluster)).scalar_one()
        labels[cluster] = " ".join(description[part] for part in ("engine", "version", "address"))
        for knob in connection.execute(
            sa.select(setups).where(setups.c.cluster == cluster, setups.c.signature.in_(own))
        ):
            knobs[cluster, knob.signature].append(knob)
    return [_add_setup(row, labels[row["cluster"]], knobs[row["cluster"], row["key"]]) for row in rows]


def _add_setup(row: Row, cluster: str, knobs: list[Any]) -> Row:
    knobs.sort(key=lambda knob: knob.knob)
    in_force = [knob for knob in knobs if knob.revoked_reason is None]
    return {
        "key": row["key"],
        "signature": row["text"],
        "cluster": cluster,
        "cluster_key": row["cluster"],
        **{name: row[name] for name in ("magnitude", "templates", "first_seen")},
        "state": "tuned" if in_force else "revoked" if knobs else "seen",
        "pinned": any(knob.pinned for knob in in_force),
        "setup": {knob.knob: {"value": knob.value, "reason": knob.reason} for knob in in_force},
        "revoked": {
            knob.knob: {"value": knob.value, "reason": knob.revoked_reason} for knob in knobs if knob.revoked_reason
        },
        "origins": {
            knob.knob: {name: getattr(knob, name) for name in ("input_bytes", "held_bytes", "trial", "pinned")}
            for knob in knobs
        },
    }
