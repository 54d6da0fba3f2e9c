"""Undo `pause`."""

import argparse

from airflow_dejavu.cli.pause import run_command

__all__ = ["configure_parser", "run_command"]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(paused=False)
