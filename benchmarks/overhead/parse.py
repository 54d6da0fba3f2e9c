"""Parsing a DAG of 500 tasks, in a process forked from one that has loaded Airflow, as the DAG processor does."""

import multiprocessing
import os
import time
from pathlib import Path

_STOCK = """
from airflow.providers.apache.hive.operators.hive import HiveOperator as Hive
from airflow.providers.apache.spark.operators.spark_sql import SparkSqlOperator as Spark
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql
"""
_TUNED = "from airflow_dejavu import TunedHiveOperator as Hive, TunedSparkSqlOperator as Spark, TunedSQLOperator as Sql"
_TASKS = """
from airflow.sdk import DAG

with DAG("large", default_args={"retries": 2}):
    earlier = []
    for number in range(500):
        name, sql = f"task_{number}", f"INSERT OVERWRITE TABLE t{number} SELECT * FROM s WHERE day = '{{{{ ds }}}}'"
        task = Hive(task_id=name, hql=sql) if number % 3 == 0 else (Spark, Sql)[number % 3 - 1](task_id=name, sql=sql)
        earlier >> task
        earlier = [task] * (number % 10 < 9)
"""
ARMS = ("stock", "tuned", "policy")


def time_parsing(arm: str, directory: Path) -> float:
    """The file's imports, building the DAG, the policies, and serialising it."""
    from airflow.dag_processing.dagbag import DagBag
    from airflow.serialization.serialized_objects import DagSerialization

    file = directory / f"{arm}.py"
    file.write_text((_TUNED if arm == "tuned" else _STOCK) + _TASKS)
    fork = multiprocessing.get_context("fork")
    answers = fork.SimpleQueue()

    def parse_file() -> None:
        os.environ["AIRFLOW__DEJAVU__COVER_STOCK_OPERATORS"] = str(arm == "policy")
        started = time.perf_counter()
        DagSerialization.to_dict(DagBag(file).dags["large"])
        answers.put(time.perf_counter() - started)

    child = fork.Process(target=parse_file)
    child.start()
    child.join()
    assert child.exitcode == 0
    return answers.get()
