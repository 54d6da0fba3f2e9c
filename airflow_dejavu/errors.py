"""Errors whose message is meant for the user, and descriptions of errors that are safe to store and log."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

# A pattern for Java's error, but not for options such as -XX:OnOutOfMemoryError, which clients print.
JAVA_OUT_OF_MEMORY = "(?<!On)OutOfMemoryError"

# In the engines' messages the class precedes any value, so only the first match before a quote is used.
_ERROR_CODE = re.compile(
    r"(?:^|(?:Exception|Error|query|failed): )\[([A-Z]+(?:[_.][A-Z\d]+)+)\]"  # Spark
    r"|FAILED: \w+ \[(Error \d{5})\]"  # Hive
    r"|Error\(type=[A-Z_]+, name=([A-Z_\d]+),"  # Trino and Presto
)
_JAVA_CLASS = re.compile(
    r"\b(?:javax?|scala|org\.apache|io\.trino|com\.facebook)\.(?:[a-z\d]+\.)*([A-Z][A-Za-z]*(?:Exception|Error))\b"
    r"|FAILED: ([A-Z][A-Za-z]*Exception|Execution Error)\b"
)


class DejavuError(Exception):
    """Says what failed, with which value, and what to do next."""


class ReplayNotAllowedError(DejavuError):
    """A script that must not be replayed in the shadow."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason if line is None else f"line {line}: {reason}")
        self.reason = reason
        self.line = line


class QuotingError(DejavuError):
    """Its message may quote an engine, and so a script or a row. Store and log `describe_error` of it instead."""

    summary = ""  # the part of the message that quotes nothing

    @classmethod
    def with_summary(cls, summary: str, quote: object = "") -> Self:
        error = cls(f"{summary}: {quote}" if quote else summary)
        error.summary = summary
        return error


class PlanUnavailableError(QuotingError):
    """EXPLAIN failed, or its output holds no plan."""


class EngineError(QuotingError):
    """The engine could not be reached, or failed a statement."""


class StatementTimeoutError(EngineError):
    """A statement was stopped at its time limit."""


class SettingRefusedError(DejavuError):
    """The server would not take one of a candidate's settings."""


class MetricsUnavailableError(DejavuError):
    """A run's metrics cannot be read now. They may turn up later."""


class MetricsMissingError(MetricsUnavailableError):
    """A run left none, so waiting will not help."""


class IdentityError(DejavuError):
    """This process cannot log in with the rights that a trial must have."""


class StoreError(DejavuError):
    """The store cannot be opened."""


@contextmanager
def translate_explain_errors() -> Iterator[None]:
    """Around an EXPLAIN, whose failure says nothing of the next statement's unless time has run out."""
    try:
        yield
    except StatementTimeoutError:
        raise
    except EngineError as error:
        no_plan = PlanUnavailableError(str(error))
        no_plan.summary = error.summary
        raise no_plan from error


def find_error_class(message: str) -> str:
    """The engine's error code, or else the Java exception, that `message` names first. Empty if it names neither."""
    if re.search(JAVA_OUT_OF_MEMORY, message):  # Spark and Tez wrap it in exceptions that say less
        return "OutOfMemoryError"
    unquoted = re.split(r"['\"{`]", message, maxsplit=1)[0]
    match = _ERROR_CODE.search(unquoted) or _JAVA_CLASS.search(unquoted)
    return next(filter(None, match.groups())) if match else ""


def describe_error(error: BaseException) -> str:
    """One line that quotes no script, setting or row: our own message, or else only the class of the error."""
    if isinstance(error, QuotingError) and not isinstance(error, StatementTimeoutError):
        error_class = find_error_class(str(error))
        if error.summary:
            return f"{error.summary} ({error_class})" if error_class else error.summary
        return f"the engine reported {error_class or 'an error'}"
    # `orig` is the store's driver's error, which has no statement.
    if isinstance(error, DejavuError | TimeoutError | ImportError) or hasattr(error, "orig"):
        return str(getattr(error, "orig", error)).strip().partition("\n")[0] or type(error).__name__
    name = type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        return f"{name}: {error.strerror}"
    frames = traceback.extract_tb(error.__traceback__)
    own_frames = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parent)]
    return f"{name} at {Path(own_frames[-1].filename).name}:{own_frames[-1].lineno}" if own_frames else name
