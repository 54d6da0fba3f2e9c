"""The command line. Each command is a module with `configure` and `run`, which imports what it needs when run."""

import argparse
import io
import sys

from airflow_dejavu.cli import (
    advise,
    audit,
    cache,
    demo,
    doctor,
    estimate,
    explain,
    init,
    key,
    pause,
    profile,
    report,
    resume,
    run,
    samples,
    signature,
    view,
)
from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import add_json, discard_output, escape_control_characters
from airflow_dejavu.errors import DejavuError

__all__ = ["DESCRIPTION", "add_commands", "dispatch_command"]

DESCRIPTION = "Tune nightly SQL tasks by recognising the stages of their plans"

_COMMANDS = (
    demo,
    view,
    init,
    doctor,
    audit,
    signature,
    explain,
    run,
    profile,
    report,
    advise,
    cache,
    samples,
    estimate,
    pause,
    resume,
    key,
)


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(module.__name__.rpartition(".")[2], help=summary, description=summary)
        module.configure_parser(command)
        add_json(command)
        command.set_defaults(dejavu_command=module.run_command)


def dispatch_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.dejavu_command(arguments, load_host)
    except DejavuError as error:
        print(escape_control_characters(f"dejavu: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        discard_output()
        return 141
    except Exception as error:
        from sqlalchemy.exc import DBAPIError

        if not isinstance(error, DBAPIError):
            raise
        print(
            escape_control_characters(f"dejavu: the store failed: {error.orig}\nRun `dejavu doctor`."), file=sys.stderr
        )
        return 1
    return status
