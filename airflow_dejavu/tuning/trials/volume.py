"""Refuses a trial that processed far less than production, as equal rows then confirm nothing."""

from collections.abc import Mapping

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model import Profile
from airflow_dejavu.store import StageId
from airflow_dejavu.tuning.trials.shadow import Execution

_MIN_SHARE = 0.25
# A filter on a watermark may scan every row and keep none, so what passes on is compared too. Below these totals,
# counters are mostly the engine's own overhead.
_MIN_TOTALS = {"records_in": 1000, "records_out": 1000, "written_bytes": 100_000}


def has_rows(execution: Execution) -> bool:
    return not execution.checksums or any(checksum.rows for checksum in execution.checksums)


def check_input_volume(baseline: Execution, production_profiles: Mapping[StageId, Profile]) -> None:
    """Raises ReplayNotAllowedError."""
    if not has_rows(baseline):
        raise ReplayNotAllowedError(
            "its trial wrote no rows, which confirms nothing; its input may be gone once production has run"
        )
    for index in {index for index, _ in baseline.profiles}:
        for counter, minimum in _MIN_TOTALS.items():
            in_trial, in_production = (
                _sum_counter(profiles, index, counter) for profiles in (baseline.profiles, production_profiles)
            )
            if in_trial is not None and (in_production or 0) >= max(minimum, in_trial / _MIN_SHARE):
                raise ReplayNotAllowedError(
                    f"its trial read far less than production, which confirms nothing: statement {index + 1} has "
                    f"{counter}={in_trial:,} against {in_production:,}"
                )


def _sum_counter(profiles: Mapping[StageId, Profile], statement_index: int, counter: str) -> int | None:
    values = [getattr(profile, counter) for (index, _), profile in profiles.items() if index == statement_index]
    return None if all(value is None for value in values) else sum(filter(None, values))
