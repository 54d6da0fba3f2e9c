"""Samples on Hive."""

import re
from collections.abc import Mapping
from types import MappingProxyType

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.hive.catalog import list_file_totals, use_table_database
from airflow_dejavu.engines.hive.sizes import format_partition_spec
from airflow_dejavu.engines.hive.types import format_ddl_type
from airflow_dejavu.engines.sampling import Partition, Sampling, compute_version
from airflow_dejavu.errors import EngineError

_OF_FILES = ("location", "totalNumberFiles", "totalFileSize", "maxFileSize", "minFileSize", "lastUpdateTime")


class HiveSampling(Sampling):
    settings = MappingProxyType(
        {
            "hive.compute.query.using.stats": "false",
            "hive.exec.dynamic.partition.mode": "nonstrict",
            "hive.explain.user": "false",  # the short form hides masks
            "hive.stats.column.autogather": "false",
        }
    )
    plan_noise = re.compile(r"^\s*(?:Statistics|DagId|DagName):.*\n?", re.MULTILINE)
    aggregates = frozenset({"GroupBy"})
    sorts = ()  # its sorts shrink to the heap that they are given
    opaque = frozenset({"PTF", "UDTF", "Transform"})

    def list_partitions(self, session: Session, table: str) -> dict[str, Partition]:
        whole = self._list_files(session, table)
        if whole["partitioned"] != "true":
            return {"": _build_partition(whole)}
        paths = [row[0] for row in session.execute(f"SHOW PARTITIONS {self.quote_table_name(table)}")]
        with use_table_database(session, table):
            return {path: self._describe_partition(session, table, format_partition_spec(path)) for path in paths}

    def compute_fingerprint(self, session: Session, table: str) -> str:
        """Hive adds up the files of all partitions in one call."""
        whole = self._list_files(session, table)
        paths = (
            session.execute(f"SHOW PARTITIONS {self.quote_table_name(table)}") if whole["partitioned"] == "true" else []
        )
        return compute_version(_build_partition(whole), [row[0] for row in paths])

    def create(self, session: Session, scratch: str, columns: Mapping[str, str], query: str) -> None:
        # CREATE TABLE AS cannot partition before Hive 4.
        *stored, last = (f"{self.quote_identifier(name)} {format_ddl_type(kind)}" for name, kind in columns.items())
        session.execute(
            f"CREATE TABLE {scratch} ({', '.join(stored)}) PARTITIONED BY ({last}) STORED AS ORC "
            "TBLPROPERTIES ('transactional'='false', 'external.table.purge'='TRUE')"
        )
        session.execute("SET hive.cbo.enable=false")  # it may copy rand() into each place that uses its value
        session.execute(f"INSERT OVERWRITE TABLE {scratch} PARTITION ({[*columns][-1]}) {query}")

    def _describe_partition(self, session: Session, table: str, partition: str) -> Partition:
        """The time in its listing is that of the table's directory if that is later, so the metastore's is taken."""
        described = session.execute(f"DESCRIBE FORMATTED {self.quote_table_name(table)} PARTITION ({partition})")
        written = [str(row[-1]).strip() for row in described if "transient_lastDdlTime" in str(row)]
        return _build_partition(self._list_files(session, table, partition) | {"lastUpdateTime": " ".join(written)})

    def _list_files(self, session: Session, table: str, partition: str = "") -> dict[str, str]:
        listing = list_file_totals(session, self.quote_table_name(table), partition)
        if "partitioned" not in listing or not listing.get("totalFileSize", "0").isdigit():
            raise EngineError.with_summary(f"Hive could not list the files of {table}")
        return listing


def _build_partition(listing: Mapping[str, str]) -> Partition:
    return Partition(int(listing.get("totalFileSize", 0)), compute_version(*map(listing.get, _OF_FILES)))
