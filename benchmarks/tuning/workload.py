"""Twelve nightly tasks. Each writes Parquet tables in the database `mart`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from airflow_dejavu.embedded import tpch
from benchmarks.harness import QUICK, SEED

SCALES = {"small": 0.01 if QUICK else 0.1, "large": 0.1 if QUICK else 1}  # by database
MART = "mart"


@dataclass(frozen=True)
class NightlyTask:
    name: str
    database: str
    queries: Mapping[str, str]  # by the table that each overwrites, in order
    partitions: Mapping[str, str] = field(default_factory=dict)  # the PARTITION clause of a table
    held_out: bool = False  # never looked at while the model was developed

    @property
    def sql(self) -> str:
        return ";\n".join(
            f"INSERT OVERWRITE TABLE {MART}.{table} {self._build_partition_clause(table)}\n{query}"
            for table, query in self.queries.items()
        )

    @property
    def set_up(self) -> list[str]:
        """A table that the script reads again is filled, as by the night before."""
        *staged, (table, query) = self.queries.items()
        filled = [f"CREATE TABLE {MART}.{name} STORED AS PARQUET AS {rows}" for name, rows in staged]
        if table in self.partitions:
            return [*filled, f"CREATE TABLE {MART}.{table} {_PARTITIONED[table]} STORED AS PARQUET"]
        return [*filled, f"CREATE TABLE {MART}.{table} STORED AS PARQUET AS SELECT * FROM ({query}) q LIMIT 0"]

    def _build_partition_clause(self, table: str) -> str:
        return f"PARTITION ({self.partitions[table]})" if table in self.partitions else ""


def _create_tpch_task(number: int, database: str) -> NightlyTask:
    name = f"q{number}_{database}"
    return NightlyTask(name, database, {name: tpch.build_query(number, SEED)})


_PARTITIONED = {
    "lines_by_year": "(orderkey BIGINT, partkey BIGINT, revenue DECIMAL(20, 4), mode STRING, shipped DATE) "
    "PARTITIONED BY (ship_year INT)",
    "wide_sales": "(orderkey BIGINT, customer STRING, segment STRING, part STRING, brand STRING, clerk STRING, "
    "quantity DECIMAL(15, 2), price DECIMAL(15, 2), shipped DATE, remark STRING) PARTITIONED BY (day STRING)",
}

_ETL = (
    NightlyTask(
        "skewed_ranks",
        "small",
        {
            "top_lines": """
                SELECT shop, l_orderkey, l_linenumber, l_extendedprice, place FROM (
                  SELECT shop, l_orderkey, l_linenumber, l_extendedprice, row_number() OVER (
                    PARTITION BY shop ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber) AS place,
                    sum(l_quantity) OVER (PARTITION BY shop) AS sold
                  FROM (SELECT CASE WHEN l_orderkey % 10 < 9 THEN 0 ELSE l_suppkey END AS shop, l_orderkey,
                               l_linenumber, l_extendedprice, l_quantity FROM lineitem) lines_of_shops
                ) ranked WHERE place <= 3 AND sold > 0"""
        },
    ),
    NightlyTask(
        "yearly_partitions",
        "small",
        {
            "lines_by_year": """
                SELECT l_orderkey, l_partkey, l_extendedprice * (1 - l_discount), l_shipmode, l_shipdate,
                       year(l_shipdate) FROM lineitem WHERE l_returnflag <> 'R'"""
        },
        {"lines_by_year": "ship_year"},
    ),
    NightlyTask(
        "wide_sales",
        "small",
        {
            "wide_sales": """
                SELECT l_orderkey, c_name, c_mktsegment, p_name, p_brand, o_clerk, l_quantity, l_extendedprice,
                       l_shipdate, l_comment
                FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey
                JOIN part ON l_partkey = p_partkey"""
        },
        {"wide_sales": "day = '1998-12-01'"},
        held_out=True,
    ),
    NightlyTask(
        "latest_orders",
        "large",
        {
            "latest_orders": """
                SELECT o_custkey, o_orderkey, o_orderdate, o_totalprice, o_comment FROM (
                  SELECT o_custkey, o_orderkey, o_orderdate, o_totalprice, o_comment, row_number() OVER (
                    PARTITION BY o_custkey ORDER BY o_orderdate DESC, o_orderkey) AS age FROM orders
                ) numbered WHERE age = 1"""
        },
        held_out=True,
    ),
    NightlyTask(
        "staged_margins",
        "small",
        {
            "part_margins": """
                SELECT l_partkey AS partkey, l_suppkey AS suppkey,
                       sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity) AS margin
                FROM lineitem JOIN partsupp ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey
                GROUP BY l_partkey, l_suppkey""",
            "nation_margins": f"""
                SELECT n_name, count(*) AS offers, sum(margin) AS margin
                FROM {MART}.part_margins JOIN supplier ON suppkey = s_suppkey JOIN nation ON s_nationkey = n_nationkey
                GROUP BY n_name""",
        },
        held_out=True,
    ),
    NightlyTask(
        "customer_cube",
        "small",
        {
            "customer_cube": """
                SELECT c_mktsegment, o_orderpriority, o_orderstatus, count(DISTINCT o_custkey) AS customers,
                       sum(o_totalprice) AS total
                FROM orders JOIN customer ON o_custkey = c_custkey
                GROUP BY c_mktsegment, o_orderpriority, o_orderstatus WITH CUBE"""
        },
        held_out=True,
    ),
)

TPCH = (*(_create_tpch_task(n, "small") for n in (1, 5, 18)), *(_create_tpch_task(n, "large") for n in (3, 13, 14)))
# The other tuners' tasks: an aggregate, a skewed window, and a join that was held out.
SEARCHED = ("q1_small",) if QUICK else ("q1_small", "skewed_ranks", "customer_cube")
CHORES = (TPCH[0], _ETL[0]) if QUICK else (*TPCH, *_ETL)
