"""The contract test for advisers. In your own tests: `check_adviser(lambda settings: MyAdviser(settings))`."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from airflow_dejavu.advisers import Adviser, Question, Tried, ask_adviser, get_trial_count
from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.spark import knobs
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import GB, MB, Cluster, Profile, Stage
from airflow_dejavu.settings import Settings

_STAGES = (
    Stage("empty", {}, 0, ("map",)),
    Stage("of unknown size", {}, None, ("reduce",)),
    Stage("join", {"MapJoin": 1, "BroadcastHashJoin": 1}, 7 * GB, ("map", "reduce"), held_bytes=20 * MB),
    Stage("huge", {}, 10**15, ("reduce",)),
)
_COUNTERS = ("records_in", "records_out", "shuffle_read_bytes", "shuffle_write_bytes", "spill_bytes", "result_bytes")
_PROFILES = (
    Profile(),
    Profile(0, 0, 0, 0, peak_task_bytes=0, broadcast_bytes=0, **dict.fromkeys(_COUNTERS, 0)),
    Profile(40, 300, 250, 9, peak_task_bytes=200 * MB, broadcast_bytes=MB, **dict.fromkeys(_COUNTERS, GB)),
    Profile(tasks=3, cpu_seconds=1.5),
)


def check_adviser(make: Callable[[Settings], Adviser], settings: Settings | None = None) -> None:
    """Raises AssertionError, naming the case. It needs no engine, and never calls one."""
    for case, questions in _generate_cases():
        try:
            _check_search(make(settings or Settings(Path())), questions)
        except DejavuError as error:
            raise AssertionError(f"{case}: {error}") from error


def _check_search(adviser: Adviser, questions: list[Question]) -> None:
    if get_trial_count(adviser) > 1:
        questions = [replace(question, tried=[Tried({}, 100)]) for question in questions]
    for cost in (None, 50.0, 0.0)[: get_trial_count(adviser)]:
        asked = copy.deepcopy(questions)
        setups = ask_adviser(adviser, asked)
        if asked != questions:
            raise DejavuError("the adviser changed its questions")
        if not all(choice.reason for setup in setups for choice in setup.values()):
            raise DejavuError("the adviser gave a value without a reason")
        generator = (Tried({name: choice.value for name, choice in setup.items()}, cost) for setup in setups)
        questions = [
            replace(question, tried=[*question.tried, last])
            for question, last in zip(questions, generator, strict=True)
        ]


def _generate_cases() -> Iterator[tuple[str, list[Question]]]:
    yield "no questions", []
    for name, cluster in _generate_clusters():
        allowed = [knob for knob in load_engine(cluster.engine).knobs.values() if knob.name in cluster.defaults]
        for offered, how_many in ((allowed, "all its knobs"), (allowed[-1:], "one knob")):
            yield (
                f"{name} with {how_many}",
                [
                    Question(stage, profile, cluster, [knob for knob in offered if knob.applies_to_stage(stage)])
                    for stage, profile in product(_STAGES, _PROFILES)
                ],
            )


def _generate_clusters() -> Iterator[tuple[str, Cluster]]:
    for name, at_launch in (("spark-sql", True), ("the Spark Thrift Server", False)):
        yield name, knobs.describe_cluster({"spark.master": "yarn"}, "contract", "4.0.0", at_launch)
    for engine in ("tez", "mr"):
        shown = {"hive.execution.engine": engine, "hive.exec.reducers.max": "1009"}
        shown["hive.auto.convert.join.noconditionaltask.size"] = shown["hive.mapjoin.smalltable.filesize"] = "10000000"
        server: Any = SimpleNamespace(execute=lambda sql, shown=shown: [(f"{key}={shown[key]}",) for key in shown])
        yield f"Hive on {engine}", load_engine("hive").describe_server(server, "contract", "4.0.1")
