"""The setups of signatures."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import Any

import sqlalchemy as sa

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.store import tables
from airflow_dejavu.store.database import lock_exclusively, upsert_row
from airflow_dejavu.store.events import Event, record_event
from airflow_dejavu.store.tables import setups
from airflow_dejavu.store.tasks import add_to_whole_day

# After this long without a failure, the memory margin that a failure added is removed.
STRIKE_SECONDS = 90 * 86400
IN_PRODUCTION = "production"  # in place of a trial's id


@dataclass(frozen=True)
class Entry:
    """One knob of a signature's setup, and the sizes it was chosen for."""

    signature: str
    family: str
    magnitude: int
    knob: str
    value: int
    reason: str
    input_bytes: int
    held_bytes: int
    strikes: int = 0  # the number of runs that failed or slowed down under this signature's setup
    pinned: bool = False  # never revoked or replaced


def select_recent_failure_count(table: sa.Table) -> sa.ColumnElement[int]:
    return sa.case((table.c.struck_at > time.time() - STRIKE_SECONDS, table.c.strikes), else_=0)


class Setups:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def find_candidates(self, cluster: str, signatures: Collection[str], families: Collection[str]) -> list[Entry]:
        """Return the active setups of `signatures`, and the setups that `families` share with near signatures."""
        columns = (
            select_recent_failure_count(setups) if field.name == "strikes" else setups.c[field.name]
            for field in fields(Entry)
        )
        in_force = sa.select(*columns).where(setups.c.cluster == cluster, setups.c.revoked_reason.is_(None))
        own = in_force.where(setups.c.signature.in_(signatures))
        lent = in_force.where(setups.c.family.in_(families), setups.c.lends == sa.true())
        with self._database.begin() as connection:
            return [Entry(*row) for row in connection.execute(sa.union(own, lent))]

    def has_lender(self, cluster: str, knob: str, magnitudes: Collection[int], operators: Collection[str]) -> bool:
        """Whether a signature at one of these magnitudes has all these operators, and shares a value for the knob."""
        signatures = tables.signatures
        described = (signatures.c.cluster == setups.c.cluster) & (signatures.c.key == setups.c.signature)
        lender = sa.select(setups.c.signature).join(signatures, described)
        lender = lender.where(
            setups.c.cluster == cluster,
            setups.c.knob == knob,
            setups.c.lends == sa.true(),
            setups.c.magnitude.in_(magnitudes),
            *(signatures.c.text.contains(f" {name}:", autoescape=True) for name in operators),
        )
        with self._database.begin() as connection:
            return bool(connection.scalar(sa.select(lender.exists())))

    def promote(self, cluster: str, entries: Iterable[Entry], trial: str) -> None:
        """Store new setups. A signature keeps its failure count, and a pinned one keeps its values."""
        common = {"cluster": cluster, "trial": trial, "promoted_at": time.time(), "revoked_reason": None}
        by_signature = defaultdict(list)
        for entry in entries:
            by_signature[entry.signature].append(entry)
        families = {entry.family for own in by_signature.values() for entry in own}
        with self._database.begin() as connection, _track_changes(connection, cluster, by_signature.keys(), families):
            for signature, own in by_signature.items():
                key = {"cluster": cluster, "signature": signature}
                pinned = set(connection.scalars(sa.select(setups.c.knob).filter_by(**key, pinned=True)))
                taken = [entry for entry in own if entry.pinned or entry.knob not in pinned]
                for entry in taken:
                    changes = common | {name: value for name, value in asdict(entry).items() if name != "strikes"}
                    upsert_row(connection, setups, changes | {"strikes": 0, "struck_at": 0, "lends": False}, changes)
                if taken:
                    record_event(connection, Event("promoted", _format_values(taken), cluster, signature=signature))

    def revoke(self, cluster: str, signatures: Collection[str], reason: str, promoted_before: float) -> None:
        blamed = _is_in_force(cluster, signatures) & (setups.c.promoted_at <= promoted_before)
        changes = {
            "strikes": select_recent_failure_count(setups) + 1,
            "struck_at": time.time(),
            "revoked_reason": sa.case((setups.c.pinned, None), else_=reason),
        }
        with self._database.begin() as connection, _track_changes(connection, cluster, signatures):
            lost = sa.select(setups.c.signature).where(blamed, ~setups.c.pinned).distinct()
            for signature in connection.scalars(lost).all():
                record_event(connection, Event("setup revoked", reason, cluster, signature=signature))
            connection.execute(sa.update(setups).where(blamed).values(changes))

    def pin(self, cluster: str, signature: str, pinned: bool, actor: str) -> None:
        chosen = _is_in_force(cluster, [signature])
        with self._database.begin() as connection, _track_changes(connection, cluster, [signature]):
            if not (knobs := connection.execute(sa.select(setups).where(chosen)).all()):
                raise DejavuError(f"{signature} has no setup in force; profile a task that uses it first")
            connection.execute(sa.update(setups).where(chosen).values(pinned=pinned))
            kind = "pinned" if pinned else "unpinned"
            record_event(connection, Event(kind, _format_values(knobs), cluster, signature=signature, actor=actor))

    def evict(self, cluster: str, signature: str, actor: str) -> None:
        """The event keeps the values."""
        key = {"cluster": cluster, "signature": signature}
        with self._database.begin() as connection, _track_changes(connection, cluster, [signature]):
            if not (knobs := connection.execute(sa.select(setups).filter_by(**key)).all()):
                raise DejavuError(f"{signature} has no setup to evict")
            if any(knob.pinned for knob in knobs):
                raise DejavuError(f"{signature} is pinned; unpin it first")
            connection.execute(sa.delete(setups).filter_by(**key))
            record_event(connection, Event("evicted", _format_values(knobs), cluster, signature=signature, actor=actor))


def _format_values(knobs: Iterable[Any]) -> str:
    return ", ".join(sorted(f"{knob.knob}={knob.value}" for knob in knobs))


def _is_in_force(cluster: str, signatures: Collection[str]) -> sa.ColumnElement[bool]:
    return (setups.c.cluster == cluster) & setups.c.signature.in_(signatures) & setups.c.revoked_reason.is_(None)


@contextmanager
def _track_changes(
    connection: sa.Connection, cluster: str, signatures: Collection[str], new_families: Collection[str] = ()
) -> Iterator[None]:
    """Update the shared setups and the daily count after a change to the setups of `signatures`."""
    lock_exclusively(connection)
    tuned = sa.select(setups.c.signature, setups.c.family).where(_is_in_force(cluster, signatures)).distinct()
    before = connection.execute(tuned).all()
    yield
    choose_lenders(connection, cluster, {*new_families, *(row.family for row in before)})
    add_to_whole_day(connection, time.time(), new_setups=len(connection.execute(tuned).all()) - len(before))


def choose_lenders(connection: sa.Connection, cluster: str, families: Collection[str]) -> None:
    """Select the setup that each of `families` shares: the largest, as it is the safest. Call after any change."""
    for family in families:
        related = (setups.c.cluster == cluster) & (setups.c.family == family)
        candidates = sa.select(setups.c.magnitude, setups.c.knob, setups.c.signature)
        candidates = candidates.where(related, setups.c.revoked_reason.is_(None)).order_by(
            setups.c.value, setups.c.signature
        )
        lenders = {(row.magnitude, row.knob): (row.signature, row.knob) for row in connection.execute(candidates)}
        lends = sa.tuple_(setups.c.signature, setups.c.knob).in_(lenders.values())
        connection.execute(sa.update(setups).where(related, setups.c.lends != lends).values(lends=lends))
