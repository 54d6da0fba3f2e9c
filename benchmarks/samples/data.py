"""A year of orders with skewed columns, and the queries that are asked of it."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import QUICK, SEED

ROWS = 1_200_000 if QUICK else 60_000_000
_MONTHS, _CITIES, _PRODUCTS, _CUSTOMERS = 12, 200, 5_000, 3_000_000
_DEVICES = {"phone": 0.7, "desktop": 0.22, "tablet": 0.07, "tv": 0.009, "watch": 0.0009, "car": 0.0001}
_CHANNELS = {"search": 0.5, "direct": 0.3, "mail": 0.15, "partner": 0.05}
_COLUMNS = (
    "city string, device string, channel string, customer bigint, product int, quantity int, "
    "price double, discount double, seconds double, month int"
)


class Query(NamedTuple):
    kinds: tuple[str, ...]  # of its aggregates, which follow its key
    aggregates: str
    where: str = "1 = 1"
    key: str = ""
    tables: str = "orders"

    @property
    def sql(self) -> str:
        selected, grouped = (f"{self.key}, ", f" GROUP BY {self.key}") if self.key else ("", "")
        return f"SELECT {selected}{self.aggregates} FROM {self.tables} WHERE {self.where}{grouped}"


def build_workload() -> list[Query]:
    rng, joined = random.Random(SEED), "orders JOIN products ON id = product"
    price, seconds, city = rng.randrange(15, 30), rng.randrange(30, 60), f"city {rng.randrange(8, 20)}"
    return [
        Query(("count", "sum", "avg"), "count(*), sum(price), avg(seconds)", f"price > {price}"),
        Query(("count", "avg"), "count(*), avg(price)", key="city"),
        Query(("sum",), "sum(price * quantity * (1 - discount))", f"seconds > {seconds}", "city"),
        Query(("quantile",), "median(price)", key="city"),
        Query(("count", "sum"), "count(*), sum(quantity)", f"price > {price}", "device"),
        Query(("avg", "arithmetic"), "avg(seconds), sum(price * discount) / sum(price)", key="device"),
        Query(("quantile", "quantile"), "median(seconds), percentile(seconds, 0.9)", key="device"),
        Query(("sum", "avg"), "sum(price), avg(quantity)", f"city = '{city}'"),
        Query(("count", "sum", "avg"), "count(*), sum(price * quantity), avg(discount)", "quantity < 4", "month"),
        Query(("arithmetic",), f"100 * count_if(seconds > {seconds}) / count(*)", key="channel"),
        Query(("arithmetic", "arithmetic"), "sum(price) / sum(quantity), avg(price) - avg(quantity)", key="month"),
        Query(("count", "sum"), "count(*), sum(price * quantity)", key="category", tables=joined),
        Query(("avg",), "avg(price)", "category IN ('c0', 'c1', 'c2')", "channel", joined),
    ]


NEVER_RUN = (
    "SELECT customer, sum(price) AS spent, count(*) FROM orders WHERE month <= 3 "
    "GROUP BY customer ORDER BY spent DESC LIMIT 10",
    "SELECT city, product, avg(seconds) AS waited FROM orders WHERE month <= 3 AND price > 80 AND quantity > 3 "
    "GROUP BY city, product ORDER BY waited DESC LIMIT 10",
    "SELECT category, channel, sum(price) FROM orders JOIN products ON id = product WHERE month <= 3 "
    "AND device = 'tablet' GROUP BY category, channel",
)


def generate_tables(directory: Path) -> list[str]:
    """Gives the statements that declare the tables."""
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda month: _write_month(directory / "orders" / f"month={month}", month), range(1, _MONTHS + 1))
        )
    (directory / "products").mkdir(exist_ok=True)
    products = {"id": np.arange(_PRODUCTS, dtype="int32"), "category": [f"c{n % 8}" for n in range(_PRODUCTS)]}
    pq.write_table(pa.table(products), directory / "products" / "all.parquet")
    return [
        f"CREATE TABLE orders ({_COLUMNS}) USING parquet PARTITIONED BY (month) LOCATION '{directory / 'orders'}'",
        "ALTER TABLE orders RECOVER PARTITIONS",
        f"CREATE TABLE products (id int, category string) USING parquet LOCATION '{directory / 'products'}'",
        "CREATE DATABASE dejavu_scratch",
    ]


def _write_month(directory: Path, month: int) -> None:
    rng, rows = np.random.default_rng([SEED, month]), ROWS // _MONTHS

    def draw_indexes(weights: object) -> np.ndarray:
        bounds = np.cumsum(weights)  # type: ignore[call-overload]
        return np.searchsorted(bounds / bounds[-1], rng.random(rows)).astype("int32")

    city, device = draw_indexes(np.arange(1, _CITIES + 1) ** -2.5), draw_indexes([*_DEVICES.values()])
    columns = {
        "city": pa.DictionaryArray.from_arrays(city, [f"city {number}" for number in range(_CITIES)]),
        "device": pa.DictionaryArray.from_arrays(device, [*_DEVICES]),
        "channel": pa.DictionaryArray.from_arrays(draw_indexes([*_CHANNELS.values()]), [*_CHANNELS]),
        "customer": (_CUSTOMERS * rng.random(rows) ** 3).astype("int64"),
        "product": (_PRODUCTS * rng.random(rows) ** 4).astype("int32"),
        "quantity": rng.geometric(0.45, rows).astype("int32"),
        "price": rng.lognormal(3 + 0.1 * (city % 5) + 0.01 * month, 0.8).round(2),
        "discount": rng.integers(0, 31, rows) / 100,
        "seconds": rng.lognormal(4 + 0.2 * device, 1.0).round(1),
    }
    directory.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), directory / "all.parquet", row_group_size=1_250_000, store_schema=False)
