"""Plan, build, list and drop the samples of large tables."""

import argparse
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import (
    add_json,
    print_json,
    print_progress,
    print_table,
    print_text,
    unwind_on_termination,
)
from airflow_dejavu.errors import DejavuError
lazy from airflow_dejavu.samples import upkeep
lazy from airflow_dejavu.samples.links import Links
lazy from airflow_dejavu.samples.upkeep import UpkeepOutcome
lazy from airflow_dejavu.settings import parse_positive
lazy from airflow_dejavu.store import Family

_ACTIONS = {
    "plan": "show which samples would be kept; it reads the tables, and writes nothing",
    "build": "do now what the nightly DAG does: build, update and drop samples",
    "list": "list the samples that are ready",
    "drop": "drop the samples of one table, or all",
}
_BUILD_SECONDS = 86400


def configure_parser(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION", dest="action")
    of = {name: actions.add_parser(name, help=summary, description=summary) for name, summary in _ACTIONS.items()}
    for name in ("plan", "build"):
        of[name].add_argument("--budget", metavar="GB", help="instead of [dejavu] sample_budget_gb")
    which = of["drop"].add_mutually_exclusive_group(required=True)
    which.add_argument("table", nargs="?", type=str.lower, metavar="TABLE", help="as `samples list` shows it")
    which.add_argument("--all", action="store_true")
    for subparser in of.values():
        add_json(subparser, default=argparse.SUPPRESS)


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    given = getattr(arguments, "budget", None)
    budget: dict[str, Any] = {} if given is None else {"sample_budget_gb": parse_positive(given, "--budget")}
    unwind_on_termination()
    host = load_host()
    if arguments.action == "list":
        _list_families(host.store().families.list_ready(), arguments.json)
        return 0
    outcomes = []
    with Links(host, _BUILD_SECONDS, replace(host.load_settings(), **budget)) as links:
        for outcome in _run_action(arguments, links):
            print_progress(f"{outcome.table} ({_describe_strata(outcome.strata)}): {outcome.verdict}")
            outcomes.append(outcome)
    if arguments.json:
        print_json([asdict(outcome) for outcome in outcomes])
    elif outcomes:
        rows = [
            (it.table, _describe_strata(it.strata), it.verdict, f"{it.rows:,}", _format_mb(it.bytes), it.reason)
            for it in outcomes
        ]
        print_table(["table", "family", "verdict", "rows", "MB", "why"], rows)
    elif arguments.action != "drop":
        print_text(
            "No recorded task or estimate reads a table of [dejavu] sample_from_gb whose sample fits the budget."
        )
    return int(any(outcome.verdict == "failed" for outcome in outcomes))


def _run_action(arguments: argparse.Namespace, links: Links) -> Iterable[UpkeepOutcome]:
    if arguments.action == "drop":
        families = links.store.families.list_ready(**({"source": arguments.table} if arguments.table else {}))
        if arguments.table and not families:
            raise DejavuError(f"{arguments.table} has no samples; see `dejavu samples list`")
        links.store.families.delete_query_shapes(arguments.table)
        return upkeep.drop_samples(links, families)
    print_progress("Looking at the tables that tasks and estimates read")
    planned = upkeep.plan_samples(links)
    return planned.list_outcomes() if arguments.action == "plan" else upkeep.build_samples(links, planned)


def _list_families(families: Sequence[Family], as_json: bool) -> None:
    listed = [
        {
            "table": family.source,
            "strata": family.strata,
            "rows": family.rows,
            "bytes": family.bytes,
            "built_at": datetime.fromtimestamp(family.ends_at, UTC).isoformat(timespec="seconds"),
            "conn_id": family.endpoint.conn_id,
            "name": family.name,
        }
        for family in families
    ]
    if as_json:
        print_json(listed)
    elif listed:
        rows = [
            (
                it.source,
                _describe_strata(it.strata),
                " / ".join(f"{n:,}" for n in it.rows),
                _format_mb(it.bytes),
                row["built_at"],
                it.name,
            )
            for it, row in zip(families, listed, strict=True)
        ]
        print_table(["table", "family", "rows", "MB", "built", "kept in"], rows)
    else:
        print_text("There are no samples.")


def _describe_strata(strata: Sequence[str]) -> str:
    return f"by {', '.join(strata)}" if strata else "uniform"


def _format_mb(size: int) -> str:
    return f"{math.ceil(size / 2**20):,}"
