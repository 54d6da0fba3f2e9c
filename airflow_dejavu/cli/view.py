"""Open the cache view on a demo's results, in a throwaway Airflow on this machine."""

import argparse
from pathlib import Path

from airflow_dejavu.cli.inputs import create_integer_parser
from airflow_dejavu.cli.output import print_json, print_progress, print_text, unwind_on_termination
from airflow_dejavu.errors import DejavuError
lazy from airflow_dejavu.demo.viewer import start_viewer


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="FOLDER", help="as given to `dejavu demo --folder`")
    parser.add_argument(
        "--port", type=create_integer_parser(65535), help="on the loopback address (default: a free one)"
    )


def run_command(arguments: argparse.Namespace, load_host: object) -> int:
    if not (store := arguments.directory.absolute() / "dejavu.db").is_file():
        raise DejavuError(
            f"{arguments.directory} holds no dejavu.db; run `dejavu demo --folder {arguments.directory}` first"
        )

    unwind_on_termination()
    print_progress("Starting Airflow's API server, which takes about half a minute")
    with start_viewer(store, arguments.port) as (login, server):
        if arguments.json:
            print_json(login)
        else:
            print_text("Open {url} and log in as {user} with the password {password}".format(**login))
        print_progress("Ctrl-C stops it.")
        raise DejavuError(f"Airflow's API server ended by itself, with status {server.wait()}")
