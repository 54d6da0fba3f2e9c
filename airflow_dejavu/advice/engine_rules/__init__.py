"""What the checks know of each engine's settings, beyond its knobs."""

from airflow_dejavu.advice.engine_rules.base import EngineAdviceRules
from airflow_dejavu.advice.engine_rules.hive import HiveAdviceRules
from airflow_dejavu.advice.engine_rules.spark import SparkAdviceRules
from airflow_dejavu.advice.engine_rules.trino import TrinoAdviceRules
from airflow_dejavu.model import Cluster

__all__ = ["EngineAdviceRules", "create_advice_rules"]

_BY_ENGINE: dict[str, type[EngineAdviceRules]] = {
    "hive": HiveAdviceRules,
    "spark": SparkAdviceRules,
    "trino": TrinoAdviceRules,
    "presto": TrinoAdviceRules,
}


def create_advice_rules(cluster: Cluster) -> EngineAdviceRules:
    return _BY_ENGINE.get(cluster.engine, EngineAdviceRules)(cluster)
