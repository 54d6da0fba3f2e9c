"""Samples on Spark."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from types import MappingProxyType

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.quoting import parse_partition_path
from airflow_dejavu.engines.sampling import Partition, Sampling, compute_version
from airflow_dejavu.errors import EngineError

_ONE_TASK = "/*+ COALESCE(1) */"
_Listing = list[tuple[str, int, str]]  # each directory, its bytes, and a digest of its files


class SparkSampling(Sampling):
    settings = MappingProxyType({"spark.sql.maxMetadataStringLength": "100000"})
    one_task_hint = _ONE_TASK
    plan_noise = re.compile(r"#\d+|plan_id=\d+|\(\d+ paths\)|@[0-9a-f]+")
    aggregates = frozenset({"HashAggregate", "ObjectHashAggregate", "SortAggregate"})
    sorts = frozenset({"Sort", "ShuffledHashJoin"})
    opaque = frozenset({"Expand", "Generate", "Window"})

    def list_partitions(self, session: Session, table: str) -> dict[str, Partition]:
        session.execute(
            f"REFRESH TABLE {self.quote_table_name(table)}"
        )  # a session remembers the files that it has listed
        return self._read_partitions(session, table, trusting=False)

    def compute_fingerprint(self, session: Session, table: str) -> str:
        return compute_version(sorted(self._read_partitions(session, table, trusting=True).items()))

    def create(self, session: Session, scratch: str, columns: Mapping[str, str], query: str) -> None:
        last = [*columns][-1]
        # CREATE TABLE AS could turn CHAR into STRING, which compares differently.
        declared = ", ".join(f"{self.quote_identifier(name)} {kind}" for name, kind in columns.items())
        session.execute(f"CREATE TABLE {scratch} ({declared}) USING parquet PARTITIONED BY ({last})")
        session.execute(f"INSERT INTO {scratch} SELECT /*+ REBALANCE({last}) */ * FROM ({query}) drawn")

    def plan(self, session: Session, query: str) -> str:
        plan = super().plan(session, query)
        if "== Physical Plan ==" not in plan:  # a failed EXPLAIN returns its error as rows
            raise EngineError(plan.removeprefix("Error occurred during query planning:").strip())
        return plan

    def _read_partitions(self, session: Session, table: str, trusting: bool) -> dict[str, Partition]:
        """`trusting` asks where a partition is, a round trip each, only if scans do not read its usual directory."""
        described = _describe_by_label(session, self.quote_table_name(table))
        root = described.get("Location", "").rstrip("/")
        if not root:
            raise EngineError.with_summary(f"{table} has no location")
        if "# Partition Information" not in described:
            return {"": _build_partition(_list_files(session, root))}
        below: dict[str, _Listing] = defaultdict(list)
        for entry in _list_files(session, root):
            directory = entry[0]
            while len(directory) > len(root):
                below[directory].append(entry)
                directory = directory.rpartition("/")[0]
        partitions, paths = {}, [row[0] for row in session.execute(f"SHOW PARTITIONS {self.quote_table_name(table)}")]
        scanned = (
            self._find_scanned_directories(session, table, parse_partition_path(paths[0])[0][0])
            if trusting and paths
            else set()
        )
        for path in paths:
            directory = f"{root}/{path}"
            if directory not in scanned:
                pairs = parse_partition_path(path)
                values = ", ".join(
                    f"{self.quote_identifier(column)} = {_format_literal(value)}" for column, value in pairs
                )
                directory = _describe_by_label(session, f"{self.quote_table_name(table)} PARTITION ({values})")[
                    "Location"
                ].rstrip("/")
            partitions[path] = _build_partition(
                below[directory] if directory.startswith(f"{root}/") else _list_files(session, directory)
            )
        return partitions

    def _find_scanned_directories(self, session: Session, table: str, column: str) -> set[str]:
        """As far as a plan lists them, which it does only under a condition on a partition column."""
        always = f"coalesce(length(cast({self.quote_identifier(column)} AS string)), 0) >= 0"
        plan = "\n".join(
            row[0] for row in session.execute(f"EXPLAIN SELECT 1 FROM {self.quote_table_name(table)} WHERE {always}")
        )
        listed = re.search(r"InMemoryFileIndex(?:\(\d+ paths\))?\[(.*?)(?:\]|\.\.\.), PartitionFilters", plan)
        return set(listed[1].split(", ")) if listed else set()


def _describe_by_label(session: Session, context: str) -> dict[str, str]:
    """The first of each label: a partition's own location comes before its table's."""
    rows = [row for row in session.execute(f"DESCRIBE TABLE EXTENDED {context}") if len(row) > 1]
    details = next((number for number, row in enumerate(rows) if not row[0] or row[0].startswith("# ")), 0)
    return {row[0].strip(): (row[1] or "").strip() for row in reversed(rows[details:])}


def _list_files(session: Session, directory: str) -> _Listing:
    """Without opening a file."""
    pattern = _format_literal(re.sub(r"[\\{}\[\]*?]", r"\\\g<0>", directory))
    try:
        session.execute(
            "CREATE OR REPLACE TEMPORARY VIEW dejavu_files USING binaryFile "
            f"OPTIONS (path {pattern}, recursiveFileLookup 'true')"
        )
    except EngineError as error:
        if "Path does not exist" in str(error):
            return []
        raise
    rows = session.execute(
        "SELECT regexp_replace(path, '/[^/]*$', ''), sum(length), bit_xor(xxhash64(path, length, modificationTime)) "
        f"FROM (SELECT {_ONE_TASK} path, length, modificationTime FROM dejavu_files) GROUP BY 1"
    )
    return [(name, int(size), str(digest)) for name, size, digest in rows]


def _build_partition(listing: _Listing) -> Partition:
    return Partition(sum(size for _, size, _ in listing), compute_version(sorted(listing)))


def _format_literal(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("${", "$\\u007b")  # or it would be taken for a variable
