"""Sizes and durations as Trino prints them, such as 1.5kB and 20.00ms."""

import re

_QUANTITY = re.compile(r"([\d.]+)\s*([a-zA-Z]+)")
_BYTES = {unit: 1 << 10 * power for power, unit in enumerate(("B", "kB", "MB", "GB", "TB", "PB", "EB"))}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_bytes(printed: str | int) -> int:
    if isinstance(printed, int):
        return printed
    amount, unit = _split_unit(printed)
    return round(amount * _BYTES[unit])


def parse_seconds(printed: str) -> float:
    amount, unit = _split_unit(printed)
    return amount * _SECONDS[unit]


def _split_unit(printed: str) -> tuple[float, str]:
    if not (match := _QUANTITY.fullmatch(printed)):
        raise ValueError(f"{printed!r} is not a number with a unit")
    return float(match[1]), match[2]
