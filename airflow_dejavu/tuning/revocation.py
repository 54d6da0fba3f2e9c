"""Revokes a setup after a run has failed or stalled under it."""

from collections.abc import Collection, Iterable

from airflow_dejavu.engines import Engine
from airflow_dejavu.model import ConfigOverrides, Effect
from airflow_dejavu.store import Event, Store
from airflow_dejavu.store.cache import ScopedValues, get_scope
from airflow_dejavu.store.tasks import TaskScopedRow, get_task_key
from airflow_dejavu.tuning.host import Count


def revoke_setups(
    store: Store,
    victim: TaskScopedRow,
    signatures: Collection[str],
    symptom: str,
    started_at: float,
    count: Count,
    failed_sizes: ScopedValues = frozendict(),
) -> None:
    """Revoke the setups of `signatures`, and disable tuning of the template until its own trial succeeds."""
    if failed_sizes:
        store.cache.record_failed_sizes(victim.cluster, victim.template, failed_sizes)
    if store.cache.get_template(victim.cluster, victim.template).struck_at >= started_at:
        return  # a backfill's runs all fail under the one setup
    store.setups.revoke(victim.cluster, signatures, f"a run {symptom}", started_at)
    store.cache.record_failure(victim.cluster, victim.template)
    store.cache.set_suspended(victim.cluster, victim.template, True)
    store.events.add(Event("revoked", f"A tuned run {symptom}.", **get_task_key(victim)))
    count("revoked", 1)


def get_memory_sizes(
    engine: Engine, settings: ConfigOverrides, statement_indexes: Iterable[int], in_coordinator: bool = False
) -> ScopedValues:
    """The MB that `settings` gave the failing process of these statements; all sizes, if they set none for it."""
    scopes = {None: settings.launch} | {index: settings.statements.get(index, {}) for index in statement_indexes}
    knobs = [
        (get_scope(index), engine.knobs[key], value)
        for index, values in scopes.items()
        for key, value in values.items()
        if key in engine.knobs and engine.knobs[key].is_memory
    ]
    effect = Effect.COORDINATOR_MEMORY if in_coordinator else Effect.WORKER_MEMORY
    sizes: dict[str, dict[str, int]] = {}
    for scope, knob, value in [entry for entry in knobs if entry[1].effect is effect] or knobs:
        sizes.setdefault(scope, {})[knob.name] = int(value.removesuffix("m"))
    return sizes
