"""Stop all tuning and all trials, from each task's next look-up on."""

import argparse

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.inputs import get_actor_name
from airflow_dejavu.cli.output import print_json, print_text


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(paused=True)


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    load_host().store().set_paused(arguments.paused, get_actor_name())
    if arguments.json:
        print_json({"paused": arguments.paused})
    else:
        print_text("Tasks run as stock until `dejavu resume`." if arguments.paused else "Tuning has resumed.")
    return 0
