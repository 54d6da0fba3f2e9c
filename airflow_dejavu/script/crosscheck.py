"""A second opinion on what a replayed statement writes, from a parser that is not ours."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

lazy from sqlglot import exp

_MAX_CHARACTERS = 200_000  # sqlglot takes seconds per megabyte


def find_targets_with_sqlglot(sql: str, dialect: str) -> set[str]:
    """The tables and directories that sqlglot sees written. Empty where it builds no tree."""
    if len(sql) > _MAX_CHARACTERS:
        return set()
    # Imported here because production tasks import this package, and never replay.
    import sqlglot

    try:
        with _suppress_logging():
            trees = sqlglot.parse(sql, read=dialect)
    except Exception:  # noqa: BLE001  (on text it does not know, it also raises errors that are not its own)
        return set()
    targets = set()
    for tree in filter(None, trees):
        for write in tree.find_all(exp.Insert, exp.Create, exp.Delete, exp.Update, exp.Merge):
            if isinstance(write, exp.Create) and write.kind != "TABLE":
                continue
            target = write.this.this if isinstance(write.this, exp.Schema) else write.this
            if isinstance(target, exp.Table):
                targets.add(".".join(part.name for part in target.parts).lower())
            elif isinstance(target, exp.Directory):
                targets.add(target.name)
    return targets


@contextmanager
def _suppress_logging() -> Iterator[None]:
    """It logs a warning, with the SQL, for each statement that it cannot parse."""

    def drop_record(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("sqlglot")
    logger.addFilter(drop_record)
    try:
        yield
    finally:
        logger.removeFilter(drop_record)
