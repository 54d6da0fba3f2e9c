"""Predicted against measured hit rates of a real LLAP daemon's cache.

One sequence of queries runs on a fresh daemon at each of three cache sizes. The reads that were recorded at each size
then predict the hit rate at all three.
"""

import json
import math
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import NamedTuple

from pyhive import hive

from airflow_dejavu.embedded.hive import HiveCluster, hive_cluster, llap_daemon, load_tpch
from airflow_dejavu.engines import Session, load_engine
from airflow_dejavu.engines.hive.cache_reads import CacheRead, Trace, extract_reads
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.model import MB, Plan, Receipt
from airflow_dejavu.script import parse_script
from benchmarks.harness import QUICK, SEED, Ledger

SCALE = 0.02 if QUICK else 0.3
CACHES_MB = (66, 512) if QUICK else (66, 128, 512)
NIGHTS = 1 if QUICK else 3
YEARS = range(1992, 1999)

# Reports on recent years, whose columns overlap, and a join.
NIGHTLY = (
    "SELECT l_returnflag, l_linestatus, sum(l_quantity), avg(l_extendedprice) FROM items WHERE year = 1997 "
    "GROUP BY l_returnflag, l_linestatus",
    "SELECT sum(l_extendedprice * l_discount) FROM items WHERE year = 1997 AND l_quantity < 24",
    "SELECT l_shipmode, max(l_comment), sum(l_tax) FROM items WHERE year = 1997 GROUP BY l_shipmode",
    "SELECT count(*) FROM items WHERE year = 1998 AND l_comment LIKE '%special%'",
    "SELECT l_shipmode, sum(l_extendedprice), max(l_partkey) FROM items GROUP BY l_shipmode",
    "SELECT o_orderpriority, max(o_comment), sum(o_totalprice) FROM sales GROUP BY o_orderpriority",
    "SELECT o_orderpriority, sum(l_quantity) FROM items JOIN sales ON l_orderkey = o_orderkey "
    "WHERE year = 1998 AND o_totalprice > 400000 GROUP BY o_orderpriority",
)
# Each night it reads another old year.
BACKFILL = (
    "SELECT max(l_orderkey + l_partkey + l_suppkey), sum(l_quantity + l_extendedprice + l_discount + l_tax), "
    "max(l_commitdate), max(l_receiptdate), max(l_shipinstruct), max(l_comment) FROM items WHERE year = {year}"
)


