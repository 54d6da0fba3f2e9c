"""The four clients through which a task reaches a real Spark or Hive, each with a way to run out of memory."""

import itertools
import json
import math
import os
import subprocess
from abc import ABC, abstractmethod
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

from airflow.providers.apache.hive.operators.hive import HiveOperator
from airflow.providers.apache.spark.operators.spark_sql import SparkSqlOperator
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from pyhive import hive

from airflow_dejavu import TunedHiveOperator, TunedSparkSqlOperator, TunedSQLOperator
from airflow_dejavu.embedded import conda
from airflow_dejavu.embedded.spark import MASTER
from airflow_dejavu.engines.hive import knobs as hive_knobs
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.engines.spark import knobs as spark_knobs

# With about 30 MB for hash tables, a join that fits in each of 16 partitions does not fit in one of 2.
SMALL_THRIFT_SERVER = {
    "spark.memory.fraction": "0.02",
    "spark.buffer.pageSize": "1m",
    "spark.sql.shuffle.partitions": "16",
    "spark.sql.adaptive.enabled": "false",
    "spark.ui.enabled": "true",
}

_day_numbers = itertools.count()


def create_database_name():
    """Dates are no part of a template, so one script is the same template in each of these databases."""
    return f"resume_{date(2001, 1, 1) + timedelta(next(_day_numbers)):%Y%m%d}"


def build_hive_faults_jar(directory):
    return _compile_faults(conda.install_java(8) / "bin", directory / "faults.jar", directory / "classes")


def build_faults_jar(spark):
    jar, classes, tools = (
        spark.directory / "faults.jar",
        spark.directory / "faults",
        Path(spark.env["JAVA_HOME"], "bin"),
    )
    if not jar.exists():
        [hadoop] = Path(spark.env["SPARK_HOME"], "jars").glob("hadoop-client-api-*.jar")
        sources = [Path(__file__).with_name("HungryFileSystem.java")]
        subprocess.run([tools / "javac", "-cp", hadoop, "-d", classes, *sources], check=True)
        _compile_faults(tools, jar, classes)
    return jar


def _compile_faults(java_bin, jar, classes):
    source = Path(__file__).with_name("Faults.java")
    classes.mkdir(exist_ok=True)
    subprocess.run([java_bin / "javac", "-d", classes, source], check=True)
    subprocess.run([java_bin / "jar", "cf", jar, "-C", classes, "."], check=True)
    return jar


