"""Rotate the key that encrypts the store."""

import argparse

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import add_json, print_json, print_text

_ROTATE = "re-encrypt the store with the first key of [dejavu] encryption_key, or else with a new key in the key file"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    rotate = parser.add_subparsers(required=True, metavar="ACTION").add_parser(
        "rotate", help=_ROTATE, description=_ROTATE
    )
    rotate.add_argument("--discard-unreadable", action="store_true", help="delete the values whose key is lost")
    add_json(rotate, default=argparse.SUPPRESS)


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    result = load_host().store().rotate_key(arguments.discard_unreadable)
    if arguments.json:
        print_json(result._asdict())
    else:
        print_text(f"Re-encrypted {result.reencrypted} values, and discarded {result.discarded}.")
    return 0