class Recording(NamedTuple):
    plans: Mapping[int, Plan]
    receipt: Receipt

    @property
    def reads(self) -> list[CacheRead]:
        return list(extract_reads(self.plans, self.receipt))

    @property
    def hit_rate(self) -> float:
        """From Hive's exact counters, not from the reads that predictions start from."""
        hit, missed = (self.sum_counter(counter) for counter in ("CACHE_HIT_BYTES", "CACHE_MISS_BYTES"))
        return hit / (hit + missed)

    def sum_counter(self, counter: str) -> int:
        dags = (dag for note in self.receipt["statements"].values() for dag in note["dags"])
        return sum(dag["counters"].get(counter, 0) for dag in dags)

    def sum_storage_bytes(self, night: int) -> int:
        own = (read for read in self.reads if read.statement // (len(NIGHTLY) + 1) == night)
        return sum(read.profile.storage_bytes or 0 for read in own)


def generate_queries() -> Iterator[str]:
    rng = random.Random(SEED)
    for year in rng.sample(YEARS[:5], NIGHTS):
        yield from rng.sample([*NIGHTLY, BACKFILL.format(year=year)], len(NIGHTLY) + 1)


@contextmanager
def open_daemon_session(cluster: HiveCluster, cache_mb: int) -> Iterator[Session]:
    with llap_daemon(cluster, cache_mb) as settings:
        connect = partial(hive.connect, cluster.host, cluster.port, database="tpch", configuration=dict(settings))
        with HiveServer2("embedded", connect).open_session(math.inf) as session:
            yield session


def load_tables(cluster: HiveCluster) -> int:
    """Line items by year, uncompressed, and orders with ORC's default ZLIB. Returns their bytes."""
    load_tpch(cluster, SCALE)
    engine = load_engine("hive")
    with open_daemon_session(cluster, CACHES_MB[0]) as session:
        columns = ", ".join(f"{name} {kind}" for name, kind, *_ in session.execute("DESCRIBE lineitem"))
        inserts = (
            f"INSERT OVERWRITE TABLE items PARTITION (year={y}) SELECT * WHERE year(l_shipdate) = {y}" for y in YEARS
        )
        for statement in (
            "SET hive.stats.column.autogather=false",
            "DROP TABLE IF EXISTS items",
            "DROP TABLE IF EXISTS sales",
            f"CREATE TABLE items ({columns}) PARTITIONED BY (year INT) STORED AS ORC "
            "TBLPROPERTIES ('orc.compress'='NONE')",
            f"FROM lineitem {' '.join(inserts)}",
            "CREATE TABLE sales STORED AS ORC AS SELECT * FROM orders",
        ):
            session.execute(statement)
        return sum(engine.get_file_stats(session, f"tpch.{table}").bytes for table in ("items", "sales"))


def record_reads(cluster: HiveCluster, cache_mb: int) -> tuple[Mapping[int, Plan], Receipt]:
    engine, queries = load_engine("hive"), list(generate_queries())
    with open_daemon_session(cluster, cache_mb) as session:
        planned = {
            sql: engine.explain_statement(session, parse_script(sql, "hive").statements[0]) for sql in set(queries)
        }
        for index, sql in enumerate(queries):
            session.run(index, sql, {"hive.query.results.cache.enabled": "false"})
    return {index: planned[sql] for index, sql in enumerate(queries)}, session.receipt


def main() -> None:
    ledger = Ledger("llap")
    with ExitStack() as running:
        cluster = cache(lambda: running.enter_context(hive_cluster(ledger.directory / f"hive-{SCALE}")))
        data_bytes = ledger.get_or_measure(["load", SCALE], lambda: load_tables(cluster()))
        recordings = {}
        for mb in random.Random(SEED).sample(CACHES_MB, len(CACHES_MB)):
            key = ["record", mb, SCALE, list(generate_queries())]
            recordings[mb] = Recording(
                *ledger.get_or_measure(key, partial(lambda size: record_reads(cluster(), size), mb))
            )

    measured = {mb: recordings[mb].hit_rate for mb in CACHES_MB}
    predicted, errors = {}, []
    for recorded_at in CACHES_MB:
        recording = recordings[recorded_at]
        trace = Trace(recording.reads, recorded_at * MB, recording.receipt["daemon"])
        rates = {mb: trace.simulate_hit_rate(mb * MB) for mb in CACHES_MB}
        errors += [abs(rates[mb] - measured[mb]) for mb in CACHES_MB]
        predicted[f"recorded_at_{recorded_at}_mb"] = {mb: round(rate, 3) for mb, rate in rates.items()}
        print(f"recorded at {recorded_at} MB: {len(trace.reads)} scans", file=sys.stderr)
    report = {
        "hit_rate_error": round(max(errors), 3),
        "mean_hit_rate_error": round(sum(errors) / len(errors), 3),
        # The baseline takes the hit rate to be the same at every size.
        "baseline_hit_rate_error": round(max(measured.values()) - min(measured.values()), 3),
        "measured": {mb: round(rate, 3) for mb, rate in measured.items()},
        "predicted": predicted,
        "storage_bytes_cold": {mb: recordings[mb].sum_storage_bytes(0) for mb in CACHES_MB},
        "storage_bytes_warm": {mb: recordings[mb].sum_storage_bytes(NIGHTS - 1) for mb in CACHES_MB},
        "data_bytes": data_bytes,
        "data_bytes_in_cache": recordings[max(CACHES_MB)].sum_counter("ALLOCATED_BYTES"),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
