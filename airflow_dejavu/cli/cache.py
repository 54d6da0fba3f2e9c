"""List, pin, evict, export and import cached setups."""

import argparse
from pathlib import Path
from typing import Any

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.inputs import create_integer_parser, get_actor_name, read_text
from airflow_dejavu.cli.output import add_json, print_export, print_json, print_progress, print_table, print_text
from airflow_dejavu.errors import DejavuError
lazy from airflow_dejavu.reporting import formatting
lazy from airflow_dejavu.reporting.csv_export import write_cache_csv
lazy from airflow_dejavu.reporting.exchange import MAX_CHARACTERS, export_lines, import_text
lazy from airflow_dejavu.reporting.formatting import format_amount, format_task_name, format_time
lazy from airflow_dejavu.reporting.set_lines import set_lines

_ORDERS = {"templates": "templates", "size": "magnitude", "newest": "first_seen"}
_ACTIONS = {
    "list": "list signatures with their setups",
    "show": "show one signature's setup, evidence, history and tasks",
    "pin": "keep a setup from being revoked or replaced",
    "unpin": "undo pin",
    "evict": "forget a setup",
    "export": "write every setup in force to standard output",
    "import": "take in the setups of an export",
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION", dest="action")
    of = {name: actions.add_parser(name, help=summary, description=summary) for name, summary in _ACTIONS.items()}
    of["list"].add_argument("--search", default="", metavar="WORDS", help="parts of a signature or of its key")
    of["list"].add_argument("--state", default="all", choices=["all", "tuned", "pinned", "revoked", "seen"])
    of["list"].add_argument("--sort", default="templates", choices=list(_ORDERS))
    of["list"].add_argument(
        "--limit", default=100, type=create_integer_parser(10_000), help="rows to a page (default: 100)"
    )
    for name in ("list", "show"):
        of[name].add_argument("--page", default=1, type=create_integer_parser(1_000_000))
    for name in ("show", "pin", "unpin", "evict"):
        of[name].add_argument("key", metavar="KEY", help="as `cache list` shows it")
        of[name].add_argument("--cluster", default="", metavar="KEY", help="if several clusters have the signature")
    of["export"].add_argument(
        "--format",
        default="json",
        choices=["json", "set", "csv"],
        help="json for `cache import`; set for each task's SET lines; csv for a spreadsheet",
    )
    of["export"].add_argument("--dag", metavar="ID", help="with --format set, only this DAG's tasks")
    of["import"].add_argument("file", type=Path, metavar="FILE")
    of["import"].add_argument("--replace", action="store_true", help="also replace setups, except pinned ones")
    for subparser in of.values():
        add_json(subparser, default=argparse.SUPPRESS)


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    act = {"list": _list_signatures, "show": _show_signature, "export": _export_cache, "import": _import_cache}.get(
        arguments.action, _change_setup
    )
    act(arguments, load_host)
    return 0


def _list_signatures(arguments: argparse.Namespace, load_host: LoadHost) -> None:
    order: Any = _ORDERS[arguments.sort]
    signatures = load_host().store().signatures
    page = signatures.read_page(arguments.search, arguments.state, order, number=arguments.page, size=arguments.limit)
    if arguments.json:
        print_json(page.rows)
    elif page.rows:
        rows = [
            (
                *(row[name] for name in ("key", "signature", "cluster", "templates")),
                "pinned" if row["pinned"] else row["state"],
                "\n".join(formatting.format_values(row["setup"])),
            )
            for row in page.rows
        ]
        print_table(["key", "signature", "cluster", "templates", "state", "setup (memory in MB)"], rows)
    elif signatures.read_page(size=1).rows:
        print_text("No signature matches.")
    else:
        print_text(
            "The cache is empty. It fills once a tuned task and then the nightly DAG, or `dejavu profile`, have run."
        )
    if page.has_more:
        print_progress(f"There are more: add --page {page.number + 1}.")


def _show_signature(arguments: argparse.Namespace, load_host: LoadHost) -> None:
    store = load_host().store()
    signature = store.signatures.get_signature(arguments.key, arguments.cluster)
    details = store.open_reports().get_signature(signature, arguments.page)
    tasks = details["tasks"]
    if arguments.json:
        print_json(signature | details | {"tasks": tasks.rows})
    else:
        print_text(f"{signature['signature']} on {signature['cluster']}")
        print_text(f"State: {signature['state']}{', pinned' if signature['pinned'] else ''}")
        knobs = [(knob, *choice.values()) for knob, choice in signature["setup"].items()]
        knobs += [
            (knob, revocation["value"], f"revoked: {revocation['reason']}")
            for knob, revocation in signature["revoked"].items()
        ]
        print_table(["knob", "value (memory in MB)", "why"], knobs)
        evidence = [
            (format_time(row["started_at"]), format_task_name(row), row["reason"]) for row in details["evidence"]
        ]
        print_table(["trial", "of task", "evidence"], evidence)
        history = [
            (format_time(event["at"]), event["kind"], event["actor"], event["detail"]) for event in details["history"]
        ]
        print_table(["when", "history", "by", "detail"], history)
        sharing = [
            (format_task_name(row), format_amount(row["runs"]), format_amount(row["cost_gb_s"])) for row in tasks.rows
        ]
        print_table(["shared by", "runs", "cost, GB·s"], sharing)
    if tasks.has_more:
        print_progress(f"More tasks share it: add --page {tasks.number + 1}.")


def _change_setup(arguments: argparse.Namespace, load_host: LoadHost) -> None:
    store = load_host().store()
    signature = store.signatures.get_signature(arguments.key, arguments.cluster)
    key, cluster = signature["key"], signature["cluster_key"]
    if arguments.action == "evict":
        store.setups.evict(cluster, key, get_actor_name())
    else:
        store.setups.pin(cluster, key, arguments.action == "pin", get_actor_name())
    if arguments.json:
        print_json(store.signatures.get_signature(key, cluster))
    else:
        done = {"pin": "Pinned", "unpin": "Unpinned", "evict": "Evicted"}[arguments.action]
        print_text(f"{done} the setup of {signature['signature']}.")


def _export_cache(arguments: argparse.Namespace, load_host: LoadHost) -> None:
    if arguments.json and arguments.format != "json":
        raise DejavuError(f"choose either --json or --format {arguments.format}")
    if arguments.dag and arguments.format != "set":
        raise DejavuError("setups belong to no DAG; --dag needs --format set")
    store = load_host().store()
    if arguments.format == "csv":
        print_export(write_cache_csv(store))
    elif arguments.format == "set":
        chosen = {"dag_id": arguments.dag} if arguments.dag else {}
        if chosen and not store.open_reports().list_tasks("", 1, **chosen).rows:
            raise DejavuError(f"no task of a DAG named {arguments.dag!r} has been recorded; see `dejavu report`")
        print_export(f"{line}\n" for line in set_lines(store, **chosen))
    else:
        print_export(f"{line}\n" for line in export_lines(store))


def _import_cache(arguments: argparse.Namespace, load_host: LoadHost) -> None:
    text = read_text(arguments.file, MAX_CHARACTERS)
    store = load_host().store()
    print_progress(f"Checking and importing {arguments.file}")
    try:
        counts = import_text(store, text, arguments.replace, get_actor_name())
    except DejavuError as error:
        raise DejavuError(f"{arguments.file}: {error}. Nothing was imported.") from error
    if arguments.json:
        print_json(counts)
    else:
        print_text("Setups added: {added}. Replaced: {replaced}. Already here, and kept: {kept}.".format(**counts))
