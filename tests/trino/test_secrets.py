"""Markers in a task's text, parameters and rows, through the whole loop."""

import pytest
from airflow.sdk.log import mask_secret

from airflow_dejavu import TunedSQLOperator
from tests.support.leaks import FieldViewer, create_loop, every_store

pytestmark = pytest.mark.trino


@every_store
def test_no_marker_leaves_its_task(request, store_kind, sql, connect):
    loop = create_loop(request, store_kind)
    schema = f"cards_{store_kind}"
    cell, literal, parameter, password = map(loop.create_marker, ["cell", "literal", "parameter", "password"])
    # Without statistics, a broadcast is worth a trial.
    switches = ("hive.statistics_enabled", "hive.collect_column_statistics_on_write")
    connect(session_properties=dict.fromkeys(switches, "false"))
    mask_secret(password)  # as Airflow does when a template reads a connection
    sql(
        f"CREATE SCHEMA {schema}",
        f"CREATE TABLE {schema}.source AS SELECT CAST('1' AS varchar) AS amount, BIGINT '1' AS k",
        f"CREATE TABLE {schema}.totals (n bigint, note varchar)",
    )
    statement = loop.fill(
        f"INSERT INTO {schema}.totals -- <>\nSELECT sum(CAST(amount AS bigint)), "
        f"max(l_comment || l_shipinstruct || '{password}') /* <> */ "
        f"FROM lineitem JOIN {schema}.source ON k = l_linenumber WHERE l_comment NOT IN ('{literal}', ?)"
    )
    loop.run_task(TunedSQLOperator(task_id="payroll", conn_id="warehouse", sql=statement, parameters=[parameter]))
    [task] = loop.store.tasks.find()
    assert parameter in task.request.text

    sql(f"INSERT INTO {schema}.source VALUES ('{cell}', 1)")
    assert loop.run_nightly_dag() == {"failed": 1}

    assert [miss.note for miss in loop.store.queue.list_requests()] == [
        "failed: the engine reported INVALID_CAST_ARGUMENT"
    ]
    assert loop.find_leaks() == []
    everything = "".join(loop.read_pages(FieldViewer).values())
    assert [marker in everything for marker in (literal, cell, parameter, password)] == [True, False, False, False]
