"""TPC-H tables on the cluster."""

from contextlib import closing
from pathlib import Path

from pyhive import hive

from airflow_dejavu.embedded import tpch
from airflow_dejavu.embedded.hive.cluster import HiveCluster

_STORAGE = {"tbl": "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'", "parquet": "STORED AS PARQUET"}


def load_tpch(cluster: HiveCluster, scale: float, database: str = "tpch", format: tpch.Format = "tbl") -> None:
    """Generate the data in the cluster's directory and declare it as external tables, replacing any of those names."""
    data = tpch.generate_tables(cluster.directory / "data" / f"tpch-{scale:g}-{format}", scale, format)
    with closing(hive.connect(cluster.host, cluster.port)) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(f"CREATE DATABASE IF NOT EXISTS `{database}`")
        for table, columns in tpch.TABLES.items():
            cursor.execute(f"DROP TABLE IF EXISTS `{database}`.`{table}`")
            cursor.execute(
                f"CREATE EXTERNAL TABLE `{database}`.`{table}` ({columns}) {_STORAGE[format]} "
                f"LOCATION '{(data / table).as_uri()}' TBLPROPERTIES ({_format_statistics(data / table)})"
            )


def _format_statistics(directory: Path) -> str:
    sizes = [file.stat().st_size for file in directory.iterdir()]
    return f"'numFiles'='{len(sizes)}', 'totalSize'='{sum(sizes)}'"
