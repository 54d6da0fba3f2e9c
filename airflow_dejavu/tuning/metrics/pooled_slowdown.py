"""Detects a slowdown from the runs of all templates that share a signature, far sooner than from one."""

import time
from collections import defaultdict

from airflow_dejavu.store import Run, Store
from airflow_dejavu.tuning.host import count_nothing
from airflow_dejavu.tuning.metrics.history import PROVEN, History, compute_pooled_slowdown
from airflow_dejavu.tuning.revocation import revoke_setups

_LATEST_RUNS = 5000
_RECENT_SECONDS = 8 * 86400


def revoke_slow_setups(store: Store) -> None:
    """A template that is not slower itself loses the shared setup, but its failure count stays unchanged."""
    latest = {
        (run.cluster, run.template): run for run in reversed(store.runs.list_latest(_LATEST_RUNS)) if run.settings
    }
    sharing: dict[tuple[str, str], list[tuple[Run, History]]] = defaultdict(list)
    for (cluster, template), run in latest.items():
        struck_at = store.cache.get_template(cluster, template).struck_at
        if run.ended_at > max(struck_at, time.time() - _RECENT_SECONDS):
            history = History(store.runs.get_history(cluster, template), struck_at)
            for signature in run.signatures:
                sharing[cluster, signature].append((run, history))
    victims: dict[str, tuple[Run, str, list[str]]] = {}
    for (_, signature), members in sharing.items():
        ratio, certainty = compute_pooled_slowdown(history for _, history in members)
        if len(members) == 1 or certainty <= PROVEN:
            continue
        symptom = f"took {ratio:.2f} times as long as untuned ones, over the {len(members)} tasks that share a stage"
        for run, history in members:
            if compute_pooled_slowdown([history])[1] > 0:
                victims.setdefault(run.id, (run, symptom, []))[2].append(signature)
    for run, symptom, signatures in victims.values():
        revoke_setups(store, run, signatures, symptom, run.ended_at - run.seconds, count_nothing)
