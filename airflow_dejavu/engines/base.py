"""The interface between the tuning loop and an engine."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from airflow_dejavu.engines.recovery import Recovery
from airflow_dejavu.engines.sampling import Sampling
from airflow_dejavu.model import (
    Checksum,
    Cluster,
    Files,
    Knob,
    Plan,
    Profile,
    Progress,
    Receipt,
    RunMetrics,
    Setup,
    Stage,
    StageResourceEstimate,
    TableFacts,
)
from airflow_dejavu.script import Statement

Rows = Sequence[Sequence[Any]]


class Session(Protocol):
    """For planning or for a trial. Raises EngineError, and StatementTimeoutError past its deadline."""

    receipt: Receipt  # locates the metrics of the statements passed to `run`; complete once the session is closed

    def execute(self, sql: str) -> Rows:
        """Run a statement that is not to be measured. Values may come back as text."""

    def run(self, index: int, sql: str, settings: Mapping[str, str]) -> Rows:
        """Run statement `index` of a script, measured, under settings that end with it."""

    def get_statement_log(self) -> Sequence[str]:
        """What the engine has logged of the latest statement of `run`."""

    def get_progress(self) -> Progress | None:
        """Return the running statement's progress. Called from another thread."""

    def stop_statement(self) -> bool:
        """Ask the engine to fail the statement that is running. Called from another thread; True if it accepted."""


class Server(Protocol):
    """An engine as reached through one endpoint."""

    def identify(self, after: tuple[str, ...] = ()) -> tuple[Engine, Cluster]:
        """The cluster as it is after these SETs. Cheap enough for production: it starts no application."""

    def open_session(
        self, deadline: float, launch: Mapping[str, str] | None = None, shadow_queue: str | None = None
    ) -> AbstractContextManager[Session]:
        """Open a session that ends at `deadline`, a time.monotonic() value."""


class Engine(Protocol):
    """What is particular to one engine. Stateless; registered under `airflow_dejavu.engines`."""

    name: str  # also its SQL dialect
    product: str  # the product name that it reports to a HiveServer2 client
    knobs: Mapping[str, Knob]
    cluster_keys: Collection[str]  # a script that SETs one of these runs on another cluster
    heavy_operators: Collection[str]  # scans, joins, aggregates, sinks: near signatures agree on these

    @property
    def sampling(self) -> Sampling:
        """The engine-specific parts of building and reading samples."""

    @property
    def recovery(self) -> Recovery:
        """The engine-specific parts of diagnosing failures and reading progress."""

    # Plans

    def parse_plan(self, explain_output: str) -> Plan:
        """Read saved EXPLAIN output. Raises PlanUnavailableError."""

    def explain_statement(self, session: Session, statement: Statement) -> Plan:
        """Plan a statement without executing it, with the true sizes of what it reads. Raises PlanUnavailableError."""

    def validate_statement(self, session: Session, statement: Statement) -> None:
        """Have the engine analyse and authorise a statement without beginning it. Raises PlanUnavailableError."""

    # Setups

    def compute_stage_setup(self, stage: Stage, profile: Profile, cluster: Cluster) -> Setup:
        """What this stage needs, with reasons. It leaves out a knob that the profile says too little about."""

    def estimate_stage_resources(
        self, stage: Stage, profile: Profile, settings: Mapping[str, str], cluster: Cluster
    ) -> StageResourceEstimate:
        """Predict the resources that `stage` takes under `settings`. `profile` has at least its CPU time."""

    def render_settings(self, values: Mapping[str, int], cluster: Cluster) -> dict[str, str]:
        """The settings that give knobs these values, dependent ones such as heaps included."""

    # Metrics

    def measure_run(self, receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
        """Read a finished execution's metrics. Raises MetricsUnavailableError.

        `sources` holds the configured addresses of metrics services, by the name of their option.
        """

    def discard_metrics(self, receipt: Receipt) -> None:
        """Delete the files that the engine wrote only so that this run could be measured."""

    # Shared servers (HiveServer2 and servers that speak its protocol)

    def describe_server(self, session: Session, address: str, version: str) -> Cluster: ...

    def read_blank_receipt(self, session: Session) -> Receipt:
        """Return the receipt fields common to all sessions that set no key, so that they can be cached."""

    def open_receipt(self, session: Session, blank: Receipt) -> Receipt:
        """Enable the logging that `measure_run` needs in `session`, and return the session's receipt fields."""

    def build_use_statement(self, database: str) -> str:
        """The statement that makes this the session's database."""

    def build_set_statement(self, key: str, value: str) -> str:
        """The statement that sets a key for the session, to a rendered value or to one of `Cluster.usual`."""

    def build_unset_statement(self, key: str) -> str:
        """The statement that undoes a SET of a key that had no value."""

    def summarize_statement(self, operation_id: str, log: Sequence[str]) -> Any:
        """Return the part of a statement's id and operation log to store in receipt["statements"][str(index)]."""

    # Trials

    def get_shadow_settings(self, shadow_queue: str | None) -> dict[str, str]:
        """Settings that keep a trial's session away from production's resources and from cached results."""

    def describe_table(self, session: Session, table: str) -> TableFacts | None:
        """None if there is no such table."""

    def get_scratch_directories(self, session: Session, database: str) -> tuple[str, ...]:
        """Each ends in a slash. Raises ReplayNotAllowedError if `database` does not exist."""

    def get_view_definition(self, session: Session, view: str) -> Rows:
        """The statement that would create it, as the engine prints it."""

    def copy_table(self, session: Session, source: str, scratch: str) -> None:
        """Create an empty table with the source's columns, format, partitioning and bucketing, never its location.

        Dropping it must remove its files.
        """

    def drop_table(self, session: Session, scratch: str) -> None:
        """Remove a scratch table and its files, also if its creation was cut short or never began."""

    def capture_query(self, session: Session, query: str, scratch: str) -> str:
        """A statement that stores a query's rows in a new scratch table, whatever its columns are called."""

    def find_user_functions(self, session: Session, functions: Collection[str]) -> set[str]:
        """Return those of `functions`, given as lower-case names, that are not built into the engine."""

    def compute_checksum(self, session: Session, table: str, where: str = "") -> Checksum:
        """Compute the checksum of the rows of `table` that satisfy `where`, or of all rows."""

    def get_file_stats(self, session: Session, table: str) -> Files: ...
