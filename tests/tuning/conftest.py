from types import SimpleNamespace

import pytest

from airflow_dejavu.tuning.lookup.decision import look_up
from tests.support.offline import DRIVER, EXECUTOR, PARTITIONS, SPARK, OfflineSpark
from tests.support.tasks import promote_values


@pytest.fixture
def cached(store):
    """The store, after a trial of some other query with the offline plan."""
    spark = OfflineSpark()
    context = spark.create_context(store, "SELECT other, count(*) FROM events GROUP BY other")
    look_up(store, context, lambda: spark)
    profiled = SimpleNamespace(cluster=context.cluster.key, template=context.template)
    promote_values(store, SPARK, profiled, {EXECUTOR: 560, DRIVER: 570, PARTITIONS: 4})
    return store
