"""Samples on Trino and Presto."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.sampling import Partition, Sampling, compute_version


class TrinoSampling(Sampling):
    name_quote = '"'
    text_type = "varchar"
    divides_whole_numbers = True
    # Lines after "::" list the values that a partition column has.
    plan_noise = re.compile(r"^\W*(?:Estimates:|:: |\w+ version:).*\n?|layout='Optional\[.*?\]'", re.MULTILINE)
    aggregates = frozenset({"Aggregate"})
    sorts = frozenset({"Sort", "PartialSort"})
    opaque = frozenset({"Window", "RowNumber", "TopNRanking", "MarkDistinct", "GroupId", "Unnest", "CrossJoin"})

    def list_partitions(self, session: Session, table: str) -> dict[str, Partition]:
        described = session.execute(f"DESCRIBE {self.quote_table_name(table)}")
        return self._group_files(session, table, [row[0] for row in described if row[2] == "partition key"])

    def compute_fingerprint(self, session: Session, table: str) -> str:
        return compute_version(self._group_files(session, table, ()))

    def create(self, session: Session, scratch: str, columns: Mapping[str, str], query: str) -> None:
        layout = f"format = 'ORC', partitioned_by = ARRAY['{[*columns][-1]}']"
        session.execute(f"CREATE TABLE {scratch} WITH ({layout}) AS {query}")

    def _group_files(self, session: Session, table: str, keys: Sequence[str]) -> dict[str, Partition]:
        """Only a scan shows files. Of ORC and Parquet it reads just the footers. The count shows deleted rows."""
        columns = [self.quote_identifier(key) for key in keys]
        grouped = ", ".join([*columns, '"$path"', '"$file_size"', '"$file_modified_time"'])
        files = f"SELECT {grouped}, count(*) AS dejavu_rows FROM {self.quote_table_name(table)} GROUP BY {grouped}"
        version = 'to_hex(checksum(ROW("$path", "$file_size", "$file_modified_time", dejavu_rows)))'
        values = "".join(f", cast({column} AS varchar)" for column in columns)
        rows = session.execute(
            f'SELECT coalesce(sum("$file_size"), 0), {version}{values} FROM ({files}) GROUP BY ({", ".join(columns)})'
        )
        return {_format_partition_path(keys, row[2:]): Partition(row[0], row[1] or "") for row in rows}


def _format_partition_path(keys: Sequence[str], values: Sequence[str | None]) -> str:
    spelt = ("__HIVE_DEFAULT_PARTITION__" if value is None else quote(value, safe="") for value in values)
    return "/".join(f"{quote(key, safe='')}={value}" for key, value in zip(keys, spelt, strict=True))
