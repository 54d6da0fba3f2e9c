"""Look-ups in a made-up fleet's store."""

import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from airflow_dejavu.model import KnobRules, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.execution.plan import RunPlan, plan_run
from airflow_dejavu.tuning.lookup.decision import look_up
from airflow_dejavu.tuning.request import TuningRequest
from benchmarks.fleet import CLUSTER, ENGINE, Member

_SERVER = SimpleNamespace(identify=lambda after=(): (ENGINE, CLUSTER))
_RULES = KnobRules(excluded=("spark.sql.shuffle.partitions",))  # the fleet's setups are of memory


def time_look_up(store: Store, member: Member) -> tuple[float, bool]:
    """From the script to its settings, on an open connection; and whether a near signature was used."""
    store.get_pausing_actor()
    started = time.perf_counter()
    decision = look_up(store, TuningContext.from_server(replace(member.request, rules=_RULES), _SERVER, store))
    return time.perf_counter() - started, any(match.entry and not match.exact for match in decision.matches)


def time_miss(store: Store, member: Member) -> float:
    """With a knob that no signature has a value for, so that the search for a familiar stage finds nothing."""
    store.get_pausing_actor()
    started = time.perf_counter()
    assert look_up(store, TuningContext.from_server(member.request, _SERVER, store)).outcome == "miss"
    return time.perf_counter() - started


def time_until_start(store: Store, member: Member) -> float:
    """Also connecting, the guard's reading of its runs, and noting the task."""
    job = TuningRequest(Task(member.dag_id, member.task_id), replace(member.request, rules=_RULES), store, _SERVER)
    store.release()
    started = time.perf_counter()

    plan = plan_run(Settings(Path()), job)
    seconds = time.perf_counter() - started
    assert isinstance(plan, RunPlan), "the look-up failed"
    return seconds
