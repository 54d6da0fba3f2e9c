"""SparkSqlOperator, tuned."""

from functools import partial
from typing import Any

from airflow.providers.apache.spark.operators.spark_sql import SparkSqlOperator

from airflow_dejavu.provider.operator import Tuned, execute_tuned
lazy from airflow_dejavu.clients.spark_sql import SparkSqlRunner
lazy from airflow_dejavu.engines.spark.knobs import KNOBS
lazy from airflow_dejavu.engines.spark.launch import Launch
lazy from airflow_dejavu.model import Endpoint, Request
lazy from airflow_dejavu.provider.hooks.spark_sql import SparkSqlHookClient
lazy from airflow_dejavu.provider.host import AirflowHost


class TunedSparkSqlOperator(Tuned, SparkSqlOperator):
    """Takes every parameter of SparkSqlOperator, and those of Tuned.

    :param dejavu_planning_conn_id: a Thrift Server on the same catalog, on which a script never seen before is
        planned, so that its first run can be a hit. Defaults to `[dejavu] planning_conn_id`.
    """

    _client: Any = None
    _runner: Any = None

    def __init__(self, *, dejavu_planning_conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dejavu_planning_conn_id = dejavu_planning_conn_id

    def execute(self, context: Any) -> None:
        execute_tuned(self, context, self._describe, lambda server: self._runner, partial(super().execute, context))

    def on_kill(self) -> None:
        self._killed = True
        if self._client and self._client.process:
            self._client.kill()
        else:
            super().on_kill()

    def _describe(self, host: AirflowHost) -> Request:
        self._client = client = SparkSqlHookClient(self._get_hook(), self.log)
        launch = Launch(client.get_arguments(), host.load_settings().own_event_logs)
        self._runner = SparkSqlRunner(client, launch)
        properties = launch.task_properties
        relevant = {key: value for key, value in properties.items() if key in KNOBS or key.startswith("spark.sql.")}
        options = {"arguments": launch.arguments, "had_connection": host.has_connection(self._conn_id)}
        return Request(client.read_script(), Endpoint("spark-sql", self._conn_id, options), relevant, properties)
