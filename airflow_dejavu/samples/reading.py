"""SQL that reads one sample of a family in its table's place."""

from dataclasses import dataclass

from airflow_dejavu.engines.sampling import Sampling
from airflow_dejavu.samples.sample_queries import LEVEL, build_weight_expression
from airflow_dejavu.script.blocks import Block
from airflow_dejavu.store import Family

_ONE_TASK_ROWS = 600_000


@dataclass(frozen=True)
class Sample:
    family: Family
    level: int

    @property
    def rows(self) -> int:
        return self.family.rows[self.level]

    @property
    def cap(self) -> int:
        return self.family.caps[self.level]

    @property
    def weight(self) -> str:
        return build_weight_expression(self.cap)

    @property
    def condition(self) -> str:
        return f"{LEVEL} IN ({', '.join(repr(str(level)) for level in range(self.level + 1))})"

    def list_larger_samples(self) -> list[Sample]:
        return [Sample(self.family, level) for level in range(self.level + 1, len(self.family.caps))]

    def get_hint(self, sampling: Sampling) -> str:
        return sampling.one_task_hint if self.rows <= _ONE_TASK_ROWS else ""

    def build_from_clause(self, block: Block) -> str:
        """The block's FROM and WHERE."""
        where = f" AND ({block.get_clause('where')})" if block.get_clause("where") else ""
        return f"{block.replace_sources({self.family.source: self.family.name})} WHERE {self.condition}{where}"

    def __str__(self) -> str:
        kind = f"stratified on {', '.join(self.family.strata)}" if self.family.strata else "uniform"
        return f"{self.rows:,} rows of {self.family.source}, {kind}"


def parse_number(field: object) -> float | None:
    """Command-line clients give text."""
    return None if field in (None, "", "NULL") else float(str(field))
