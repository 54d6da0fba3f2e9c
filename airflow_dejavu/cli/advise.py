"""Rank what could be changed in the cluster and its tasks, by estimated saving."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from airflow_dejavu.cli.dags import add_dags, open_reports
from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.inputs import create_integer_parser, read_text
from airflow_dejavu.cli.output import print_json, print_progress, print_text
from airflow_dejavu.errors import DejavuError, MetricsUnavailableError
lazy from airflow_dejavu.advice import wording
lazy from airflow_dejavu.advice.checks import build_advice
lazy from airflow_dejavu.advice.hardware import Hardware, Machine
lazy from airflow_dejavu.advice.prices import MAX_CHARACTERS, read_prices
lazy from airflow_dejavu.engines.hive.yarn import fetch_commonest_node
lazy from airflow_dejavu.reporting.formatting import format_task_name
lazy from airflow_dejavu.store import Store


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_dags(parser)
    parser.add_argument(
        "--tasks", default=200, type=create_integer_parser(100_000), help="costliest tasks to look at (default: 200)"
    )
    parser.add_argument(
        "--top", default=20, type=create_integer_parser(100_000), help="findings to show; --json has all (default: 20)"
    )
    parser.add_argument("--cores", type=create_integer_parser(4096), help="that one machine gives to containers")
    parser.add_argument("--memory-gb", type=_parse_gigabytes, metavar="GB", help="that one machine gives to containers")
    parser.add_argument(
        "--prices", type=Path, metavar="CSV", help="instance types: name, cores, memory_gb, price_per_hour"
    )
    parser.add_argument("--instance-type", default="", metavar="NAME", help="the one in use, from the price list")
    parser.add_argument(
        "--remember", action="store_true", help="keep these four, and no others, for later and for the page"
    )


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    if bool(arguments.cores) != bool(arguments.memory_gb):
        raise DejavuError("give --cores and --memory-gb together")
    machine = Machine(arguments.cores, arguments.memory_gb) if arguments.cores else None
    prices = read_prices(read_text(arguments.prices, MAX_CHARACTERS)) if arguments.prices else ()
    host = load_host()
    store = host.store()
    reports = open_reports(store, arguments.dag)
    known = _add_yarn_node(store, Hardware.from_store(store), host.load_settings().yarn_url)
    kept = Hardware() if arguments.remember else known
    in_use = arguments.instance_type.strip() or ("" if prices else kept.in_use)
    hardware = Hardware(machine or kept.machine, known.yarn_node, prices or kept.price_list, in_use)
    if arguments.remember:
        hardware.save_to_store(store)

    advice = build_advice(store, reports, hardware, arguments.tasks)
    if arguments.json:
        print_json(advice)
        return 0
    print_text(wording.describe_scope(advice))
    for rank, finding in enumerate(advice["findings"][: arguments.top], 1):
        print_text(f"\n{rank}. {finding['title']}: {wording.describe_effect(finding)}")
        # The finding repeats a task that has several templates.
        names = dict.fromkeys(format_task_name(task) or task["task_id"] for task in finding["tasks"])
        tasks = ", ".join(wording.truncate_lines(list(names)))
        about = f"On {finding['cluster']}{f', for {tasks}' if tasks else ''}."
        for line in (about, *wording.truncate_lines(finding["evidence"]), finding["action"]):
            print_text(f"   {line}")
        for line in wording.format_changes(finding):
            print_text(f"     {line}")
        if tried := wording.describe_tried(finding):
            print_text(f"   {tried}")
    if (unshown := len(advice["findings"]) - arguments.top) > 0:
        print_text(f"\n{unshown:,} more save less; --top shows them.")
    elif advice["tasks"] and not advice["findings"]:
        print_text("\nNothing to change was found.")
    if advice["too_little_data"]:
        print_text("\nToo little data:")
    for doubt in advice["too_little_data"]:
        print_text(f"   {doubt['kind']}, on {', '.join(wording.truncate_lines(doubt['clusters']))}: {doubt['reason']}")
    return 0


def _add_yarn_node(store: Store, known: Hardware, yarn_url: str) -> Hardware:
    """The answer is kept for the page, which waits for no service."""
    if yarn_url:
        try:
            known = replace(known, yarn_node=Machine(*fetch_commonest_node(yarn_url)))
        except MetricsUnavailableError as error:
            print_progress(f"YARN did not tell its machines' shape: {error}")
        else:
            known.save_to_store(store)
    return known


def _parse_gigabytes(text: str) -> float:
    try:
        value = float(text.lower().removesuffix("b").removesuffix("i").removesuffix("g"))
    except ValueError:
        value = math.nan
    if not 0.1 <= value <= 100_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of GB from 0.1 to 100,000")
    return value
