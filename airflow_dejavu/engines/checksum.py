"""An order-free checksum of a table, computed by the engine."""

from collections.abc import Callable
from dataclasses import dataclass

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.quoting import quote_identifier
from airflow_dejavu.errors import EngineError
from airflow_dejavu.model import Checksum, TableFacts


@dataclass(frozen=True)
class ChecksumDialect:
    """The SQL fragments of a checksum in one dialect."""

    quote: str
    text: str  # the type
    floats: tuple[str, ...]
    row_hash: str  # of the texts listed in {}, as a bigint


HIVE_AND_SPARK = ChecksumDialect(
    "`", "string", ("float", "double"), "cast(conv(substr(md5(concat('', {})), 1, 15), 16, 10) AS bigint)"
)


def prefix_length(text: str, spelling: ChecksumDialect = HIVE_AND_SPARK) -> str:
    """SQL for `text` in a form that stays unambiguous when concatenated, also if it is NULL."""
    # A digest of each value would do too, but takes most of a trial on Hive.
    return f"coalesce(concat(cast(length({text}) AS {spelling.text}), ':', {text}), 'null')"


def compute_table_checksum(
    session: Session,
    table: str,
    facts: TableFacts | None,
    as_text: Callable[[str, str], str],
    add_up_here: bool = False,
    where: str = "",
    spelling: ChecksumDialect = HIVE_AND_SPARK,
) -> Checksum:
    """`as_text(expression, type)` gives SQL for a string that is equal exactly when two values are.

    Floats cannot be hashed, as their last digits depend on the order of summation. They are summed instead,
    weighted by the hash of the rest of their row, so that a value in the wrong row shows.
    """
    if facts is None:
        raise EngineError.with_summary(f"the trial did not create {table}")
    source = f"{table} WHERE {where}" if where else table
    fields: list[str] = []
    floats: list[str] = []
    for column in facts.columns:
        name = quote_identifier(column.name, spelling.quote)
        if column.type in spelling.floats:
            special = f"cast({name} AS {spelling.text}) IN ('NaN', 'Infinity', '-Infinity')"
            text = f"CASE WHEN {special} THEN cast({name} AS {spelling.text}) WHEN {name} IS NOT NULL THEN 'finite' END"
            floats.append(f"CASE WHEN NOT {special} THEN cast({name} AS double) END AS f{len(floats)}")
        else:
            text = as_text(name, column.type)
        fields.append(prefix_length(text, spelling))
    row_hash = spelling.row_hash.format(", ".join(fields))
    # Positive and negative parts are summed apart: a total near zero has no meaningful relative error.
    parts = [
        f"coalesce((1 + (h % 1000) / 1e3) * greatest({sign}f{number}, 0e0), 0e0) AS p{number}{side}"
        for number in range(len(floats))
        for sign, side in (("", "a"), ("-", "b"))
    ]
    terms = (
        f"SELECT {', '.join(['h', *parts])} FROM (SELECT {', '.join([f'{row_hash} AS h', *floats])} FROM {source}) t"
    )
    if add_up_here:
        rows = session.execute(terms)
        sums = (sum(float(row[1 + number]) for row in rows) for number in range(len(parts)))
        return Checksum(len(rows), (str(sum(int(row[0]) for row in rows)),), tuple(sums))
    totals = ["count(*)", f"cast(coalesce(sum(cast(h AS decimal(28, 0))), 0) AS {spelling.text})"]
    totals += [f"coalesce(sum({part.rpartition(' ')[2]}), 0e0)" for part in parts]
    [(count, exact, *approximate)] = session.execute(f"SELECT {', '.join(totals)} FROM ({terms}) terms")
    return Checksum(int(count), (str(exact),), tuple(map(float, approximate)))
