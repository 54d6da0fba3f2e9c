"""Print the signatures of saved EXPLAIN output, offline."""

import argparse
from pathlib import Path

from airflow_dejavu.cli.inputs import read_text
from airflow_dejavu.cli.output import print_json, print_table
from airflow_dejavu.errors import DejavuError, PlanUnavailableError
lazy from airflow_dejavu.engines import load_engine
lazy from airflow_dejavu.signature import compute_signature

_MAX_CHARACTERS = 50_000_000


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="saved output: "
        "Spark's EXPLAIN COST, Hive's EXPLAIN FORMATTED, or a distributed plan of Trino's or Presto's",
    )
    parser.add_argument("--engine", required=True, help="spark, hive, trino or presto")


def run_command(arguments: argparse.Namespace, load_host: object) -> int:
    engine = load_engine(arguments.engine)
    try:
        signed = {
            stage.name: compute_signature(stage)
            for stage in engine.parse_plan(read_text(arguments.file, _MAX_CHARACTERS))
        }
    except PlanUnavailableError as error:
        raise DejavuError(f"{arguments.file}: {error}") from error
    if arguments.json:
        print_json(
            [{"stage": name, "magnitude": s.magnitude, "operators": dict(s.operators)} for name, s in signed.items()]
        )
    else:
        print_table(["stage", "signature"], signed.items())
    return 0
