"""A Spark cluster that only plans, for tests of the loop that need no engine."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.spark.knobs import describe_cluster
from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.tuning.context import TuningContext

SPARK = load_engine("spark")
EXECUTOR, DRIVER, PARTITIONS = "spark.executor.memory", "spark.driver.memory", "spark.sql.shuffle.partitions"
OVERWRITE = "INSERT OVERWRITE TABLE daily SELECT k, count(*) FROM events GROUP BY k"
APPEND = OVERWRITE.replace("OVERWRITE", "INTO")

PLAN = """== Optimized Logical Plan ==
Aggregate [k#1], [k#1, count(1) AS n#2L], Statistics(sizeInBytes=612.0 EiB)
+- Relation spark_catalog.default.events[k#1] parquet, Statistics(sizeInBytes={size})

== Physical Plan ==
AdaptiveSparkPlan isFinalPlan=false
+- HashAggregate(keys=[k#1], functions=[count(1)])
   +- Exchange hashpartitioning(k#1, 200), ENSURE_REQUIREMENTS, [plan_id=15]
      +- HashAggregate(keys=[k#1], functions=[partial_count(1)])
         +- {extra} [k#1]
            +- FileScan parquet spark_catalog.default.events[k#1] Batched: true
Execute InsertIntoHadoopFsRelationCommand
"""  # its last line gives it a sink, and is no node of the tree


@dataclass
class OfflineSpark:
    size: str = "200.0 MiB"
    extra: str = "Project"
    properties: dict = field(default_factory=dict)
    at_launch: bool = True
    executed: list = field(default_factory=list)
    receipt: dict = field(default_factory=dict)

    def identify(self, after=()):
        properties = {"spark.master": "yarn", EXECUTOR: "4g", DRIVER: "2g"} | self.properties
        return SPARK, describe_cluster(properties, "offline", "4.0.0", self.at_launch)

    @contextmanager
    def open_session(self, deadline, launch=None, shadow_queue=None):
        yield self

    def execute(self, sql):
        self.executed.append(sql)
        return [(PLAN.format(size=self.size, extra=self.extra),)]

    def create_context(self, store, sql=OVERWRITE, **settings):
        return TuningContext.from_server(create_request(sql, **settings), self, store)


def create_request(sql=OVERWRITE, **settings):
    return Request(sql, Endpoint("spark-sql", "spark"), settings)
