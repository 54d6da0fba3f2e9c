"""The `[dejavu]` section of Airflow's configuration."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from airflow_dejavu.errors import DejavuError

SHADOW_POOL = "dejavu_shadow"
SHADOW_CONN_EXTRA = "dejavu_shadow_conn_id"
STORE_CONN_ID = "dejavu_default"
MODES = ("off", "observe", "apply")  # each does more than the one before


def parse_positive(text: str, name: str) -> float:
    if not 0 < (value := _parse_number(text)) < 1e9:
        raise DejavuError(f"{name} must be a positive number, not {text!r}")
    return value


def _parse_share(text: str, name: str) -> float:
    if not 0 <= (value := _parse_number(text)) <= 0.5:
        raise DejavuError(f"{name} must be a number from 0 to 0.5, not {text!r}")
    return value


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def read_mode(value: object, name: str) -> str:
    if (mode := str(value).strip().lower()) not in MODES:
        raise DejavuError(f"{name} must be one of {', '.join(MODES)}, not {value!r}")
    return mode


def _parse_boolean(text: str, name: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):  # as Airflow spells them
        raise DejavuError(f"{name} must be true or false, not {text!r}")
    return text.lower() in ("true", "t", "1")


def _define_option(
    default: object,
    description: str,
    read: Callable[[str, str], object] = lambda text, name: text,
    sensitive: bool = False,
) -> Any:
    metadata = {"description": description, "read": read, "sensitive": sensitive}
    return field(default=default, repr=not sensitive, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    home: Path  # for the default store and event logs

    scratch_database: str = _define_option("", "The database that trials write to. No trial runs until one is named.")
    shadow_queue: str = _define_option(
        "", "The YARN queue, Spark pool or Trino client tag for trials. Empty: the task's own."
    )
    trusted_functions: str = _define_option(
        "", "Comma-separated user-defined functions that trials and retries may call."
    )

    mode: str = _define_option("apply", "off, observe or apply, for tasks that name no mode of their own.", read_mode)
    cover_stock_operators: bool = _define_option(
        False, "Treat stock operators as tuned ones, with no DAG change.", _parse_boolean
    )
    stock_mode: str = _define_option("observe", "The most that is done for the stock operators so covered.", read_mode)
    excluded_knobs: str = _define_option("", "Comma-separated knobs that are never set.")
    control_rate: float = _define_option(
        0.03, "The share of a tuned task's runs that stay untuned, for comparison.", _parse_share
    )
    stall_grace_seconds: float = _define_option(
        120.0,
        "A tuned statement is stopped after three times its usual time plus this with no progress.",
        parse_positive,
    )

    adviser: str = _define_option("model", "Which adviser proposes setups for trials.")
    adviser_command: str = _define_option("", "The command line that the adviser named `program` runs.")
    search_trials: float = _define_option(
        15.0, "Setups that `iterative` and `optuna` try on each script.", parse_positive
    )

    max_memory_mb: float | None = _define_option(None, "No setup names a larger container or executor.", parse_positive)
    nightly_budget_seconds: float = _define_option(
        3600.0, "Time that one night's trials may take together.", parse_positive
    )
    trial_limit_seconds: float = _define_option(
        1800.0, "Time after which one execution in a trial is stopped.", parse_positive
    )
    max_concurrent_trials: float = _define_option(
        2.0, "Trials that may run at once, over all profilers.", parse_positive
    )
    max_scratch_gb: float = _define_option(
        100.0, "A trial is given up once it has written more than this.", parse_positive
    )
    keep_days: float = _define_option(
        90.0, "How long scripts, single runs, trials and events are kept. Totals stay.", parse_positive
    )
    encryption_key: str = _define_option(
        "",
        "Comma-separated keys of the store, of which the first encrypts. Empty: a key file, for one machine.",
        sensitive=True,
    )

    sample_budget_gb: float | None = _define_option(
        None, "Scratch space for samples. None are kept until it is set.", parse_positive
    )
    sample_from_gb: float = _define_option(1.0, "Tables of at least this size are sampled.", parse_positive)

    lookup_timeout_seconds: float = _define_option(
        30.0, "How long a task waits for tuning before it runs as stock.", parse_positive
    )
    metrics_patience_seconds: float = _define_option(
        600.0, "How long after a run its metrics are still waited for.", parse_positive
    )
    planning_conn_id: str = _define_option("", "A Thrift Server connection on which to EXPLAIN spark-sql tasks.")
    event_log_dir: str = _define_option(
        "", "Where spark-sql writes event logs if the cluster keeps none. Empty: $AIRFLOW_HOME/dejavu/event-logs."
    )
    spark_history_url: str = _define_option("", "A Spark history server, for event logs that cannot be read directly.")
    yarn_url: str = _define_option(
        "",
        "The web address of YARN's resource manager, or of both with a comma between, for the exact cost of Hive runs. "
        "MapReduce tasks are tuned only with it.",
    )
    job_history_url: str = _define_option("", "The MapReduce job history server's web address.")

    @classmethod
    def read(cls, home: Path, get: Callable[[str], str | None]) -> Settings:
        values: dict[str, Any] = {}
        for option in OPTIONS:
            if text := (get(option.name) or "").strip():
                values[option.name] = option.metadata["read"](text, f"[dejavu] {option.name}")
        return cls(home, **values)

    def __post_init__(self) -> None:
        check_queue(self.shadow_queue)

    def merge_stored(self, stored: Mapping[str, Any]) -> Settings:
        """What the configuration sets wins over what `dejavu init` stored."""
        named = (name for name in ("scratch_database", "shadow_queue") if name in stored)
        return replace(self, **{name: stored[name] for name in named if not getattr(self, name)})

    @property
    def metrics_sources(self) -> dict[str, str]:
        urls = {option.name: getattr(self, option.name) for option in OPTIONS if option.name.endswith("_url")}
        return {name: url for name, url in urls.items() if url}

    @property
    def trusted(self) -> frozenset[str]:
        return frozenset(split_names(self.trusted_functions.lower()))

    @property
    def own_event_logs(self) -> str:
        return self.event_log_dir or str(self.home / "event-logs")


OPTIONS = tuple(option for option in fields(Settings) if option.metadata)


def split_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def check_queue(name: str) -> None:
    if not re.fullmatch(r"[\w.-]*", name):
        raise DejavuError(f"the shadow queue {name!r} may hold only letters, digits, '.', '-' and '_'")
