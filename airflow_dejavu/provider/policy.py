"""A cluster policy that covers stock operators, once `[dejavu] cover_stock_operators` is set."""

import logging
from functools import cache
from typing import Any

from airflow.policies import hookimpl

import airflow_dejavu

log = logging.getLogger(__name__)

# By name, so that no provider is imported for this. Subclasses may do anything, and are left alone.
_TUNED = {
    "airflow.providers.apache.hive.operators.hive.HiveOperator": "TunedHiveOperator",
    "airflow.providers.apache.spark.operators.spark_sql.SparkSqlOperator": "TunedSparkSqlOperator",
    "airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator": "TunedSQLOperator",
}


@hookimpl
def task_policy(task: Any) -> None:
    try:
        mapped = getattr(task, "is_mapped", False)
        stock: type = task.operator_class if mapped else type(task)
        if (covering := _create_tuned_subclass(stock)) is not None:
            object.__setattr__(task, "operator_class" if mapped else "__class__", covering)
    except Exception as error:  # noqa: BLE001 - an exception in a policy stops the DAG from loading
        log.warning("dejavu does not cover %s: %r", task, error)


@cache
def _create_tuned_subclass(stock: type) -> type | None:
    """It keeps the stock name, by which the UI and lineage know the operator."""
    from airflow.providers.common.compat.sdk import conf

    tuned = _TUNED.get(f"{stock.__module__}.{stock.__name__}")
    if tuned is None or not conf.getboolean("dejavu", "cover_stock_operators", fallback=False):
        return None
    attributes = {"__module__": stock.__module__, "dejavu_covered": True}
    return type(stock.__name__, (getattr(airflow_dejavu, tuned),), attributes)
