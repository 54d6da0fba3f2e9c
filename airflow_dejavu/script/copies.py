"""Which scratch table stands for each production table, and whether it holds what a reader expects."""

from dataclasses import dataclass, field, replace

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.rows import Pairs, Slices
from airflow_dejavu.script.steps import CopyTable, ScratchArea, Step


@dataclass(slots=True)
class Copy:
    scratch: str
    complete: bool  # it holds every row that the production table would at this point
    copied_at: int | None = None  # the step that could seed it
    temporary: bool = False
    replaced: Slices = field(default_factory=Slices)  # the parts in which it is complete


class Copies:
    def __init__(self, area: ScratchArea, steps: list[Step]) -> None:
        self._area = area
        self._steps = steps
        self.live: dict[str, Copy] = {}
        self.missing: dict[str, str] = {}  # what neither production nor a copy can stand for, and why
        self.redirects: dict[str, str] = {}
        self.allocated: list[str] = []
        self.production_reads: set[str] = set()

    def allocate_name(self, original: str | None = None) -> str:
        self.allocated.append(self._area.format_table_name(len(self.allocated) + 1))
        if original is not None:
            self.redirects[original] = self.allocated[-1]
        return self.allocated[-1]

    def get_scratch_name(self, table: str) -> str:
        return self.redirects.get(table) or self.allocate_name(table)

    def add(self, table: str, copy: Copy) -> None:
        self.missing.pop(table, None)
        self.live[table] = copy

    def remove(self, table: str, why: str) -> None:
        self.live.pop(table, None)
        self.missing[table] = why

    def prepare_write(self, table: str) -> Copy:
        self.check_present(table)
        if table not in self.live:
            self.live[table] = Copy(self.get_scratch_name(table), complete=False, copied_at=len(self._steps))
            self._steps.append(CopyTable(table, self.live[table].scratch))
        return self.live[table]

    def prepare_read(self, table: str, where: Pairs | None = None) -> None:
        """Make sure that a read of the table, or of its copy if it has one, sees all the rows it should."""
        self.check_present(table)
        copy = self.live.get(table)
        if copy is None:
            self.production_reads.add(table)
        elif not copy.complete and not copy.replaced.hold(where):
            step = None if copy.copied_at is None else self._steps[copy.copied_at]
            if copy.copied_at is None or not isinstance(step, CopyTable):
                raise ReplayNotAllowedError(
                    f"it reads {table}, which the script lays over existing files that a trial must not own"
                )
            self._steps[copy.copied_at] = replace(step, seeded=True)
            self.production_reads.add(step.source)
            copy.complete = True

    def attach(self, table: str) -> None:
        """Note that production files, which a copy never gets, have become part of the table."""
        if copy := self.live.get(table):
            copy.complete, copy.replaced = False, Slices()

    def check_present(self, table: str) -> None:
        if table in self.missing:
            raise ReplayNotAllowedError(f"it uses {table}, {self.missing[table]}")
