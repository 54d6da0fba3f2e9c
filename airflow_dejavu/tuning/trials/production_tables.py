"""Where production keeps the rows that a trial's outputs should equal."""

import re
from typing import NamedTuple

from airflow_dejavu.script import Replay, Script
from airflow_dejavu.script.syntax import WriteMode


class ProductionTable(NamedTuple):
    table: str
    where: str  # empty for the whole table


def find_production_tables(script: Script, replay: Replay) -> list[ProductionTable]:
    """One for each output; none unless the script replaces whole tables or single static partitions."""
    tables = {scratch: table for table, scratch in replay.redirects.items()}
    candidates = [_find_production_table(script, tables.get(scratch, "")) for scratch in replay.outputs]
    return [table for table in candidates if table] if all(candidates) else []


def _find_production_table(script: Script, table: str) -> ProductionTable | None:
    writes = [
        (write, statement.creates_table)
        for statement in script.statements
        for write in statement.syntax.writes
        if write.table == table and write.effect is not WriteMode.MAINTAIN
    ]
    if any(write.whole or creates for write, creates in writes):
        return ProductionTable(table, "")
    replaced = [write for write, _ in writes if write.effect is not WriteMode.CREATE]
    if len(replaced) != 1 or replaced[0].effect is not WriteMode.OVERWRITE or not (pairs := replaced[0].where):
        return None
    if not all(re.fullmatch(r"\w+", column) and re.fullmatch(r"[\w .:-]+", value) for column, value in pairs):
        return None
    return ProductionTable(table, " AND ".join(f"`{column}` = '{value}'" for column, value in sorted(pairs)))
