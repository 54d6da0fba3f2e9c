"""The product's own loop, with every execution taken from a ledger."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from airflow_dejavu.engines import Server
from airflow_dejavu.errors import DejavuError, EngineError, MetricsUnavailableError, StatementTimeoutError
from airflow_dejavu.model import ConfigOverrides, Request, RunMetrics, Task
from airflow_dejavu.script import parse_script
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store, Template
from airflow_dejavu.store.setups import IN_PRODUCTION
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import Decision, look_up
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.request import TuningRequest
from airflow_dejavu.tuning.trials import evaluation
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler
from airflow_dejavu.tuning.trials.shadow import Execution, Shadow, measure_patiently
from benchmarks.harness import Ledger
from tests.support.runners import run_job

SCRATCH = "dejavu_scratch"

_RUN_SECONDS = 1800
_MOST_NIGHTS = 5
_execute = Shadow.execute


def create_settings(home: Path, shadow_queue: str, **sources: str) -> Settings:
    return Settings(home, SCRATCH, shadow_queue, lookup_timeout_seconds=300, nightly_budget_seconds=86400, **sources)


@dataclass(frozen=True)
class Measured:
    seconds: float
    metrics: RunMetrics
    rows: list[str]
    failed: bool = False
    stopped: bool = False  # it failed by reaching its time limit

    @property
    def cost(self) -> float:
        assert self.metrics.cost_gb_s is not None, "the engine did not report a cost"
        return self.metrics.cost_gb_s


class Spent(NamedTuple):
    """On one execution in a trial, its checks included."""

    task: Hashable
    seconds: float
    cost_gb_s: float | None  # None if it failed


@dataclass
class Loop:
    server: Server
    settings: Settings
    ledger: Ledger
    requests: Mapping[Hashable, Request]  # by task
    settle: Callable[[], None] = lambda: None  # waits for what a stopped execution has left
    _written: set[Hashable] = field(default_factory=set)  # the tasks whose targets hold their rows

    def create_context(self, store: Store, task: Hashable) -> TuningContext:
        return TuningContext.from_server(self.requests[task], self.server, store)

    def get_template(self, store: Store, task: Hashable) -> Template:
        context = self.create_context(store, task)
        return store.cache.get_template(context.cluster.key, context.template)

    def look_up_task(self, store: Store, task: Hashable) -> Decision:
        return look_up(store, self.create_context(store, task), self._planner, 300)

    def run(self, purpose: str, task: Hashable, overrides: ConfigOverrides, seconds: float = _RUN_SECONDS) -> Measured:
        return self.ledger.get_or_measure(
            [purpose, task, asdict(overrides)], lambda: self.execute(task, overrides, seconds)
        )

    def execute(self, task: Hashable, overrides: ConfigOverrides, seconds: float = _RUN_SECONDS) -> Measured:
        """On a new connection or in a new application, as a task would."""
        request, engine = self.requests[task], self.server.identify()[0]
        started, rows, error = time.monotonic(), [], None
        self._written.discard(task)
        with self.server.open_session(started + seconds, overrides.launch, shadow_queue="") as session:
            try:
                session.execute(engine.build_use_statement(request.database))
                for statement in parse_script(request.sql, engine.name, {}, request.database).statements:
                    rows = sorted(
                        map(
                            repr,
                            session.run(statement.index, statement.sql, overrides.statements.get(statement.index, {})),
                        )
                    )
                self._written.add(task)
            except EngineError as failure:
                if not overrides:
                    raise
                error = failure
        seconds = time.monotonic() - started
        self.settle()
        try:
            measure = engine.measure_run if error else lambda *arguments: measure_patiently(engine, *arguments)
            metrics = measure(session.receipt, self.settings.metrics_sources)
        except MetricsUnavailableError:
            if not error:
                raise
            metrics = RunMetrics(None, {})
        engine.discard_metrics(session.receipt)
        return Measured(seconds, metrics, rows, error is not None, isinstance(error, StatementTimeoutError))

    def run_first_night(self, store: Store, task: Hashable) -> Measured:
        """Untuned, recorded and measured."""
        first = self.run("first night", task, ConfigOverrides())
        job = TuningRequest(
            Task("benchmark", str(task)), self.requests[task], store, self.server, self._planner, mode="observe"
        )
        add = store.runs.add

        with mock.patch.object(store.runs, "add", lambda run: add(replace(run, seconds=first.seconds))):
            assert run_job(self.settings, job) != "stock", "tuning failed"
        with mock.patch.object(type(self.server.identify()[0]), "measure_run", return_value=first.metrics):
            collect_metrics(store, self.settings, store.runs.find(metrics="pending"))
        return first

    def run_second_night(self, store: Store, task: Hashable) -> None:
        """Caches what the model sized without a trial, as the task's first tuned run does. Nothing is executed."""
        store.setups.promote(
            self.create_context(store, task).cluster.key, self.look_up_task(store, task).modelled, IN_PRODUCTION
        )

    def run_trials(self, store: Store, report: Callable[[object], object] = str) -> list[Spent]:
        """The nightly DAG, until nothing is left to retry."""
        spent: list[Spent] = []
        asked: Counter[str] = Counter()
        tasks = {self.create_context(store, task).template: task for task in self.requests}

        def execute_trial(shadow: Shadow, overrides: ConfigOverrides, deadline: float, *rest: object) -> Execution:
            task, allowed = tasks[shadow.context.template], deadline - time.monotonic()

            def measure_trial() -> tuple[float, Execution | DejavuError]:
                if (
                    shadow.checks_production_output and task not in self._written
                ):  # its first night was before a restart
                    self.execute(task, ConfigOverrides())
                started = time.monotonic()
                try:
                    outcome: Execution | DejavuError = _execute(shadow, overrides, started + allowed, *rest)
                except DejavuError as error:
                    outcome = error
                seconds = time.monotonic() - started
                self.settle()
                return seconds, outcome

            asked[repr((task, overrides))] += 1
            kind = "trial against production" if shadow.checks_production_output else "trial"
            key = [kind, task, asked[repr((task, overrides))], asdict(overrides)]
            seconds, outcome = self.ledger.get_or_measure(key, measure_trial)
            spent.append(Spent(task, seconds, None if isinstance(outcome, DejavuError) else outcome.cost_gb_s))
            if isinstance(outcome, DejavuError):
                raise outcome
            return outcome

        clock = SimpleNamespace(monotonic=lambda: sum(trial.seconds for trial in spent))
        with mock.patch.object(Shadow, "execute", execute_trial), mock.patch.object(evaluation, "time", clock):
            for _ in range(_MOST_NIGHTS):
                outcomes = list(
                    TrialScheduler(store, self.settings, lambda *_: self.server, again=True).profile_misses()
                )
                for outcome in outcomes:
                    report(outcome)
                if not any(outcome.verdict in ("retry", "failed") for outcome in outcomes):
                    return spent
        raise AssertionError(outcomes)

    @property
    def _planner(self) -> Callable[[], Server] | None:
        return None if self.server.identify()[1].settings_at_launch else lambda: self.server
