"""Signatures: what makes two stages the same kind of stage."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from airflow_dejavu.model import Stage

# Part of every key. Raise it whenever the same plan would be signed differently.
ALGORITHM = 1


@dataclass(frozen=True)
class Signature:
    magnitude: int | None
    operators: tuple[tuple[str, int], ...]

    def __str__(self) -> str:
        counts = ", ".join(f"{name}:{count}" for name, count in self.operators)
        return f"<{'?' if self.magnitude is None else self.magnitude}; {counts}>"

    @property
    def key(self) -> str:
        return _compute_digest(str(self))

    def compute_family(self, heavy_operators: Collection[str]) -> str:
        """The same for signatures that differ only in size and in operators that hold no memory."""
        return _compute_digest(str([counted for counted in self.operators if counted[0] in heavy_operators]))

    def get_operator_kinds(self, heavy_operators: Collection[str]) -> frozenset[str]:
        """The same for families that differ only in how many of each operator they have."""
        return frozenset(name for name, _ in self.operators if name in heavy_operators)


def compute_signature(stage: Stage) -> Signature:
    magnitude = None if stage.input_bytes is None else len(str(stage.input_bytes)) - 1
    return Signature(magnitude, tuple(sorted(stage.operators.items())))


def _compute_digest(text: str) -> str:
    return hashlib.sha256(f"{ALGORITHM} {text}".encode()).hexdigest()[:16]
