"""Spark SQL, through spark-sql or a Thrift Server."""

from collections.abc import Mapping, Sequence

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.functions import get_view_definition
from airflow_dejavu.engines.quoting import build_set_statement, build_use_statement
from airflow_dejavu.engines.spark import catalog, explain, knobs
from airflow_dejavu.engines.spark.demand import estimate_stage_resources
from airflow_dejavu.engines.spark.model import compute_stage_setup
from airflow_dejavu.engines.spark.recovery import SparkRecovery
from airflow_dejavu.engines.spark.sampling import SparkSampling
from airflow_dejavu.errors import DejavuError, translate_explain_errors
from airflow_dejavu.model import Cluster, Plan, Receipt, RunMetrics
from airflow_dejavu.script import Statement
lazy from airflow_dejavu.engines.spark.eventlog import remove_event_log
lazy from airflow_dejavu.engines.spark.metrics import measure_run


class SparkEngine:
    name = "spark"
    product = "Spark SQL"
    cluster_keys = ()
    heavy_operators = frozenset(
        {
            *("Scan", "Write", "Exchange", "BroadcastExchange", "Sort", "Window", "Expand", "Generate"),
            *("HashAggregate", "ObjectHashAggregate", "SortAggregate", "CartesianProduct", "TakeOrderedAndProject"),
            *("BroadcastHashJoin", "BroadcastNestedLoopJoin", "ShuffledHashJoin", "SortMergeJoin"),
        }
    )

    parse_plan = staticmethod(explain.parse_plan)
    compute_stage_setup = staticmethod(compute_stage_setup)
    estimate_stage_resources = staticmethod(estimate_stage_resources)
    build_use_statement = staticmethod(build_use_statement)
    build_set_statement = staticmethod(build_set_statement)
    render_settings = staticmethod(knobs.render_settings)
    describe_table = staticmethod(catalog.describe_table)
    get_scratch_directories = staticmethod(catalog.get_scratch_directories)
    get_view_definition = staticmethod(get_view_definition)
    drop_table = staticmethod(catalog.drop_table)
    capture_query = staticmethod(catalog.capture_query)
    find_user_functions = staticmethod(catalog.find_user_functions)
    compute_checksum = staticmethod(catalog.compute_checksum)
    get_file_stats = staticmethod(catalog.get_file_stats)
    sampling = SparkSampling()
    recovery = SparkRecovery()
    knobs = knobs.KNOBS

    def explain_statement(self, session: Session, statement: Statement) -> Plan:
        with translate_explain_errors():
            rows = session.execute(f"EXPLAIN COST {statement.explainable}")
        return explain.parse_plan("\n".join(row[0] for row in rows), writes=statement.creates_table)

    def validate_statement(self, session: Session, statement: Statement) -> None:
        self.explain_statement(session, statement)

    # The readers of metrics import HTTP and file-system clients, which a production task has no use for.

    def measure_run(self, receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
        return measure_run(receipt, sources)

    def discard_metrics(self, receipt: Receipt) -> None:
        if receipt.get("own_event_logs") and receipt.get("app_id"):
            remove_event_log(receipt["event_logs"], receipt["app_id"])

    def describe_server(self, session: Session, address: str, version: str) -> Cluster:
        properties = _read_properties(session)
        if properties.get("spark.sql.hive.thriftServer.singleSession", "").lower() == "true":
            raise DejavuError("the Thrift Server has one session for all clients, so a setting would reach them all")
        return knobs.describe_cluster(properties, address, version, at_launch=False)

    def read_blank_receipt(self, session: Session) -> Receipt:
        return {}  # a restart changes the application's id

    def open_receipt(self, session: Session, blank: Receipt) -> Receipt:
        properties = _read_properties(session)
        receipt = {"app_id": properties["spark.app.id"], "shared": True}
        if properties.get("spark.eventLog.enabled", "").lower() == "true":
            receipt["event_logs"] = properties.get("spark.eventLog.dir", "/tmp/spark-events")
        if properties.get("spark.ui.enabled", "true").lower() == "true":
            guess = f"http://{properties['spark.driver.host']}:{properties.get('spark.ui.port', 4040)}"
            receipt["ui_url"] = properties.get("spark.driver.appUIAddress", guess)
        return receipt

    def build_unset_statement(self, key: str) -> str:
        return f"RESET {key}"

    def summarize_statement(self, operation_id: str, log: Sequence[str]) -> str:
        return operation_id  # the server makes it the job group

    def get_shadow_settings(self, shadow_queue: str | None) -> dict[str, str]:
        # DESCRIBE abbreviates wide structs, whose fields the checksum needs.
        settings = {"spark.sql.debug.maxToStringFields": "100000"}
        return settings | ({"spark.sql.thriftserver.scheduler.pool": shadow_queue} if shadow_queue else {})

    def copy_table(self, session: Session, source: str, scratch: str) -> None:
        session.execute(f"CREATE TABLE {scratch} LIKE {source}")
        session.execute("SET hive.exec.dynamic.partition.mode=nonstrict")  # so that it can be filled


def _read_properties(session: Session) -> dict[str, str]:
    return {row[0]: row[1] for row in session.execute("SET")}
