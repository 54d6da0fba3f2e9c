"""Hive on Tez, with or without LLAP, or on MapReduce."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.functions import get_view_definition
from airflow_dejavu.engines.hive import capture, catalog, configuration, knobs, llap, plan
from airflow_dejavu.engines.hive.demand import estimate_stage_resources
from airflow_dejavu.engines.hive.explain import explain_statement, plan_document
from airflow_dejavu.engines.hive.knobs import ALLOCATION_STEP, JAVA_OPTIONS
from airflow_dejavu.engines.hive.log import Note, parse_operation_log
from airflow_dejavu.engines.hive.model import compute_stage_setup
from airflow_dejavu.engines.hive.recovery import HiveRecovery
from airflow_dejavu.engines.hive.sampling import HiveSampling
from airflow_dejavu.engines.quoting import build_set_statement, build_use_statement
from airflow_dejavu.errors import EngineError, translate_explain_errors
from airflow_dejavu.model import Cluster, Knob, Receipt, RunMetrics
from airflow_dejavu.script import Statement


class HiveEngine:
    name = "hive"
    product = "Apache Hive"
    cluster_keys: Collection[str] = (configuration.ENGINE, llap.MODE, llap.VERTEX_MODE)
    heavy_operators: Collection[str] = frozenset(
        {
            *("TableScan", "FileSink", "ReduceSink", "HashTableSink", "ColumnarWriter", "DynamicPartition"),
            *("GroupBy", "Join", "MapJoin", "MergeJoin", "SortedMergeBucketMapJoin", "PTF", "UDTF", "Transform"),
            "CollectingAggregate",
        }
    )

    parse_plan = staticmethod(plan.parse_plan)
    explain_statement = staticmethod(explain_statement)
    compute_stage_setup = staticmethod(compute_stage_setup)
    estimate_stage_resources = staticmethod(estimate_stage_resources)
    build_use_statement = staticmethod(build_use_statement)
    build_set_statement = staticmethod(build_set_statement)
    render_settings = staticmethod(knobs.render_settings)
    build_unset_statement = staticmethod(configuration.build_unset_statement)
    describe_table = staticmethod(catalog.describe_table)
    get_scratch_directories = staticmethod(catalog.get_scratch_directories)
    get_view_definition = staticmethod(get_view_definition)
    copy_table = staticmethod(catalog.copy_table)
    drop_table = staticmethod(catalog.drop_table)
    capture_query = staticmethod(capture.capture_query)
    find_user_functions = staticmethod(catalog.find_user_functions)
    compute_checksum = staticmethod(catalog.compute_checksum)
    get_file_stats = staticmethod(catalog.get_file_stats)
    sampling = HiveSampling()
    recovery = HiveRecovery()
    knobs: Mapping[str, Knob] = knobs.KNOBS

    def validate_statement(self, session: Session, statement: Statement) -> None:
        with translate_explain_errors():
            plan_document(session, statement.sql)

    def measure_run(self, receipt: Receipt, sources: Mapping[str, str]) -> RunMetrics:
        # It imports an HTTP client, which a production task has no use for.
        from airflow_dejavu.engines.hive.metrics import measure_run

        return measure_run(receipt, sources)

    def discard_metrics(self, receipt: Receipt) -> None:
        """Hive writes nothing for our sake."""

    def describe_server(self, session: Session, address: str, version: str) -> Cluster:
        return configuration.describe_cluster(configuration.read_settings(session), address, version)

    def open_receipt(self, session: Session, blank: Receipt) -> Receipt:
        with suppress(EngineError):  # a server may forbid it; YARN still knows the cost
            session.execute("SET hive.tez.exec.print.summary=true")
        return blank or self.read_blank_receipt(session)

    def read_blank_receipt(self, session: Session) -> Receipt:
        settings = configuration.read_settings(session)
        sizes = (ALLOCATION_STEP, *(knob.name for knob in JAVA_OPTIONS))
        daemon = llap.select_daemon_settings(settings)
        return {
            "memory": {key: settings[key] for key in sizes},
            "shared_masters": configuration.shares_masters(settings),
            **({"daemon": daemon} if daemon else {}),
        }

    def summarize_statement(self, operation_id: str, log: Sequence[str]) -> Note:
        return parse_operation_log(log)

    def get_shadow_settings(self, shadow_queue: str | None) -> dict[str, str]:
        queues = dict.fromkeys(("tez.queue.name", "mapreduce.job.queuename"), shadow_queue) if shadow_queue else {}
        return {"hive.query.results.cache.enabled": "false", **queues}
