"""Trino, and Presto, from which it was forked."""

from contextlib import suppress

from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.trino import catalog, knobs, metrics, model, node, plan
from airflow_dejavu.engines.trino.fragments import read_fragments
from airflow_dejavu.engines.trino.recovery import TrinoRecovery
from airflow_dejavu.engines.trino.sampling import TrinoSampling
from airflow_dejavu.engines.trino.session import as_trino_session
from airflow_dejavu.errors import EngineError, PlanUnavailableError, translate_explain_errors
from airflow_dejavu.model import Cluster, Plan, Receipt
from airflow_dejavu.script import Statement


class TrinoEngine:
    name = "trino"
    product = "Trino"
    cluster_keys = ()
    heavy_operators = frozenset(
        {
            *plan.DISTRIBUTABLE_JOINS,
            *(plan.BROADCAST + join for join in plan.DISTRIBUTABLE_JOINS),
            *("TableScan", "TableWriter", "RightJoin", "FullJoin", "CrossJoin", "Aggregate", "MarkDistinct"),
            *("Window", "RowNumber", "TopNRanking", "TopNRowNumber", "Sort", "PartialSort", "Unnest"),
        }
    )
    # Without it a plan may show no estimates although its tables have statistics.
    _show_estimates = "collect_plan_statistics_for_all_queries"
    _sorts_new_tables = False

    estimate_stage_resources = staticmethod(model.estimate_stage_resources)
    render_settings = staticmethod(knobs.render_settings)
    build_set_statement = staticmethod(knobs.build_set_statement)
    measure_run = staticmethod(metrics.measure_run)
    summarize_statement = staticmethod(metrics.summarize_statement)
    build_use_statement = staticmethod(catalog.build_use_statement)
    describe_table = staticmethod(catalog.describe_table)
    get_scratch_directories = staticmethod(catalog.get_scratch_directories)
    get_view_definition = staticmethod(catalog.get_view_definition)
    copy_table = staticmethod(catalog.copy_table)
    drop_table = staticmethod(catalog.drop_table)
    capture_query = staticmethod(catalog.capture_query)
    find_user_functions = staticmethod(catalog.find_user_functions)
    compute_checksum = staticmethod(catalog.compute_checksum)
    get_file_stats = staticmethod(catalog.get_file_stats)
    compute_stage_setup = staticmethod(model.compute_stage_setup)
    sampling = TrinoSampling()
    recovery = TrinoRecovery()
    knobs = knobs.KNOBS

    def parse_plan(self, explain_output: str) -> Plan:
        return plan.build_plan(read_fragments(explain_output))

    def explain_statement(self, session: Session, statement: Statement) -> Plan:
        """Of its query alone: planning a write begins it, which leaves a temporary table in a JDBC catalog."""
        sql, has_target = statement.explainable, bool(statement.syntax.writes)
        if has_target and statement.syntax.query_at is None:
            raise PlanUnavailableError.with_summary(
                "EXPLAIN would begin this statement's write, so its plan is read from its first run"
            )
        if has_target and not self._sorts_new_tables:
            sql = f"SELECT * FROM (\n{sql}\n)"  # a subquery loses its ORDER BY too
        self._ask_for_estimates(session)
        with translate_explain_errors():
            [(output,)] = session.execute(f"EXPLAIN (TYPE DISTRIBUTED, FORMAT JSON) {sql}")
            writes_files = has_target and catalog.has_hive_connector(session)
        fragments = read_fragments(output)
        return plan.add_traits(plan.build_plan(fragments, query_only=has_target), fragments, writes_files)

    def validate_statement(self, session: Session, statement: Statement) -> None:
        with translate_explain_errors():
            session.execute(f"EXPLAIN (TYPE VALIDATE) {statement.sql}")

    def discard_metrics(self, receipt: Receipt) -> None:
        """Nothing is written."""

    def describe_server(self, session: Session, address: str, version: str) -> Cluster:
        ours = as_trino_session(session)
        shape = node.parse_node_shape(ours.fetch_node_status()) | {"catalog": ours.catalog}
        return Cluster(self.name, version, address, knobs.read_knob_values(ours.read_properties()), shape)

    def read_blank_receipt(self, session: Session) -> Receipt:
        return {"slot_gb": node.compute_slot_gb(node.parse_node_shape(as_trino_session(session).fetch_node_status()))}

    def open_receipt(self, session: Session, blank: Receipt) -> Receipt:
        self._ask_for_estimates(session)
        return blank or self.read_blank_receipt(session)

    def build_unset_statement(self, key: str) -> str:
        return f"RESET SESSION {key}"

    def get_shadow_settings(self, shadow_queue: str | None) -> dict[str, str]:
        return {}  # there is no cache of results, and the session itself takes the queue

    def _ask_for_estimates(self, session: Session) -> None:
        with suppress(EngineError):  # then sizes are those that a run has read
            session.execute(self.build_set_statement(self._show_estimates, "true"))


class PrestoEngine(TrinoEngine):
    name = "presto"
    product = "Presto"
    _show_estimates = "print_stats_for_non_join_query"
    _sorts_new_tables = True
