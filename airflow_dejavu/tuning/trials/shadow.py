"""Executes a script in the shadow. In doubt, it does not."""

import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from airflow_dejavu.engines import Engine, Server, Session
from airflow_dejavu.engines.functions import find_view_functions, refuse_untrusted
from airflow_dejavu.errors import (
    DejavuError,
    EngineError,
    MetricsUnavailableError,
    ReplayNotAllowedError,
    SettingRefusedError,
    StatementTimeoutError,
)
from airflow_dejavu.model import GB, Checksum, ConfigOverrides, Diagnosis, Files, Plan, Profile, Receipt, RunMetrics
from airflow_dejavu.script import Capture, CopyTable, Kind, Replay, ScratchArea, build_replay, parse_script
from airflow_dejavu.script.masking import mask_refusal
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import StageId, Store
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.trials.production_tables import find_production_tables

_METRICS_SECONDS = 20


class StatementError(EngineError):
    """A measured statement of a trial failed."""

    def __init__(self, message: str, statement_index: int, diagnosis: Diagnosis) -> None:
        super().__init__(message, statement_index, diagnosis)
        self.statement_index, self.diagnosis = statement_index, diagnosis

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Execution:
    """What one execution of a trial took, and what it wrote."""

    seconds: float
    cost_gb_s: float
    granted: Mapping[str, int]
    resource_failures: int
    checksums: Sequence[Checksum]
    files: int
    plans: Mapping[int, Plan] = field(default_factory=dict)  # of the statements that were to be planned
    profiles: Mapping[StageId, Profile] = field(default_factory=dict)
    starved_statements: Sequence[int] = ()  # that lost tasks for lack of memory
    task_seconds: float | None = None
    cached_share: float | None = None  # 0 is a cold execution and 1 a warm one
    production_files: int | None = None  # that hold the very same rows; None unless that was checked, and they do

    def has_same_output(self, other: Execution) -> bool:
        return all(ours.matches(theirs) for ours, theirs in zip(self.checksums, other.checksums, strict=True))


def plan_replay(context: TuningContext, settings: Settings) -> Replay:
    """With scratch names that no other execution has. Raises ReplayNotAllowedError."""
    area = ScratchArea(settings.scratch_database, f"dejavu_{uuid.uuid4().hex[:12]}")
    try:
        return build_replay(context.script, area, settings.trusted)
    except ReplayNotAllowedError as refusal:
        raise mask_refusal(refusal, context.script) from None


