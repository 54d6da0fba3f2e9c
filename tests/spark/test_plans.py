"""Every source of plans must give the same signatures, or a planned query would never hit."""

import math
from dataclasses import replace

import pytest
from tenacity import retry, stop_after_delay, wait_fixed

from airflow_dejavu.embedded import tpch
from airflow_dejavu.engines import load_engine
from airflow_dejavu.errors import MetricsUnavailableError, PlanUnavailableError
from airflow_dejavu.script import parse_script
from airflow_dejavu.signature import compute_signature

pytestmark = pytest.mark.spark

ENGINE = load_engine("spark")
FEW_PARTITIONS = {"spark.sql.shuffle.partitions": "2"}
measure = retry(stop=stop_after_delay(30), wait=wait_fixed(0.3), reraise=True)(ENGINE.measure_run)


def explain_sql(session, sql):
    return ENGINE.explain_statement(session, parse_script(sql, "spark").statements[0])


def get_signatures(plan):
    return [str(compute_signature(stage)) for stage in plan]


def measure_from_both_sources(receipt):
    return [measure(receipt | {unused: None}, {}) for unused in ("ui_url", "event_logs")]


@pytest.fixture(scope="module")
def tpch_metrics(thrift):
    with thrift.server.open_session(math.inf) as session:
        for number in range(1, 23):
            session.run(number, tpch.build_query(number), FEW_PARTITIONS)
    return measure_from_both_sources(session.receipt)


@pytest.mark.parametrize("number", range(1, 23))
def test_explain_event_log_and_rest_api_agree(session, tpch_metrics, number):
    explained = explain_sql(session, tpch.build_query(number))

    assert all(stage.input_bytes for stage in explained)
    assert any(stage.upstream for stage in explained)
    for position, stage in enumerate(explained):
        assert set(stage.upstream) <= {earlier.name for earlier in explained[:position]}
    for metrics in tpch_metrics:
        measured = metrics.statements[number]
        # The REST API has no size for a scan that turned out to be empty.
        sized = [
            measured_stage if measured_stage.input_bytes else replace(measured_stage, input_bytes=stage.input_bytes)
            for measured_stage, stage in zip(measured.plan, explained, strict=True)
        ]
        assert get_signatures(measured.plan if metrics is tpch_metrics[0] or number != 16 else sized) == get_signatures(
            explained
        )
        assert set(measured.profiles) == {stage.name for stage in explained}
    assert tpch_metrics[0].statements[number].cost_gb_s == pytest.approx(tpch_metrics[1].statements[number].cost_gb_s)


@pytest.mark.parametrize("form", ["", "EXTENDED", "FORMATTED"])
@pytest.mark.parametrize("number", [2, 11, 15, 22])
def test_every_form_of_explain_gives_the_same_operators(session, form, number):
    [(text,)] = session.execute(f"EXPLAIN {form} {tpch.build_query(number)}")

    expected = [stage.operators for stage in explain_sql(session, tpch.build_query(number))]
    assert [stage.operators for stage in ENGINE.parse_plan(text)] == expected


@pytest.mark.parametrize("number", range(1, 23))
def test_literals_and_our_settings_change_neither_signatures_nor_template(session, number):
    first, second = tpch.build_query(number), tpch.build_query(number, seed=5)
    untuned = get_signatures(explain_sql(session, first))

    session.execute("SET spark.sql.shuffle.partitions=2")

    assert get_signatures(explain_sql(session, second)) == untuned
    assert parse_script(first, "spark").template == parse_script(second, "spark").template


def test_each_stage_gets_its_own_counters_from_the_event_log(tpch_metrics):
    scan, merge, last = tpch_metrics[0].statements[1].profiles.values()

    assert scan.shuffle_read_bytes == 0
    assert 0 < scan.shuffle_write_bytes <= merge.shuffle_read_bytes
    assert last.shuffle_write_bytes == 0 < merge.shuffle_write_bytes == last.shuffle_read_bytes
    assert scan.peak_task_bytes > 0
    assert (scan.input_files, merge.input_files, scan.heap_mb, scan.slots) == (1, 0, 2048, 2)


def test_what_the_rest_api_does_not_tie_to_a_stage_is_unknown(tpch_metrics):
    scan, *reducers = tpch_metrics[1].statements[1].profiles.values()

    assert scan == tpch_metrics[0].statements[1].profiles["Stage 1"]  # the only one that reads no shuffle
    assert [profile.task_seconds for profile in reducers] == [None, None]


def test_a_new_date_changes_only_the_input_size(session):
    session.execute("CREATE TABLE clicks (url STRING, day STRING) USING parquet PARTITIONED BY (day)")
    for day, rows in (("2027-01-01", 10), ("2027-01-02", 20000)):
        session.execute(f"INSERT INTO clicks SELECT md5(string(id)), '{day}' FROM range({rows})")

    quiet, busy = (
        [
            compute_signature(stage)
            for stage in explain_sql(session, f"SELECT url, count(*) FROM clicks WHERE day = '{day}' GROUP BY url")
        ]
        for day in ("2027-01-01", "2027-01-02")
    )

    assert [signature.operators for signature in quiet] == [signature.operators for signature in busy]
    assert (quiet[0].magnitude, busy[0].magnitude) == (3, 5)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE planned_1 USING parquet AS SELECT o_clerk, count(*) n FROM orders GROUP BY 1",
        "CREATE TABLE planned_2 STORED AS TEXTFILE AS SELECT o_clerk, count(*) n FROM orders GROUP BY 1",
        "INSERT INTO tax_by_mode SELECT o_clerk, count(*) FROM orders WHERE o_comment = 'a\nSort\n\nb' GROUP BY 1",
    ],
)
def test_a_write_is_planned_as_it_runs_and_planning_writes_nothing(session, sql):
    tables = session.execute("SHOW TABLES")
    explained = explain_sql(session, sql)
    assert session.execute("SHOW TABLES") == tables

    session.run(0, sql, {})

    assert explained[-1].operators["Write"] == 1
    for metrics in measure_from_both_sources(session.receipt):
        assert get_signatures(metrics.statements[0].plan) == get_signatures(explained)


@pytest.mark.parametrize(
    "sql", ["SELECT * FROM no_such_table", "SELECT nothing FROM orders", "SELECT * FROM orders WHERE ="]
)
def test_a_failed_explain_gives_no_signature(session, sql):
    with pytest.raises(PlanUnavailableError):
        explain_sql(session, sql)


def test_a_run_that_spark_has_no_record_of_is_unknown_not_free(session):
    session.run(0, "SELECT count(*) FROM nation", {})

    with pytest.raises(MetricsUnavailableError):
        ENGINE.measure_run(session.receipt | {"statements": {"0": "another job group"}}, {})
