"""The store's schema. Every change here needs a migration. Times are seconds since the epoch."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)

from airflow_dejavu.model.masking import mask_jvm_options
from airflow_dejavu.store.encryption import EncryptedJSON

metadata = MetaData()


class _MaskedSettings(TypeDecorator[Any]):
    """Settings that are kept only to be displayed."""

    impl = JSON
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return mask_jvm_options(value)


def _define_key_column(name: str, **options: Any) -> Column[str]:
    return Column(name, String(64), nullable=False, **options)


def _define_task_columns(**options: Any) -> list[Column[str]]:
    return [Column(name, String(250), nullable=False, **options) for name in ("dag_id", "task_id")]


TOTALS = ("runs", "hits", "misses", "cost_gb_s", "saved_gb_s", "saved_error", "trial_gb_s", "trial_seconds")


def _define_total_columns() -> list[Column[float]]:
    return [Column(name, Double, nullable=False) for name in TOTALS]


options = Table(
    "dejavu_options", metadata, _define_key_column("name", primary_key=True), Column("value", Text, nullable=False)
)

# One row.
encryption = Table(
    "dejavu_encryption",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("key_check", Text),  # a token of the current key; null until a process with a key opens the store
    Column("needs_vacuum", Boolean, nullable=False),  # the files may still hold values from before a rewrite
)

memos = Table(
    "dejavu_memos",
    metadata,
    _define_key_column("key", primary_key=True),
    Column("value", EncryptedJSON, nullable=False),
    Column("noted_at", Double, nullable=False),
)

clusters = Table(
    "dejavu_clusters",
    metadata,
    _define_key_column("key", primary_key=True),
    Column("description", JSON, nullable=False),
)

refused_keys = Table(
    "dejavu_refused_keys",
    metadata,
    _define_key_column("cluster", primary_key=True),
    Column("key", String(200), primary_key=True),
)

templates = Table(
    "dejavu_templates",
    metadata,
    _define_key_column("cluster", primary_key=True),
    _define_key_column("key", primary_key=True),
    Column("plans", JSON, nullable=False),
    Column("planned_at", Double, nullable=False),
    Column("strikes", Integer, nullable=False),
    Column("struck_at", Double, nullable=False),
    Column("suspended", Boolean, nullable=False),
    Column("refused", Boolean, nullable=False),
    Column("memory_only", Boolean, nullable=False),
    Column("untuned_until", Double, nullable=False),
    Column("untuned_reason", Text, nullable=False),
    Column("output_differed", Boolean, nullable=False),
    Column("verified_values", JSON, nullable=False),
    Column("failed_sizes", JSON, nullable=False),
)

signatures = Table(
    "dejavu_signatures",
    metadata,
    _define_key_column("cluster", primary_key=True),
    _define_key_column("key", primary_key=True),
    _define_key_column("family"),
    Column("magnitude", Integer, nullable=False),
    Column("text", Text, nullable=False),
    Column("first_seen", Double, nullable=False),
    Column("templates", Integer, nullable=False),  # how many have it in their plans
    Column("words", Text, nullable=False),  # its key and text in lower case: folding case would slow a search tenfold
    Index("dejavu_signatures_templates", "templates", "key", "cluster"),
    Index("dejavu_signatures_magnitude", "magnitude", "key", "cluster"),
    Index("dejavu_signatures_first_seen", "first_seen", "key", "cluster"),
)

# The signatures in each template's plans.
uses = Table(
    "dejavu_uses",
    metadata,
    _define_key_column("cluster", primary_key=True),
    _define_key_column("template", primary_key=True),
    _define_key_column("signature", primary_key=True),
    Index("dejavu_uses_signature", "cluster", "signature", "template"),
)

profiles = Table(
    "dejavu_profiles",
    metadata,
    _define_key_column("cluster", primary_key=True),
    _define_key_column("template", primary_key=True),
    Column("statement", Integer, primary_key=True, autoincrement=False),
    _define_key_column("stage", primary_key=True),
    _define_key_column("signature"),
    Column("input_bytes", BigInteger, nullable=False),
    Column("counters", JSON, nullable=False),
    Column("measured_at", Double, nullable=False),
)

# One row per knob: tasks that share a signature can be allowed different knobs.
setups = Table(
    "dejavu_setups",
    metadata,
    _define_key_column("cluster", primary_key=True),
    _define_key_column("signature", primary_key=True),
    Column("knob", String(200), primary_key=True),
    _define_key_column("family"),
    Column("magnitude", Integer, nullable=False),
    Column("value", BigInteger, nullable=False),
    Column("reason", Text, nullable=False),
    Column("input_bytes", BigInteger, nullable=False),
    Column("held_bytes", BigInteger, nullable=False),
    _define_key_column("trial"),
    Column("promoted_at", Double, nullable=False),
    Column("revoked_reason", Text),
    Column("strikes", Integer, nullable=False),
    Column("struck_at", Double, nullable=False),
    Column("pinned", Boolean, nullable=False),
    # The one row of its family, magnitude and knob that near signatures borrow, however large the family grows.
    Column("lends", Boolean, nullable=False),
    Index("dejavu_setups_near", "cluster", "family", "lends"),
    Index("dejavu_setups_pinned", "pinned"),
    Index("dejavu_setups_struck", "struck_at"),
)

misses = Table(
    "dejavu_misses",
    metadata,
    _define_key_column("cluster", primary_key=True),
    _define_key_column("template", primary_key=True),
    *_define_task_columns(),
    Column("request", EncryptedJSON, nullable=False),
    Column("forced", Boolean, nullable=False),
    Column("times_seen", Integer, nullable=False),
    Column("last_seen", Double, nullable=False),
    Column("not_before", Double, nullable=False),
    Column("note", Text, nullable=False),
    # Of its latest measured run, so that the queue can be put in order without reading runs.
    Column("cost_gb_s", Double),
    Column("seconds", Double),
)

runs = Table(
    "dejavu_runs",
    metadata,
    _define_key_column("id", primary_key=True),
    *_define_task_columns(),
    Column("dag_run_id", String(250), nullable=False),
    Column("map_index", Integer, nullable=False),
    Column("try_number", Integer, nullable=False),
    _define_key_column("cluster"),
    _define_key_column("template"),
    Column("statements", JSON, nullable=False),
    _define_key_column("lookup"),
    Column("settings", _MaskedSettings, nullable=False),
    Column("signatures", JSON, nullable=False),
    Column("receipt", EncryptedJSON, nullable=False),
    Column("tuned", Boolean, nullable=False),
    Column("succeeded", Boolean, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("seconds", Double, nullable=False),
    _define_key_column("metrics"),
    Column("cost_gb_s", Double),
    Column("note", Text, nullable=False),
    Column("records", BigInteger),
    Column("saved_gb_s", Double),
    Column("cached_share", Double),
    Column("first_statement", Integer, nullable=False, default=0),
    Column("failed_statement", Integer),
    Index("dejavu_runs_ended", "ended_at"),
    Index("dejavu_runs_metrics", "metrics", "ended_at"),
    Index("dejavu_runs_template", "cluster", "template", "ended_at"),
    Index("dejavu_runs_task", "dag_id", "task_id", "template", "ended_at"),
)

# Each template that a task has run: its latest script and look-up, and totals that outlive its runs.
tasks = Table(
    "dejavu_tasks",
    metadata,
    *_define_task_columns(primary_key=True),
    _define_key_column("cluster", primary_key=True),
    _define_key_column("template", primary_key=True),
    Column("request", EncryptedJSON, nullable=False),
    Column("dag_run_id", String(250), nullable=False),
    Column("last_run_at", Double, nullable=False),
    _define_key_column("mode"),
    _define_key_column("lookup"),
    Column("reason", Text, nullable=False),
    Column("setups", JSON, nullable=False),
    *_define_total_columns(),
    Index("dejavu_tasks_template", "cluster", "template"),
    Index("dejavu_tasks_cost", "cost_gb_s"),
    Index("dejavu_tasks_latest", "last_run_at"),
    Index("dejavu_tasks_lookup", "lookup", "last_run_at"),
)

# The next three are roll-ups, so that no page has to add up tasks, runs or signatures.
dags = Table(
    "dejavu_dags",
    metadata,
    Column("dag_id", String(250), primary_key=True),
    *_define_total_columns(),
    Column("saved_variance", Double, nullable=False),  # the sum of its tasks' squared saved_error
)

days = Table(
    "dejavu_days",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),  # since the epoch, in UTC
    Column("dag_id", String(250), primary_key=True),
    *_define_total_columns(),
)

GROWTH = ("new_signatures", "new_setups")  # the latter counts signatures that gained a setup, less those that lost it

# Over all DAGs. Every writer wants today's row, so a transaction takes it last.
whole_days = Table(
    "dejavu_whole_days",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    *_define_total_columns(),
    *(Column(name, Double, nullable=False) for name in GROWTH),
)

events = Table(
    "dejavu_events",
    metadata,
    _define_key_column("id", primary_key=True),
    Column("at", Double, nullable=False),
    _define_key_column("kind"),
    Column("detail", Text, nullable=False),
    _define_key_column("cluster"),
    _define_key_column("template"),
    _define_key_column("signature"),
    *_define_task_columns(),
    Column("actor", String(250), nullable=False),
    Column("announced", Boolean, nullable=False),
    Index("dejavu_events_kind", "kind", "at"),
    Index("dejavu_events_at", "at"),
    Index("dejavu_events_template", "template", "at"),
    Index("dejavu_events_signature", "signature", "at"),
)

trials = Table(
    "dejavu_trials",
    metadata,
    _define_key_column("id", primary_key=True),
    _define_key_column("cluster"),
    _define_key_column("template"),
    *_define_task_columns(),
    Column("endpoint", EncryptedJSON, nullable=False),
    Column("settings", _MaskedSettings, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False),
    _define_key_column("verdict"),
    Column("reason", Text, nullable=False),
    Column("executions", JSON, nullable=False),
    Index("dejavu_trials_template", "cluster", "template"),
    Index("dejavu_trials_started", "started_at"),
)

scratch_tables = Table(
    "dejavu_scratch_tables", metadata, Column("name", String(250), primary_key=True), _define_key_column("trial")
)

families = Table(
    "dejavu_families",
    metadata,
    Column("name", String(250), primary_key=True),
    _define_key_column("warehouse"),
    Column("source", Text, nullable=False),
    Column("columns", JSON, nullable=False),
    Column("strata", JSON, nullable=False),
    Column("endpoint", EncryptedJSON, nullable=False),
    Column("caps", JSON, nullable=False),
    _define_key_column("sight"),
    _define_key_column("fingerprint"),
    Column("partitions", JSON, nullable=False),
    Column("ends_at", Double, nullable=False),
    _define_key_column("state"),
    Column("rows", JSON, nullable=False),
    Column("bytes", BigInteger, nullable=False),
)

questions = Table(
    "dejavu_questions",
    metadata,
    _define_key_column("key", primary_key=True),
    _define_key_column("warehouse"),
    Column("source", Text, nullable=False),
    Column("endpoint", EncryptedJSON, nullable=False),
    Column("columns", JSON, nullable=False),
    Column("times", Integer, nullable=False),
    Column("last_seen", Double, nullable=False),
)
