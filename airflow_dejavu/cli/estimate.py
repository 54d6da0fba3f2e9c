"""Answer an aggregate query from samples, within an error bound or a time bound."""

import argparse
from dataclasses import asdict

from airflow_dejavu.cli import explain
from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.inputs import read_text
from airflow_dejavu.cli.output import print_json, print_progress, print_table, print_text, unwind_on_termination
lazy from airflow_dejavu.samples.aggregate_query import MAX_CHARACTERS
lazy from airflow_dejavu.samples.bounds import Bounds
lazy from airflow_dejavu.samples.estimator import estimate_query
lazy from airflow_dejavu.samples.links import Links


def configure_parser(parser: argparse.ArgumentParser) -> None:
    explain.configure_parser(parser)
    parser.add_argument("--error", metavar="SHARE", help="the largest relative error (default: 5%%, without --within)")
    parser.add_argument("--confidence", default="95%", metavar="SHARE", help="of each interval (default: 95%%)")
    parser.add_argument("--within", metavar="TIME", help="the time that it may take, such as 5s")
    parser.add_argument("--allow-stale", action="store_true", help="answer even if the table has changed since")


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    bounds = Bounds.read(arguments.error, arguments.confidence, arguments.within)
    sql = read_text(arguments.file, MAX_CHARACTERS)
    unwind_on_termination()
    host = load_host()
    request = host.build_request(arguments.conn, sql, dict(arguments.var))
    print_progress(f"Estimating {arguments.file} on {arguments.conn}")
    with Links(host, host.load_settings().trial_limit_seconds) as links:
        answer = estimate_query(links, request, bounds, arguments.allow_stale)
    if arguments.json:
        print_json(asdict(answer))
    else:
        print_table(answer.columns, [["NULL" if cell is None else cell for cell in row] for row in answer.rows])
        reached = "" if answer.error is None else f"Within {answer.error:.1%} at {answer.confidence * 100:g}%. "
        print_text("\n".join([f"{reached}From {answer.sample}, in {answer.seconds:.1f} s.", *answer.notes]))
    return 0 if answer.met else 3
