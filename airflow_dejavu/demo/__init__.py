"""A few nights of a small warehouse, with the loop that the operators and the nightly DAG run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from airflow_dejavu.demo.warehouse import APPENDING_QUERY, SCRATCH, WAREHOUSES, Warehouse, build_nightly_script
from airflow_dejavu.embedded import tpch
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Endpoint, Request, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.execution.adhoc import run_in_session
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.request import TuningRequest
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler

NIGHTLY_QUERIES = (1, 3, 14)
UNSEEN_QUERY = 19
NIGHTS = 3

_RUN_SECONDS = 300


@dataclass(frozen=True)
class NightReport:
    tasks: int
    hits: int
    misses: int
    trial_seconds: float
    cost_gb_s: float
    seconds: float
    cost_by_task: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class DemoReport:
    outputs_equal: bool
    nights: list[NightReport]
    unseen: NightReport


def run_demo(engine: str, directory: Path, say: Callable[[str], None]) -> DemoReport:
    say("Generating TPC-H data and starting the engine, with 4 GB workers and a 2 GB coordinator as its defaults")
    with WAREHOUSES[engine](directory, (*NIGHTLY_QUERIES, UNSEEN_QUERY)) as warehouse:
        settings = replace(warehouse.settings, scratch_database=SCRATCH)
        demo = _Demo(warehouse, Store.from_directory(directory), settings, say)
        nights, outputs = [], []
        for night in range(1, NIGHTS + 1):
            say(f"Night {night}")
            report = demo.run_tasks(f"night {night}", NIGHTLY_QUERIES)
            outputs.append({number: demo.fetch_sorted_rows(f"SELECT * FROM q{number}") for number in NIGHTLY_QUERIES})
            nights.append(replace(report, trial_seconds=demo.profile()))
        say("A query never seen before, with a planning connection")
        unseen = demo.run_tasks("unseen", (UNSEEN_QUERY,), plan=True)
        unseen_equal = demo.fetch_sorted_rows(f"SELECT * FROM q{UNSEEN_QUERY}") == demo.fetch_sorted_rows(
            tpch.build_query(UNSEEN_QUERY)
        )
    return DemoReport(unseen_equal and _match_first_night(outputs), nights, unseen)


def _match_first_night(outputs: list[dict[int, list[str]]]) -> bool:
    """`outputs` has each night's sorted rows by query. The appending task adds the first night's rows each night."""
    first = outputs[0]
    return all(first.values()) and all(
        output == first | {APPENDING_QUERY: sorted(first[APPENDING_QUERY] * night)}
        for night, output in enumerate(outputs, start=1)
    )


@dataclass(frozen=True)
class _Demo:
    warehouse: Warehouse
    store: Store
    settings: Settings
    say: Callable[[str], None]

    def run_tasks(self, dag_run_id: str, queries: tuple[int, ...], plan: bool = False) -> NightReport:
        for number in queries:
            self.say(f"  TPC-H Q{number}{', with INSERT INTO' if number == APPENDING_QUERY else ''}")
            self._run_task(Task("demo", f"q{number}", dag_run_id), build_nightly_script(number), plan)
        while collect_metrics(self.store, self.settings, self.store.runs.find(metrics="pending")):
            time.sleep(1)
        runs = self.store.runs.find(dag_run_id=dag_run_id)
        if len(runs) < len(queries) or any(run.succeeded and run.cost_gb_s is None for run in runs):
            raise DejavuError(f"the cost of {dag_run_id} is unknown. {' '.join(run.note for run in runs)}")
        task_ids = sorted({run.task_id for run in runs})
        return NightReport(
            tasks=len(queries),
            hits=sum(run.lookup == "hit" for run in runs),
            misses=sum(run.lookup == "miss" for run in runs),
            trial_seconds=0,
            cost_gb_s=sum(run.cost_gb_s or 0 for run in runs),
            seconds=sum(run.seconds for run in runs),
            cost_by_task={task: sum(run.cost_gb_s or 0 for run in runs if run.task_id == task) for task in task_ids},
        )

    def profile(self) -> float:
        if queued := len(self.store.queue.list_requests()):
            self.say(f"  Profiling {queued} misses in the shadow")
        seconds = 0.0
        for outcome in TrialScheduler(self.store, self.settings, lambda *_: self.warehouse.production).profile_misses():
            self.say(f"    {outcome.task}: {outcome.verdict}: {outcome.reason}")
            seconds += outcome.trial_seconds
        return seconds

    def fetch_sorted_rows(self, query: str) -> list[str]:
        with self.warehouse.planner.open_session(math.inf) as session:
            return sorted(map(repr, session.execute(query)))

    def _run_task(self, task: Task, sql: str, plan: bool) -> None:
        server = self.warehouse.production
        planner = (lambda: self.warehouse.planner) if plan or server is self.warehouse.planner else None
        job = TuningRequest(task, Request(sql, Endpoint("embedded", "demo")), self.store, server, planner)
        run_in_session(self.settings, job, time.monotonic() + _RUN_SECONDS, lambda line: self.say(f"    {line}"))
