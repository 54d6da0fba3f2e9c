"""Files and variables that users name on the command line."""

import argparse
import getpass
import os
from collections.abc import Callable
from pathlib import Path

from airflow_dejavu.errors import DejavuError


def read_text(file: Path, max_characters: int) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(max_characters + 1)
    except UnicodeDecodeError as error:
        raise UnreadableFileError(file, "it is not UTF-8; save it as UTF-8") from error
    except OSError as error:
        raise UnreadableFileError(file, str(error.strerror)) from error
    if "\0" in text:
        raise UnreadableFileError(file, "it holds NUL bytes; save it as UTF-8")
    if len(text) > max_characters:
        raise UnreadableFileError(file, f"it is longer than the limit of {max_characters:,} characters")
    return text


class UnreadableFileError(DejavuError):
    def __init__(self, file: Path, cause: str) -> None:
        self.reason = f"cannot be read: {cause}"
        super().__init__(f"{file} {self.reason}")


def get_actor_name() -> str:
    """Who is recorded as having acted."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # in a container, the user may have no name
        return f"user {os.getuid()}"


def create_integer_parser(most: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most:,}")
        return int(text)

    return parse_integer


def add_variables(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--var", action="append", default=[], type=_parse_variable, metavar="K=V", help="a value for ${K}; repeatable"
    )


def _parse_variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("its value is not of the form NAME=VALUE")
    return name, value
