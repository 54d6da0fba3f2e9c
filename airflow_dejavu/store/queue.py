"""The queue of misses: one entry per template, however often it missed."""

import time
from dataclasses import asdict, dataclass, fields

import sqlalchemy as sa

from airflow_dejavu.model import Request
from airflow_dejavu.store.database import lock_exclusively, upsert_row
from airflow_dejavu.store.runs import select_latest_success
from airflow_dejavu.store.tables import misses

CLAIMED = "being profiled"  # the note of a miss that a profiler holds

# For lists. The nightly DAG has an order of its own, from forecasts.
_COST_RATE = misses.c.times_seen * misses.c.cost_gb_s / sa.case((misses.c.seconds > 1, misses.c.seconds), else_=1)
BY_COST = (misses.c.forced.desc(), sa.func.coalesce(_COST_RATE, 0).desc(), misses.c.last_seen)


@dataclass(frozen=True)
class TrialRequest:
    cluster: str
    template: str
    dag_id: str
    task_id: str
    request: Request | None  # the latest; None if it was written or read without the encryption key
    forced: bool = False  # someone asked for its trial, whatever the cache holds
    times_seen: int = 1
    last_seen: float = 0
    not_before: float = 0  # also a profiler's claim, which thus expires by itself
    note: str = ""

    @property
    def label(self) -> str:
        return f"{self.dag_id}.{self.task_id}"


def _mask_shared_note(note: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    """A note can quote its script, and two DAGs that share a template need not have the same readers."""
    elsewhere = "for another DAG with the same template"
    return sa.case((note.startswith("refused:"), f"refused: {elsewhere}"), else_=f"put off {elsewhere}")


class TrialQueue:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def add(self, miss: TrialRequest) -> None:
        row = asdict(miss) | {"last_seen": time.time()}
        changes = {name: row[name] for name in ("dag_id", "task_id", "request", "last_seen")}
        # The note is of the script that it replaces.
        told_of_it = (misses.c.dag_id == miss.dag_id) | misses.c.note.in_(["", CLAIMED])
        changes["note"] = sa.case((told_of_it, misses.c.note), else_=_mask_shared_note(misses.c.note))
        if miss.forced:
            claimed = misses.c.note == CLAIMED
            changes |= {"forced": True, "not_before": sa.case((claimed, misses.c.not_before), else_=0)}
            changes |= {"note": sa.case((claimed, CLAIMED), else_="")}
        with self._database.begin() as connection:
            if run := connection.execute(select_latest_success(miss.cluster, miss.template)).first():
                row |= {"cost_gb_s": run.cost_gb_s, "seconds": run.seconds}
            upsert_row(connection, misses, row, changes | {"times_seen": misses.c.times_seen + 1})

    def list_requests(self) -> list[TrialRequest]:
        """Return manually requested trials first, then the rest by descending cost per second."""
        query = sa.select(*(misses.c[field.name] for field in fields(TrialRequest))).order_by(*BY_COST)
        with self._database.begin() as connection:
            rows = connection.execute(query).mappings().all()
        return [
            TrialRequest(**{**row, "request": row["request"] and Request.from_json(row["request"])}) for row in rows
        ]

    def claim(self, miss: TrialRequest, until: float, at_most: float) -> str:
        """Claim `miss` for this profiler. Returns an empty string, or the reason why it cannot be claimed."""
        held = sa.select(sa.func.count()).where(misses.c.note == CLAIMED, misses.c.not_before > time.time())
        unchanged = sa.update(misses).filter_by(
            cluster=miss.cluster, template=miss.template, not_before=miss.not_before
        )
        with self._database.begin() as connection:
            lock_exclusively(connection)
            if connection.execute(held).scalar_one() + 1 > at_most:
                return "as many trials are running as [dejavu] max_concurrent_trials allows"
            return "" if connection.execute(unchanged.values(not_before=until, note=CLAIMED)).rowcount else CLAIMED

    def postpone(self, miss: TrialRequest, until: float, note: str) -> None:
        chosen = sa.update(misses).filter_by(cluster=miss.cluster, template=miss.template)
        with self._database.begin() as connection:
            case = sa.case((misses.c.dag_id == miss.dag_id, note), else_=_mask_shared_note(sa.literal(note)))
            connection.execute(chosen.values(not_before=until, note=case))

    def remove(self, miss: TrialRequest) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.delete(misses).filter_by(cluster=miss.cluster, template=miss.template))
