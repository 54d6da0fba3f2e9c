"""What a trial asks the catalog, and how it compares outputs."""

import math
from dataclasses import dataclass

# Summing floats in another order changes their last digits.
FLOAT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Column:
    name: str
    type: str


@dataclass(frozen=True)
class TableFacts:
    columns: tuple[Column, ...]
    location: str | None
    # Why this is not a plain table of files (a view, a JDBC table, a storage handler); None if it is one.
    foreign: str | None = None


@dataclass(frozen=True)
class Files:
    count: int
    bytes: int


@dataclass(frozen=True)
class Checksum:
    """An order-free digest of a table's rows."""

    rows: int
    exact: tuple[str, ...]
    approximate: tuple[float, ...] = ()

    def matches(self, other: Checksum) -> bool:
        return (self.rows, self.exact, len(self.approximate)) == (
            other.rows,
            other.exact,
            len(other.approximate),
        ) and all(
            math.isclose(ours, theirs, rel_tol=FLOAT_TOLERANCE, abs_tol=1e-9)
            for ours, theirs in zip(self.approximate, other.approximate, strict=True)
        )
