"""`dejavu …` and `airflow dejavu …`: the same commands, with Airflow as their host."""

import argparse
import gc
import logging
import sys
from typing import Any

lazy from airflow.cli.cli_config import ActionCommand, Arg

from airflow_dejavu import cli
from airflow_dejavu.cli.output import reserve_standard_output
lazy from airflow_dejavu.provider.host import CommandLineHost


def main() -> None:
    parser = argparse.ArgumentParser(prog="dejavu", description=cli.DESCRIPTION)
    cli.add_commands(parser)
    _run_command(parser.parse_args())


def get_airflow_commands() -> list[Any]:
    class OurCommands(Arg):
        def add_to_parser(self, parser: argparse.ArgumentParser) -> None:
            cli.add_commands(parser)

    return [ActionCommand("dejavu", cli.DESCRIPTION, _run_command, [OurCommands(("command",))])]  # type: ignore[no-untyped-call]


def _run_command(arguments: argparse.Namespace) -> None:
    sys.exit(cli.dispatch_command(arguments, _load_host))


def _load_host() -> CommandLineHost:
    reserve_standard_output()
    gc.disable()  # importing Airflow makes many objects that all stay, and each collection would walk them again
    gc.freeze()
    gc.enable()
    for chatty in ("alembic", "pyhive"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    return CommandLineHost()