class Channel(ABC):
    """Every table has an integer column n."""

    engine_name: str
    small_setup: dict  # under which a heavy query runs out of memory
    preamble = ()
    table_format = ""
    stall_grace_seconds = 20

    def __init__(self, server, env):
        self.server, self.env = server, env

    @abstractmethod
    def create_task(self, statements, is_tuned=True): ...

    @abstractmethod
    def build_query(self, table, is_heavy, expression="n"):
        """Of `expression` over `table`. Only a literal differs if it is heavy, so its template and rows do not."""

    @abstractmethod
    def build_load(self, table, rows):
        """A statement that gives an empty table these rows."""

    @contextmanager
    def open_session(self):
        with self.server.open_session(math.inf) as session:
            yield session

    def create_databases(self, names, tables):
        """`tables` has each one's rows; None makes an empty one that is partitioned by d."""
        with self.open_session() as session:
            self.fill_databases(session, names, tables)

    def fill_databases(self, session, names, tables):
        for name in names:
            session.execute(f"CREATE DATABASE {name}")
            for table, rows in tables.items():
                partitions = "PARTITIONED BY (d STRING)" if rows is None else ""
                session.execute(f"CREATE TABLE {name}.{table} (n INT) {self.table_format} {partitions}")
                if rows:
                    session.execute(self.build_load(f"{name}.{table}", rows))

    def prepare_planning(self, name, tables):
        """A database on the server that plans this channel's scripts."""
        self.create_databases([name], tables)

    def add_jar_for_planning(self, jar):
        """Planning executes no ADD JAR, but a Thrift Server keeps a jar for all its sessions."""
        with self.open_session() as session:
            session.execute(f"ADD JAR {jar}")

    def read_databases(self, names):
        """For each, the sorted rows of each table, as text. A Thrift Server lists a name between two other columns."""
        with self.open_session() as session:
            return [
                {
                    table: sorted(tuple(map(str, row)) for row in session.execute(f"SELECT * FROM {name}.{table}"))
                    for table in (row[len(row) // 2] for row in session.execute(f"SHOW TABLES IN {name}"))
                }
                for name in names
            ]


class SparkChannel(Channel):
    engine_name, table_format = "spark", "USING parquet"

    def build_load(self, table, rows):
        return f"INSERT INTO {table} VALUES {', '.join(f'({row})' for row in rows)}"


class ThriftChannel(SparkChannel):
    small_setup = frozendict({spark_knobs.PARTITIONS.name: 2})
    stall_grace_seconds = 4

    def __init__(self, thrift, pushes_xcom=True):
        """On Spark 3, the stock operator fails when it fetches a command's result for the XCom."""
        self.pushes_xcom = pushes_xcom
        super().__init__(thrift.server, {"AIRFLOW_CONN_ENGINE": f"hiveserver2://127.0.0.1:{thrift.port}/default"})

    def create_task(self, statements, is_tuned=True):
        return _create_sql_task(statements, is_tuned, do_xcom_push=self.pushes_xcom)

    def build_query(self, table, is_heavy, expression="n"):
        """Only the second of two tasks fails, so the first has committed its files by then."""
        length = f"if(pmod(hash(id), 2) = 1, {50_000 if is_heavy else 1}, 1)"
        payload = f"SELECT id, repeat(cast(id % 10 AS string), {length}) AS text FROM range(0, 1024, 1, 2)"
        return (
            f"SELECT /*+ SHUFFLE_HASH(payload) */ {expression} + 0 * length(text) AS n "
            f"FROM {table} JOIN ({payload}) payload ON id = pmod(n, 1024L)"
        )


class SparkSqlChannel(SparkChannel):
    small_setup = frozendict({spark_knobs.EXECUTOR_MEMORY.name: spark_knobs.EXECUTOR_MEMORY.floor})

    def __init__(self, spark, thrift):
        env = {name: value for name, value in spark.env.items() if not name.startswith("AIRFLOW")}
        self.planner = ThriftChannel(thrift)
        env |= self.planner.env | {"AIRFLOW__DEJAVU__PLANNING_CONN_ID": "engine"}
        super().__init__(spark.create_spark_sql("--master", "local[2]"), env)
        self.conf = {"spark.task.maxFailures": "1"}

    def create_task(self, statements, is_tuned=True):
        operator = TunedSparkSqlOperator if is_tuned else SparkSqlOperator
        return operator(task_id="task", sql=";\n".join(statements), master=MASTER, conf=dict(self.conf), retries=0)

    def build_query(self, table, is_heavy, expression="n"):
        length = f"octet_length(repeat('x', {400_000_000 if is_heavy else 1} + 0 * n))"
        return f"SELECT {expression} + 0 * {length} AS n FROM {table}"

    def prepare_planning(self, name, tables):
        self.planner.create_databases([name], tables)

    def add_jar_for_planning(self, jar):
        self.planner.add_jar_for_planning(jar)


class HiveChannel(Channel):
    """With `has_small_master`, a resumed run needs a new session."""

    engine_name = "hive"
    preamble = ("SET tez.am.task.max.failed.attempts=1", "SET hive.query.reexecution.enabled=false")

    def __init__(self, cluster, is_beeline, has_small_master=False):
        address = {"host": cluster.host, "port": cluster.port, "schema": "default"}
        env = {
            "PATH": f"{cluster.bin}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_CONN_ENGINE": json.dumps(address | {"conn_type": "hiveserver2"}),
            "AIRFLOW_CONN_BEELINE": json.dumps(address | {"conn_type": "hive_cli", "extra": {"use_beeline": True}}),
            "AIRFLOW__DEJAVU__YARN_URL": cluster.yarn_url,
        }
        super().__init__(HiveServer2("embedded", lambda: hive.connect(cluster.host, cluster.port)), env)
        self.cluster, self.is_beeline = cluster, is_beeline
        knobs = [hive_knobs.TEZ_CONTAINER, *([hive_knobs.TEZ_MASTER] if has_small_master else [])]
        self.small_setup = {knob.name: knob.floor for knob in knobs}

    def create_task(self, statements, is_tuned=True):
        if not self.is_beeline:
            return _create_sql_task(statements, is_tuned)
        operator = TunedHiveOperator if is_tuned else HiveOperator
        return operator(task_id="task", hive_cli_conn_id="beeline", hql=";\n".join(statements), retries=0)

    def build_query(self, table, is_heavy, expression="n"):
        return (
            f"SELECT {expression} + 0 * length(repeat('x', {140_000_000 if is_heavy else 1} + 0 * n)) AS n FROM {table}"
        )

    def build_load(self, table, rows):
        file = self.cluster.directory / "tmp" / "rows.txt"
        file.write_text("".join(f"{row}\n" for row in rows))
        return f"LOAD DATA LOCAL INPATH '{file}' INTO TABLE {table}"


def _create_sql_task(statements, is_tuned, **options):
    operator = TunedSQLOperator if is_tuned else SQLExecuteQueryOperator
    return operator(task_id="task", conn_id="engine", sql=list(statements), retries=0, **options)
