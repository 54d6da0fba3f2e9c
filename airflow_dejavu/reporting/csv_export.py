"""CSV that a spreadsheet opens as text and numbers, never as formulas."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from airflow_dejavu.reporting import formatting
from airflow_dejavu.reporting.script_text import format_script
from airflow_dejavu.store import Store
from airflow_dejavu.store.reports import Reports

_CACHE = ("key", "signature", "cluster", "templates", "state", "pinned")
_TASKS = ("dag_id", "task_id", "template", "runs", "hits", "misses", "cost_gb_s", "saved_gb_s", "trial_gb_s")
_TASKS_TOLD = (*_TASKS, "net_gb_s", "lookup", "reason")
_FORMULA_STARTS = ("=", "+", "-", "@")
_LINES_PER_PIECE = 500


def write_cache_csv(store: Store) -> Iterator[str]:
    rows = (
        [*(row[name] for name in _CACHE), ", ".join(formatting.format_values(row["setup"]))]
        for row in store.signatures.iterate_all()
    )
    return _write_csv([*_CACHE, "setup"], rows)


def write_task_csv(store: Store, reports: Reports) -> Iterator[str]:
    get_cluster = cache(store.cache.get_cluster)
    rows = (
        [*(row[name] for name in _TASKS_TOLD), format_script(row["request"], get_cluster(row["cluster"]).engine)]
        for row in reports.iterate_tasks()
    )
    return _write_csv([*_TASKS_TOLD, "sql"], rows)


def _write_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = itertools.chain([headings], rows)
    while piece := list(itertools.islice(lines, _LINES_PER_PIECE)):
        text = io.StringIO()
        # All text is quoted, as some spreadsheets also split at semicolons, which SQL is full of.
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_escape_formula, row) for row in piece)
        yield text.getvalue()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
