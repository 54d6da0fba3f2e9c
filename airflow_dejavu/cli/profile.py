"""Do now what the nightly DAG does: collect metrics, then profile misses."""

import argparse
from dataclasses import asdict, replace

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import print_json, print_progress, print_table, unwind_on_termination
lazy from airflow_dejavu.settings import parse_positive
lazy from airflow_dejavu.tuning.metrics.collection import collect_metrics
lazy from airflow_dejavu.tuning.sample_sizing import create_sizer
lazy from airflow_dejavu.tuning.trials.scheduler import TrialScheduler


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--budget", metavar="SECONDS", help="instead of [dejavu] nightly_budget_seconds")
    parser.add_argument(
        "--again", action="store_true", help="also take misses whose trial failed or was refused lately"
    )


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    budget = (
        {} if arguments.budget is None else {"nightly_budget_seconds": parse_positive(arguments.budget, "--budget")}
    )
    unwind_on_termination()
    host = load_host()
    store, settings = host.store(), replace(host.load_settings(), **budget)  # type: ignore[arg-type]
    store.cipher.require_key()
    finished = store.runs.find(metrics="pending")
    awaited = collect_metrics(store, settings, finished, host.count)
    print_progress(f"Runs measured: {len(finished) - len(awaited)}. Misses queued: {len(store.queue.list_requests())}.")
    outcomes = []
    for outcome in TrialScheduler(store, settings, host.connect, arguments.again, create_sizer(host)).profile_misses():
        print_progress(f"{outcome.task}: {outcome.verdict}")
        outcomes.append(outcome)
    if arguments.json:
        print_json([asdict(outcome) for outcome in outcomes])
    elif outcomes:
        rows = [(outcome.task, outcome.verdict, f"{outcome.trial_seconds:.0f}", outcome.reason) for outcome in outcomes]
        print_table(["task", "verdict", "trial seconds", "why"], rows)
    return 0
