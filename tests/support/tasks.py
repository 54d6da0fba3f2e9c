"""Operators run in this process."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

from airflow.providers.apache.hive.hooks.hive import HiveCliHook

from airflow_dejavu.clients.runner import ScriptRunner
from airflow_dejavu.model import ExecutionResult
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry


@dataclass
class RecordingLog:
    lines: list = field(default_factory=list)

    def __getattr__(self, level):
        return lambda message, *values, **options: self.lines.append((level, message % values if values else message))

    def get_own_lines(self, level="info"):
        return [line for line_level, line in self.lines if line_level == level and line.startswith("dejavu")]


def execute_operator(operator, try_number=1, **context):
    """The operator's result. What it logged is then in `operator.logged`."""
    log = operator.__dict__["logged"] = RecordingLog()
    instance = SimpleNamespace(
        dag_id=operator.dag_id,
        task_id=operator.task_id,
        run_id="today",
        map_index=-1,
        try_number=try_number,
        hostname="",
    )
    with mock.patch.object(type(operator), "log", log), mock.patch.object(HiveCliHook, "log", log):
        return operator.execute({"ti": instance, "run_id": "today", **context})


def plan_only():
    """Tasks inside this context are looked up and recorded as successful, but send no statement."""
    return mock.patch.object(ScriptRunner, "run_script", lambda runner, run: ExecutionResult(run.settings, 0.01))


def allow_planning():
    """Else a script that calls sha2 or java_method is not sent to a planning connection."""
    return mock.patch("airflow_dejavu.tuning.planning.may_pass_key", return_value=False)


def promote_values(store, engine, run, values, statement=None):
    """Give every stage of a run's template this setup, as if a trial had confirmed it."""
    entries = [
        Entry(
            signature.key,
            signature.compute_family(engine.heavy_operators),
            signature.magnitude,
            knob,
            value,
            "test",
            stage.input_bytes,
            10**9,
        )
        for index, plan in store.cache.get_template(run.cluster, run.template).plans.items()
        if statement in (None, index)
        for stage in plan
        for signature in [compute_signature(stage)]
        for knob, value in (store.cache.get_cluster(run.cluster).defaults | values).items()
    ]
    assert entries
    store.setups.promote(run.cluster, entries, "test")
