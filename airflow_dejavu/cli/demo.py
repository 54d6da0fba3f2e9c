"""Run the whole loop on an embedded engine, in a few minutes."""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from airflow_dejavu.cli.output import print_json, print_progress, print_table, print_text, unwind_on_termination
from airflow_dejavu.errors import DejavuError
lazy from airflow_dejavu.demo import run_demo


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--engine", choices=["spark", "hive"], default="spark")
    parser.add_argument(
        "--folder",
        dest="directory",
        metavar="DIR",
        type=Path,
        help="keep the data, the store and the logs in this empty directory",
    )


def run_command(arguments: argparse.Namespace, load_host: object) -> int:
    unwind_on_termination()
    with ExitStack() as stack:
        directory = arguments.directory or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dejavu-demo-")))
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise DejavuError(f"{directory} is not an empty directory; choose another")
        result = run_demo(arguments.engine, directory.absolute(), print_progress)
    if arguments.json:
        print_json(asdict(result))
    else:
        rows = [
            (number, n.tasks, n.hits, n.misses, f"{n.cost_gb_s:.0f}", f"{n.seconds:.0f}", f"{n.trial_seconds:.0f}")
            for number, n in enumerate(result.nights, 1)
        ]
        print_table(["night", "tasks", "hits", "misses", "cost, GB·s", "seconds", "trial seconds"], rows)
        saving = 1 - result.nights[-1].cost_gb_s / result.nights[0].cost_gb_s
        print_text(f"The last night cost {saving:.0%} less than the first, which ran on the generous baseline.")
        print_text(f"A query never seen before was a {'hit' if result.unseen.hits else 'miss'} on its first run.")
        print_text("Every tuned output equals the untuned one." if result.outputs_equal else "OUTPUTS DIFFER.")
    _print_view_command(arguments.directory, print_progress if arguments.json else print_text)
    return 0 if result.outputs_equal else 1


def _print_view_command(directory: Path | None, say: Callable[[str], None]) -> None:
    if directory is None:
        say("To see a demo's results in Airflow, run it with --folder DIR, and then `dejavu view DIR`.")
    else:
        program = Path(sys.executable).with_name("dejavu")  # the environment need not be on the user's PATH
        command = [str(program) if program.exists() else "dejavu", "view", str(directory.absolute())]
        say(f"To see these results in Airflow, run:\n  {shlex.join(command)}")
