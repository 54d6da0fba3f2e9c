"""Formats numbers, sizes, times and names for display."""

import time
from collections.abc import Mapping
from typing import Any

BASELINE = "the same tasks' own untuned runs in production: their first runs, and occasional control runs"


def format_amount(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:.1f}" if 0.05 <= abs(value) < 10 and value % 1 else f"{round(value):,}"


def format_share(value: float | None) -> str:
    return "none yet" if value is None else f"{round(100 * value)}%"


def format_size(count: float | None) -> str:
    if count is None:
        return "unknown size"
    power = min((len(str(int(count))) - 1) // 3, 5)
    return f"{format_amount(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def format_values(setup: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [f"{knob} = {choice['value']}" for knob, choice in setup.items()]


def format_task_name(row: Mapping[str, Any]) -> str:
    return f"{row['dag_id']}.{row['task_id']}" if row["dag_id"] else ""
