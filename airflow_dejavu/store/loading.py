"""Imports setups from another store, in one transaction."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from airflow_dejavu.model import Cluster
from airflow_dejavu.store.database import lock_exclusively, upsert_row
from airflow_dejavu.store.events import Event, record_event
from airflow_dejavu.store.paging import Row
from airflow_dejavu.store.setups import Entry, choose_lenders
from airflow_dejavu.store.tables import clusters, setups, signatures
from airflow_dejavu.store.tasks import add_to_whole_day

IMPORTED = "imported"  # in place of a trial's id

_BATCH = 1000


@dataclass(frozen=True)
class ImportedSetup:
    signature: Row  # as the table has it
    entries: Sequence[Entry]


def load_setups(
    database: sa.Engine,
    known: Collection[Cluster],
    arrivals: Mapping[str, Sequence[ImportedSetup]],
    replace: bool,
    actor: str,
) -> dict[str, int]:
    """`arrivals` are by cluster. A setup that is here stays, unless `replace` is set and it is not pinned."""
    counts: Counter[str] = Counter()
    with database.begin() as connection:
        lock_exclusively(connection)
        for cluster in known:
            upsert_row(connection, clusters, {"key": cluster.key, "description": asdict(cluster.mask())})
        for key, own in arrivals.items():
            for start in range(0, len(own), _BATCH):
                counts.update(_load_batch(connection, key, own[start : start + _BATCH], replace))
            choose_lenders(connection, key, {arrival.signature["family"] for arrival in own})
        outcome = {name: counts[name] for name in ("added", "replaced", "kept")}
        record_event(
            connection, Event("imported", ", ".join(f"{n} {name}" for name, n in outcome.items()), actor=actor)
        )
        add_to_whole_day(connection, time.time(), new_signatures=counts["unseen"], new_setups=counts["newly tuned"])
    return outcome


def _load_batch(
    connection: sa.Connection, cluster: str, batch: Sequence[ImportedSetup], replace: bool
) -> dict[str, int]:
    by_key = {arrival.signature["key"]: arrival for arrival in batch}
    here = sa.select(signatures.c.key).where(signatures.c.cluster == cluster, signatures.c.key.in_(by_key))
    if unseen := set(by_key) - set(connection.scalars(here)):
        connection.execute(sa.insert(signatures), [by_key[key].signature for key in sorted(unseen)])

    ours = setups.c.cluster == cluster
    knobs = connection.execute(sa.select(setups).where(ours, setups.c.signature.in_(by_key))).all()
    present = {knob.signature for knob in knobs}
    kept = {knob.signature for knob in knobs if knob.pinned or not replace}
    strikes = {knob.signature: {"strikes": knob.strikes, "struck_at": knob.struck_at} for knob in knobs if knob.strikes}
    fresh = {"cluster": cluster, "trial": IMPORTED, "promoted_at": time.time(), "struck_at": 0, "lends": False}
    if taken := set(by_key) - kept:
        connection.execute(sa.delete(setups).where(ours, setups.c.signature.in_(taken)))
        rows = [vars(entry) | fresh | strikes.get(key, {}) for key in taken for entry in by_key[key].entries]
        connection.execute(sa.insert(setups), rows)
    return {
        "added": len(taken - present),
        "replaced": len(taken & present),
        "kept": len(kept),
        "unseen": len(unseen),
        "newly tuned": len(taken - {knob.signature for knob in knobs if knob.revoked_reason is None}),
    }
