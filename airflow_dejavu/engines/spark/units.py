"""Sizes and durations as Spark reads and prints them."""

import re

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import MB

_PREFIXES = "bkmgtpe"
_UNIT_SECONDS = {"us": 1e-6, "ms": 1e-3, "": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_printed_bytes(text: str) -> int | None:
    """The first size in text such as "19.2 MiB, rowCount=3"."""
    size = re.search(r"(\d+(?:\.\d+)?) (?:([KMGTPE])i)?B", text)
    return int(float(size[1]) * 1024 ** _PREFIXES.index((size[2] or "b").lower())) if size else None


def parse_seconds(text: str) -> float | None:
    """A duration setting such as "100ms". A bare number means milliseconds. None if `text` is no duration."""
    duration = re.fullmatch(r"(\d+)([a-z]*)", text.strip().lower())
    return int(duration[1]) * _UNIT_SECONDS[duration[2]] if duration and duration[2] in _UNIT_SECONDS else None


def parse_memory_mb(text: str) -> int:
    """A memory setting such as "4g". A bare number means MB."""
    size = re.fullmatch(r"(\d+)(?:([kmgtp])b?|(b))?", text.strip().lower())
    if not size:
        raise DejavuError(f"Spark's memory setting {text!r} is not a size such as 512m or 4g")
    return int(int(size[1]) * 1024 ** _PREFIXES.index(size[2] or size[3] or "m") // MB)
