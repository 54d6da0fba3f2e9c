"""What an estimate is asked to reach."""

import re
from dataclasses import dataclass

from airflow_dejavu.errors import DejavuError

_NUMBER = r"\s*(\d{1,9}(?:\.\d*)?|\.\d+|\d(?:\.\d+)?e-\d+)\s*"
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60}
_USUAL_ERROR = 0.05


@dataclass(frozen=True)
class Bounds:
    error: float | None  # of every figure, as a share of it
    confidence: float
    seconds: float | None

    @classmethod
    def read(cls, error: float | str | None, confidence: float | str, within: float | str | None) -> Bounds:
        """Shares as 0.05 or "5%", times as seconds or "5s"."""
        seconds = None if within is None else _parse_seconds(within)
        share = (_USUAL_ERROR if seconds is None else None) if error is None else _parse_share(error, "the error", 0)
        return cls(share, _parse_share(confidence, "the confidence", 0.5), seconds)


def _parse_share(argument: float | str, name: str, least: float) -> float:
    match = re.fullmatch(rf"{_NUMBER}(%?)\s*", str(argument))
    if not match or not least < (share := float(match[1]) / (100 if match[2] else 1)) < 1:
        raise DejavuError(f"{name} must lie between {least:.0%} and 100%, written as 95% or 0.95, not {argument!r}")
    return share


def _parse_seconds(argument: float | str) -> float:
    match = re.fullmatch(rf"{_NUMBER}({'|'.join(_SECONDS)})\s*", str(argument).lower())
    if not match or not float(match[1]):
        raise DejavuError(f"the time must be written as 500ms, 5s or 2m, not {argument!r}")
    return float(match[1]) * _SECONDS[match[2]]
