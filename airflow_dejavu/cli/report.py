"""Show the saving measured in production, net of trials, and what needs attention."""

import argparse

from airflow_dejavu.cli.dags import add_dags, open_reports
from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.inputs import create_integer_parser
from airflow_dejavu.cli.output import print_export, print_json, print_table, print_text
from airflow_dejavu.errors import DejavuError
lazy from airflow_dejavu.reporting.csv_export import write_task_csv
lazy from airflow_dejavu.reporting.formatting import (
    BASELINE,
    format_amount,
    format_share,
    format_task_name,
    format_time,
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_dags(parser)
    parser.add_argument(
        "--top", default=10, type=create_integer_parser(10_000), help="costliest tasks to list (default: 10)"
    )
    parser.add_argument("--csv", action="store_true", help="print every task, with its masked SQL, for a spreadsheet")


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    if arguments.csv and arguments.json:
        raise DejavuError("choose either --json or --csv")
    store = load_host().store()
    reports = open_reports(store, arguments.dag)
    if arguments.csv:
        print_export(write_task_csv(store, reports))
        return 0
    totals, costliest, attention = (
        reports.get_totals(),
        reports.list_costliest_tasks(arguments.top),
        reports.list_attention_events().rows,
    )
    if arguments.json:
        rest = {"days": reports.list_days(), "costliest": costliest, "attention": attention}
        print_json(totals | {"baseline": BASELINE, "paused_by": store.get_pausing_actor()} | rest)
        return 0
    if paused_by := store.get_pausing_actor():
        print_text(f"{paused_by} has paused all tuning; `dejavu resume` undoes that.")
    if not totals["runs"]:
        print_text("No run has been recorded yet. Change a task's class to a tuned operator, and let it run.")
        return 0
    low, high = map(format_amount, totals["net_interval"])
    print_text(f"Net saving: {format_amount(totals['net_gb_s'])} GB·s (95% interval {low} to {high}).")
    print_text(
        f"Saved in production: {format_amount(totals['saved_gb_s'])} GB·s. "
        f"Spent on trials: {format_amount(totals['trial_gb_s'])}."
    )
    print_text(f"Baseline: {format_amount(totals['baseline_gb_s'])} GB·s, from {BASELINE}.")
    print_text(f"Runs: {format_amount(totals['runs'])}. Hit rate: {format_share(totals['hit_rate'])}.")
    amounts = ("runs", "cost_gb_s", "saved_gb_s", "trial_gb_s", "net_gb_s")
    print_table(
        ["costliest tasks", "runs", "cost, GB·s", "saved", "trials", "net", "last run", "look-up"],
        [
            (
                format_task_name(row),
                *(format_amount(row[name]) for name in amounts),
                format_time(row["last_run_at"]),
                row["lookup"],
            )
            for row in costliest
        ],
    )
    print_table(
        ["needs attention", "task", "when", "detail"],
        [(event["kind"], format_task_name(event), format_time(event["at"]), event["detail"]) for event in attention],
    )
    return 0
