"""Bar charts, as coordinates that a template turns into SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_dejavu.reporting.formatting import format_amount, format_time
from airflow_dejavu.store.paging import Row

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 560, 180, 52, 8, 158

_WIDEST_BAR = 44
_LEAST_DAYS = 7
_RUNS = {"untuned": "untuned", "tuned": "tuned", "failed": "failed"}


class ChartColumn(NamedTuple):
    label: str
    heights: Mapping[str, float]  # by series; each is drawn over the one before
    title: str


class Bar(NamedTuple):
    series: str
    x: float
    y: float
    width: float
    height: float
    title: str


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    ticks: list[tuple[float, str]]  # y, and its value
    labels: list[tuple[float, str, str]]  # x, text and anchor
    legend: Mapping[str, str]
    frame = WIDTH, HEIGHT, LEFT


def build_cache_chart(days: Sequence[Row]) -> Chart:
    columns = [
        ChartColumn(
            day["date"],
            {"untuned": day["signatures"], "tuned": day["tuned_signatures"]},
            f"{day['date']}: {day['tuned_signatures']:,} of {day['signatures']:,} signatures have a setup",
        )
        for day in _trim_empty_days(days, "signatures")
    ]
    return _build_chart(columns, {"tuned": "with a setup", "untuned": "seen"})


def build_cost_chart(days: Sequence[Row]) -> Chart:
    columns = []
    for day in _trim_empty_days(days, "runs"):
        cost, saved, trials = day["cost_gb_s"], day["saved_gb_s"], day["trial_gb_s"]
        heights = {"saved": trials + cost + max(saved, 0), "tuned": trials + cost, "trial": trials}
        title = (
            f"{day['date']}: runs cost {format_amount(cost)} and saved {format_amount(saved)}; "
            f"trials cost {format_amount(trials)}"
        )
        columns.append(ChartColumn(day["date"], heights, title))
    return _build_chart(columns, {"trial": "trials", "tuned": "runs", "saved": "saved"})


def run_costs(runs: Sequence[Row]) -> Chart:
    columns = [
        ChartColumn(format_time(run["ended_at"]), {_get_series(run): run["cost_gb_s"]}, _describe_run(run))
        for run in runs
        if run["cost_gb_s"] is not None
    ]
    return _build_chart(columns, _RUNS)


def build_time_chart(runs: Sequence[Row], trials: Sequence[Row]) -> Chart:
    timed = [(run["seconds"], _get_series(run), _describe_run(run)) for run in runs if run["succeeded"]]
    timed += [
        (execution["seconds"], "trial", f"trial, {execution['arm']}: {format_amount(execution['seconds'])} s")
        for trial in trials
        for execution in trial["executions"]
        if execution.get("seconds") is not None
    ]
    columns = [
        ChartColumn("slowest" if rank else "fastest", {series: seconds}, title)
        for rank, (seconds, series, title) in enumerate(sorted(timed))
    ]
    return _build_chart(columns, _RUNS | {"trial": "in a trial"})


def _get_series(run: Row) -> str:
    return "failed" if not run["succeeded"] else "tuned" if run["tuned"] else "untuned"


def _describe_run(run: Row) -> str:
    cost, seconds = format_amount(run["cost_gb_s"]), format_amount(run["seconds"])
    return f"{run['dag_run_id']}, {_get_series(run)}: {cost} GB·s in {seconds} s"


def _trim_empty_days(days: Sequence[Row], name: str) -> Sequence[Row]:
    first = next((index for index, day in enumerate(days) if day[name]), len(days))
    return days[max(0, min(first, len(days) - _LEAST_DAYS)) :]


def _build_chart(columns: Sequence[ChartColumn], legend: Mapping[str, str]) -> Chart:
    highest = max((height for column in columns for height in column.heights.values()), default=0)
    if highest <= 0:
        return Chart([], [], [], {})
    power = 10 ** math.floor(math.log10(highest / 4))
    step = max(1, next(power * factor for factor in (1, 2, 5, 10) if 4 * power * factor >= highest))
    steps = math.ceil(highest / step)
    scale, pitch = (BOTTOM - TOP) / (steps * step), (WIDTH - LEFT) / len(columns)
    width = min(0.8 * pitch, _WIDEST_BAR)
    bars = [
        Bar(series, LEFT + (index + 0.5) * pitch - width / 2, BOTTOM - height * scale, width, height * scale, title)
        for index, (_, heights, title) in enumerate(columns)
        for series, height in heights.items()
        if height > 0
    ]
    ticks = [(BOTTOM - number * step * scale, _format_compact(number * step)) for number in range(steps + 1)]
    labels = [(LEFT, columns[0].label, "start"), (WIDTH, columns[-1].label, "end")][: len(columns)]
    drawn = {bar.series for bar in bars}
    return Chart(bars, ticks, [*labels], {series: name for series, name in legend.items() if series in drawn})


def _format_compact(value: float) -> str:
    power = min(3, (len(str(int(value))) - 1) // 3)
    return f"{value / 1000**power:g}{('', 'k', 'M', 'G')[power]}"
