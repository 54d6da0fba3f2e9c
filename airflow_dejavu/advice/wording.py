"""The sentences that the command and the page share."""

from airflow_dejavu.reporting.formatting import format_amount
from airflow_dejavu.store.paging import Row

_FEW = 5


def describe_scope(advice: Row) -> str:
    days, unmeasured = advice["days"], advice["unmeasured_tasks"]
    if not advice["tasks"]:
        cause = "has been measured; the nightly DAG, or `dejavu profile`, does that" if unmeasured else "has run"
        return f"Too little data: in the last {days} days no tuned task {cause}."
    tasks, runs = (
        _format_count(advice["tasks"], "costliest task" if advice["is_limited"] else "task"),
        _format_count(advice["runs"], "run"),
    )
    return (
        f"From the {tasks} of the last {days} days, whose {runs} cost {format_amount(advice['cost_gb_s'])} GB·s. "
        + (f"{_format_count(unmeasured, 'more task')} had no metrics. " if unmeasured else "")
        + "Savings are estimates for those runs. They overlap, so they do not add up."
    )


def describe_effect(finding: Row) -> str:
    gb_s, seconds = finding["saving_gb_s"], finding["saving_seconds"]
    if gb_s is None:
        return "saving unknown"
    share = abs(finding["saving_share"])
    cost = f"{format_amount(abs(gb_s))} GB·s ({f'{share:.0%}' if share >= 0.005 else 'under 1%'})"
    parts = [f"saves {cost}" if gb_s > 0 else f"costs {cost} more"] if abs(gb_s) >= 0.05 else []
    parts += [f"{format_amount(abs(seconds))} s {'sooner' if seconds > 0 else 'later'}"] if abs(seconds) >= 0.05 else []
    return ", ".join(parts) or "saves next to nothing"


def describe_tried(finding: Row) -> str:
    """Empty for a finding that sets no memory size."""
    if finding["tried"] is None:
        return ""
    if finding["tried"]:
        context = "each of these tasks" if len(finding["tasks"]) > 1 else "this task"
        return f"Tried: a run or a trial of {context} succeeded at this size."
    context = "at least one of these tasks" if len(finding["tasks"]) > 1 else "this task"
    return f"Not tried: this size is an estimate, and {context} has no successful run or trial at it."


def format_changes(finding: Row) -> list[str]:
    settings = [f"{key}={value}" for key, value in finding["settings"].items()]
    return [*settings, *(f"{statement};" for statement in finding["statements"])]


def truncate_lines(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _FEW + 1 else [*lines[:_FEW], f"and {len(lines) - _FEW:,} more"]


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
