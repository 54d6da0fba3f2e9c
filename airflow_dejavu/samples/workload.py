"""Which tables the recorded tasks and ad-hoc questions read, by which columns, and how often."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Cluster, Endpoint, Request
from airflow_dejavu.samples.links import get_warehouse_key
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.script import parse_script
from airflow_dejavu.script.blocks import Source, parse_blocks
from airflow_dejavu.store import Store
from airflow_dejavu.store.samples import QueryShapeRecord

_RECENT_SECONDS = 35 * 86400  # so that a monthly task counts
_PLAIN_TABLE = re.compile(r"\w+\.\w+", re.ASCII)


@dataclass
class TableDemand:
    """On one table."""

    warehouse: str
    table: str
    endpoints: list[Endpoint] = field(default_factory=list)  # through which it is read, the busiest first
    shapes: Counter[Shape] = field(default_factory=Counter)


def record_query_shape(store: Store, cluster: Cluster, request: Request, source: Source, shape: Shape) -> None:
    if _PLAIN_TABLE.fullmatch(source.table):
        columns = {role: sorted(names) for role, names in asdict(shape).items()}
        store.families.record_query_shape(
            QueryShapeRecord(get_warehouse_key(cluster), source.table, request.endpoint, columns, 1)
        )


def collect_recent_demands(store: Store) -> list[TableDemand]:
    since = time.time() - _RECENT_SECONDS
    reads = list(_collect_task_shapes(store, since))
    for asked in store.families.list_query_shapes(since):
        shape = Shape(**{role: frozenset(names) for role, names in asked.columns.items()})
        reads.append((asked.times, asked.warehouse, asked.source, asked.endpoint, shape))
    demands: dict[tuple[str, str], TableDemand] = {}
    for times, warehouse, table, endpoint, shape in sorted(reads, key=lambda read: -read[0]):
        demand = demands.setdefault((warehouse, table), TableDemand(warehouse, table))
        demand.shapes[shape] += times
        if endpoint not in demand.endpoints:
            demand.endpoints.append(endpoint)
    return list(demands.values())


def _collect_task_shapes(store: Store, since: float) -> Iterator[tuple[int, str, str, Endpoint, Shape]]:
    cluster_of = cache(store.cache.get_cluster)
    for key, request, times in store.families.list_scripts(since):
        cluster = cluster_of(key)
        with suppress(DejavuError):
            script = parse_script(request.sql, cluster.engine, request.variables, request.database)
            for block in (block for statement in script.tunable for block in parse_blocks(statement, script.dialect)):
                for source in block.sources:
                    if _PLAIN_TABLE.fullmatch(source.table):
                        yield (
                            times,
                            get_warehouse_key(cluster),
                            source.table,
                            request.endpoint,
                            Shape.from_block(block, source),
                        )
