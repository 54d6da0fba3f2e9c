"""What every benchmark shares: its parameters, measurements that survive a restart, and intervals."""

import json
import os
import pickle
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TypeVar
from unittest import mock

T = TypeVar("T")

ENCRYPTION_KEY = "Zm9yIHRoZSBiZW5jaG1hcmtzJyBzdG9yZXMgb25seS4="
SEED = int(os.environ.get("SEED") or 0)
QUICK = os.environ.get("QUICK", "0") not in ("", "0")

_RESAMPLES = 2000


class Ledger:
    """Measurements by what was asked for. Arms that ask for the same one share it, and a new start resumes."""

    def __init__(self, name: str) -> None:
        self.directory = Path(".work/benchmarks", f"{name}-seed{SEED}").absolute()
        (self.directory / "measurements").mkdir(parents=True, exist_ok=True)

    def get_or_measure(self, key: object, measure: Callable[[], T]) -> T:
        text = json.dumps(key, sort_keys=True)
        file = self.directory / "measurements" / sha256(text.encode()).hexdigest()
        if not file.exists():
            print(f"measuring {text[:200]}", file=sys.stderr, flush=True)
            file.with_suffix(".part").write_bytes(pickle.dumps(measure()))
            file.with_suffix(".part").rename(file)
        value: T = pickle.loads(file.read_bytes())
        return value


@contextmanager
def isolate_airflow_home() -> Iterator[Path]:
    """To be entered before Airflow is imported, so that no benchmark sees a developer's own installation."""
    foreign = {name for name in os.environ if name.startswith("AIRFLOW")}
    with tempfile.TemporaryDirectory(prefix="dejavu-bench-") as home, mock.patch.dict(os.environ):
        for name in foreign:
            del os.environ[name]
        os.environ.update(AIRFLOW_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR")
        os.environ["AIRFLOW__DEJAVU__ENCRYPTION_KEY"] = ENCRYPTION_KEY
        yield Path(home)


def estimate_reduction(pairs: Sequence[tuple[float, float]]) -> tuple[float, list[float]]:
    """By what share the second values' total is below the first's, with a 95% bootstrap interval over the pairs."""

    def compute_reduction(sample: Sequence[tuple[float, float]]) -> float:
        return 1 - sum(after for _, after in sample) / (sum(before for before, _ in sample) or 1)

    rng = random.Random(SEED)
    shares = sorted(compute_reduction(rng.choices(pairs, k=len(pairs))) for _ in range(_RESAMPLES))
    return round(compute_reduction(pairs), 3), [round(shares[int(_RESAMPLES * tail)], 3) for tail in (0.025, 0.975)]
