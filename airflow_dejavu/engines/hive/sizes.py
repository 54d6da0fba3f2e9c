"""The bytes that a statement really reads. A plan's own "Data size" is an estimate, often several times off."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.hive.catalog import list_file_totals, use_table_database
from airflow_dejavu.engines.hive.operators import TableScan
from airflow_dejavu.engines.quoting import parse_partition_path, quote_identifier, quote_table_name

_NO_TABLE = "_dummy_table"  # what a query without FROM scans
_SAMPLED_PARTITIONS = 12  # each takes a round trip and a directory listing


class InputSizes:
    """Sizes the scans of one statement from its files, as statistics may be missing or stale."""

    def __init__(self, session: Session, sql: str) -> None:
        self._session, self._sql = session, sql
        inputs = json.loads("".join(row[0] for row in session.execute(f"EXPLAIN DEPENDENCY {sql}")))
        self._tables = [
            table["tablename"].replace("@", ".")
            for table in inputs["input_tables"]
            if table["tabletype"] != "VIRTUAL_VIEW"
        ]
        self._partitions: dict[str, list[str]] = defaultdict(list)
        for partition in inputs["input_partitions"]:
            database, table, path = partition["partitionName"].split("@", 2)
            self._partitions[f"{database}.{table}"].append(path)
        self._known: dict[str, int | None] = {}

    def __call__(self, scan: TableScan) -> int | None:
        if scan.alias == _NO_TABLE:
            return 0
        table = scan.table or self._resolve_alias(scan.alias)
        if table is None:
            return scan.estimated_bytes
        if table not in self._known:
            self._known[table] = self._measure(table)
        return self._known[table]

    def _resolve_alias(self, alias: str) -> str | None:
        for table in self._tables:
            name = table.partition(".")[2]
            aliased = rf"\b{re.escape(name)}`?\s+(as\s+)?`?{re.escape(alias)}\b"
            if len(self._tables) == 1 or name == alias or re.search(aliased, self._sql, re.IGNORECASE):
                return str(table)
        return None

    def _measure(self, table: str) -> int | None:
        name = quote_table_name(table)
        if paths := sorted(self._partitions[table]):
            sample = _sample_evenly(paths)
            with use_table_database(self._session, table):
                sizes = [self._get_bytes(name, format_partition_spec(path)) for path in sample]
            return None if None in sizes else sum(filter(None, sizes)) * len(paths) // len(sample)
        described = self._session.execute(f"DESCRIBE {name}")
        if any(row[0].startswith("# Partition Information") for row in described):
            return 0  # every partition was pruned
        return self._get_bytes(name)

    def _get_bytes(self, table: str, partition: str = "") -> int | None:
        size = list_file_totals(self._session, table, partition).get("totalFileSize", "")
        return int(size) if size.isdigit() else None


def _sample_evenly(paths: Sequence[str]) -> Sequence[str]:
    """Evenly, from the first to the last."""
    if len(paths) <= _SAMPLED_PARTITIONS:
        return paths
    return [paths[step * (len(paths) - 1) // (_SAMPLED_PARTITIONS - 1)] for step in range(_SAMPLED_PARTITIONS)]


def format_partition_spec(path: str) -> str:
    """From day=2027-01-02/kind=a%2Fb to what PARTITION (...) takes."""
    return ", ".join(
        f"{quote_identifier(column)}={_format_literal(value)}" for column, value in parse_partition_path(path)
    )


def _format_literal(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
