"""What a task asks its engine to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from airflow_dejavu.model.cluster import Endpoint


@dataclass(frozen=True)
class KnobRules:
    """What the user has decided about knobs."""

    pinned: Mapping[str, int] = field(default_factory=dict)
    excluded: Sequence[str] = ()
    released: Sequence[str] = ()  # keys that the author sets and allows tuning to override
    max_memory_mb: float | None = None
    trusted_functions: Sequence[str] = ()  # user-defined ones with no side effects
    has_yarn_url: bool = True


@dataclass(frozen=True)
class Request:
    """Everything that a trial needs to repeat it. Any part may hold a secret, so it is stored encrypted."""

    sql: str | Sequence[str]  # a script, or statements that are sent one by one
    endpoint: Endpoint
    settings: Mapping[str, str] = field(default_factory=dict)  # the author's, as far as they bear on plans or knobs
    variables: Mapping[str, str] = field(default_factory=dict)
    database: str = "default"
    rules: KnobRules = field(default_factory=KnobRules)
    redacted_sql: str | None = None  # without bound parameters and the secrets that the host knows; None if unchanged
    is_rendered_field: bool = False  # the host shows `display_text` to those who may read the task's rendered fields

    @property
    def text(self) -> str:
        return self.sql if isinstance(self.sql, str) else ";\n".join(self.sql)

    @property
    def display_text(self) -> str:
        return self.text if self.redacted_sql is None else self.redacted_sql

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        rules = {name: tuple(value) if isinstance(value, list) else value for name, value in stored["rules"].items()}
        return cls(**stored | {"endpoint": Endpoint(**stored["endpoint"]), "rules": KnobRules(**rules)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Task:
    dag_id: str
    task_id: str
    dag_run_id: str = ""
    map_index: int = -1
    try_number: int = 1

    def __str__(self) -> str:
        return f"{self.dag_id}.{self.task_id}"