@dataclass(frozen=True)
class Shadow:
    store: Store
    settings: Settings
    server: Server
    context: TuningContext
    trial: str
    checks_production_output: bool = False  # compare the output with what production holds

    def plan(self) -> Replay:
        return plan_replay(self.context, self.settings)

    def execute(self, overrides: ConfigOverrides, deadline: float, to_plan: Collection[int] = ()) -> Execution:
        """Statements in `to_plan` are explained just before they run, when the tables they read exist."""
        engine, plan = self.context.engine, self.plan()
        receipt: Receipt = {}
        try:
            with ExitStack() as sessions:
                session = sessions.enter_context(self._open_session(deadline, overrides.launch))
                receipt = session.receipt
                try:
                    plans = self._replay_script(session, plan, overrides, to_plan)
                    # Checksums would count towards the session's cost. But a second spark-sql is slow to start.
                    if not self.context.cluster.settings_at_launch:
                        sessions.close()
                        session = sessions.enter_context(self._open_session(deadline))
                    checksums = [engine.compute_checksum(session, table) for table in plan.outputs]
                    files = sum(files.count for files in self._check_scratch_size(session, plan.outputs))
                    production_files = (
                        self._check_production_output(session, plan, checksums)
                        if self.checks_production_output
                        else None
                    )
                finally:
                    with suppress(DejavuError):  # the sweeper gets what a dead session cannot drop
                        drop_scratch(self.store, engine, session, plan.scratch_tables)
            if refused := receipt.get("refused"):
                self.store.cache.record_refused_keys(self.context.cluster.key, refused)
                raise SettingRefusedError(f"the server refuses {', '.join(refused)}, which is left out from now on")
            metrics = measure_patiently(engine, receipt, self.settings.metrics_sources)
            return replace(build_execution(engine, metrics, checksums, files, plans), production_files=production_files)
        finally:
            engine.discard_metrics(receipt)

    def _open_session(
        self, deadline: float, launch: Mapping[str, str] | None = None
    ) -> AbstractContextManager[Session]:
        return self.server.open_session(deadline, launch, self.settings.shadow_queue)

    def _replay_script(
        self, session: Session, plan: Replay, overrides: ConfigOverrides, to_plan: Collection[int]
    ) -> dict[int, Plan]:
        engine = self.context.engine
        try:
            scratch = engine.get_scratch_directories(session, self.settings.scratch_database)
        except ReplayNotAllowedError as error:  # no fault of the script's
            raise DejavuError(str(error)) from error
        self.store.trials.record_scratch_tables(self.trial, plan.scratch_tables)
        session.execute(engine.build_use_statement(self.context.script.database))  # the connection may start elsewhere
        functions = plan.functions | find_view_functions(engine, session, plan.reads, self._get_scanned_tables())
        statements, checked, plans = self.context.script.statements, False, {}
        for step in plan.steps:
            if isinstance(step, CopyTable):
                self._copy(session, step, scratch)
                continue
            if step.index is None or statements[step.index].session_state:
                checked = False  # USE changes what a name resolves to
            elif not checked:
                refuse_untrusted(engine, session, functions, self.settings.trusted)
                checked = True
            sql = engine.capture_query(session, step.query, step.scratch) if isinstance(step, Capture) else step.sql
            if step.measured and step.index is not None:
                if step.index in to_plan:
                    plans[step.index] = engine.explain_statement(
                        session, parse_script([sql], engine.name).statements[0]
                    )
                self._run_statement(session, step.index, sql, overrides.statements.get(step.index, {}))
            else:
                session.execute(sql)
            switched = step.index is not None and statements[step.index].kind is Kind.USE
            if switched and engine.get_scratch_directories(session, self.settings.scratch_database) != scratch:
                raise ReplayNotAllowedError("its USE leads to another catalog, with another scratch database")
        return plans

    def _run_statement(self, session: Session, index: int, sql: str, settings: Mapping[str, str]) -> None:
        """A failure is classified as in production."""
        try:
            session.run(index, sql, settings)
        except StatementTimeoutError:
            raise
        except EngineError as error:
            log, sources = session.get_statement_log(), self.settings.metrics_sources
            diagnosis = self.context.engine.recovery.diagnose_statement(sql, str(error), log, sources)
            raise StatementError(str(error), index, diagnosis) from error

    def _get_scanned_tables(self) -> set[str]:
        plans = self.store.cache.get_template(self.context.cluster.key, self.context.template).plans
        return {table for plan in plans.values() for stage in plan for table in stage.tables}

    def _copy(self, session: Session, step: CopyTable, scratch: tuple[str, ...]) -> None:
        engine = self.context.engine
        source = engine.describe_table(session, step.source)
        if source is None:
            raise ReplayNotAllowedError(f"its target {step.source} does not exist")
        if source.foreign:
            raise ReplayNotAllowedError(
                f"its target {step.source} is {source.foreign}, so a copy could write to the same place"
            )
        engine.copy_table(session, step.source, step.scratch)
        copy = engine.describe_table(session, step.scratch)
        if copy is None or copy.foreign or not (copy.location or "").startswith(scratch):
            # Dropping it could take someone else's files along.
            self.store.trials.delete_scratch_records([step.scratch])
            raise ReplayNotAllowedError(
                f"the copy {step.scratch} of {step.source} lies outside the scratch area; it was left there"
            )
        if step.seeded:
            self._check_scratch_size(session, [step.source])
            session.execute(f"INSERT INTO {step.scratch} SELECT * FROM {step.source}")

    def _check_production_output(self, session: Session, plan: Replay, checksums: Sequence[Checksum]) -> int | None:
        engine, files = self.context.engine, 0
        try:
            for (table, where), ours in zip(find_production_tables(self.context.script, plan), checksums, strict=True):
                if not engine.compute_checksum(session, table, where).matches(ours):
                    return None
                files += (
                    0 if where else engine.get_file_stats(session, table).count
                )  # a partition's are not counted apart
        except StatementTimeoutError:
            raise
        except DejavuError:  # trials need not be allowed to read it
            return None
        return files

    def _check_scratch_size(self, session: Session, tables: Collection[str]) -> list[Files]:
        files = [self.context.engine.get_file_stats(session, table) for table in tables]
        if (written := sum(file.bytes for file in files) / GB) > self.settings.max_scratch_gb:
            raise ReplayNotAllowedError(
                f"its trial takes {written:.3g} GB of scratch space, over [dejavu] max_scratch_gb"
            )
        return files


def measure_patiently(engine: Engine, receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
    retrying = Retrying(
        retry=retry_if_exception_type(MetricsUnavailableError),
        stop=stop_after_delay(_METRICS_SECONDS),
        wait=wait_fixed(0.5),
        reraise=True,
    )
    return retrying(engine.measure_run, receipt, sources)


def drop_scratch(store: Store, engine: Engine, session: Session, tables: Collection[str]) -> None:
    """Only tables that the store says are ours."""
    for table in store.trials.filter_recorded_scratch(tables):
        engine.drop_table(session, table)
        store.trials.delete_scratch_records([table])


def compute_deadline(seconds: float) -> float:
    return time.monotonic() + seconds


def build_execution(
    engine: Engine, metrics: RunMetrics, checksums: Sequence[Checksum], files: int, plans: Mapping[int, Plan]
) -> Execution:
    measured = metrics.statements.values()
    if not measured or any(statement.seconds is None or statement.cost_gb_s is None for statement in measured):
        raise MetricsUnavailableError("the engine did not report what the trial cost")
    return Execution(
        seconds=sum(statement.seconds or 0 for statement in measured),
        cost_gb_s=sum(statement.cost_gb_s or 0 for statement in measured),
        granted={name: size for name, size in metrics.granted.items() if engine.knobs[name].is_memory},
        resource_failures=sum(statement.resource_failures or 0 for statement in measured),
        checksums=checksums,
        files=files,
        plans=plans,
        cached_share=metrics.cached_share,
        task_seconds=sum(profile.task_seconds or 0 for statement in measured for profile in statement.profiles.values())
        or None,
        profiles={
            (index, name): profile
            for index, statement in metrics.statements.items()
            for name, profile in statement.profiles.items()
        },
        starved_statements=[index for index, statement in metrics.statements.items() if statement.resource_failures],
    )
