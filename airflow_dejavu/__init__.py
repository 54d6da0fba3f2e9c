"""Tunes nightly SQL tasks by recognising the stages of their plans."""

from importlib import import_module

# Lazy, so that the command line starts without Airflow and no user needs another engine's provider.
_EXPORTS = {
    "RunMetricsSensor": "sensor",
    "TunedHiveCliHook": "hive",
    "TunedHiveOperator": "hive",
    "TunedSQLOperator": "sql",
    "TunedSparkSqlOperator": "spark_sql",
    "estimate": "estimate",
    "profiling_dag": "nightly",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.provider.{_EXPORTS[name]}"), name)
