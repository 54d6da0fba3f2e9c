import math
from pathlib import Path

import pytest

from airflow_dejavu.engines import load_engine
from airflow_dejavu.errors import MetricsMissingError, PlanUnavailableError
from airflow_dejavu.script import parse_script
from airflow_dejavu.signature import compute_signature

TRINO = load_engine("trino")


def read_recorded(name):
    """Of lineitem joined to orders and customer, which have statistics, and to a subquery on part."""
    return (Path(__file__).with_name("recorded") / name).read_text()


def get_signatures(plan):
    return [(stage.name, str(compute_signature(stage))) for stage in plan]


def test_each_fragment_is_signed_by_its_operators_and_the_tables_that_feed_it():
    plan = TRINO.parse_plan(read_recorded("trino.json"))

    assert [str(compute_signature(stage)) for stage in plan] == [
        "<?; Aggregate:1, Output:1, RemoteSource:1>",
        "<?; Aggregate:2, InnerJoin:1, RemoteSource:2>",
        "<?; BroadcastInnerJoin:2, Filter:1, RemoteSource:2, TableScan:1>",
        "<5; Filter:1, TableScan:1>",
        "<4; Filter:1, TableScan:1>",
        "<?; Aggregate:1, TableScan:1>",
    ]
    assert (plan[2].roles, plan[2].upstream) == (("map", "reduce", "join"), ("Fragment 3", "Fragment 4"))
    assert plan[2].tables == ("default.lineitem", "st.customer", "st.orders")
    assert (plan[2].unestimated, plan[3].unestimated) == (("default.lineitem",), ())


def test_a_table_that_claims_to_be_empty_has_no_size():
    plan = load_engine("presto").parse_plan(read_recorded("presto.json"))

    assert str(compute_signature(plan[3])) == "<?; TableScan:1>"
    assert plan[3].unestimated == ("default.lineitem",)
    assert (plan[2].operators["BroadcastInnerJoin"], plan[2].operators["BroadcastSemiJoin"]) == (2, 1)


@pytest.mark.parametrize("product", ["trino", "presto"])
@pytest.mark.parametrize("format", ["json", "txt"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "  \r\n"),
        lambda text: '"' + text.replace('"', '""') + '"\n',
        lambda text: "   Query Plan\n-----\n" + "".join(f" {line} \n" for line in text.splitlines()) + "(1 row)\n",
    ],
    ids=["CRLF", "batch mode", "aligned"],
)
def test_a_plan_is_read_however_it_was_saved(product, format, saved):
    clean = TRINO.parse_plan(read_recorded(f"{product}.json"))
    plan = TRINO.parse_plan(saved(read_recorded(f"{product}.{format}")))

    assert [(stage.name, stage.operators, stage.upstream, stage.tables) for stage in plan] == [
        (stage.name, stage.operators, stage.upstream, stage.tables) for stage in clean
    ]
    if product == "trino":  # Presto's two formats give different sizes
        assert get_signatures(plan) == get_signatures(clean)


@pytest.mark.parametrize(
    "text", ["", "{}", "[1]", '{"id": "1", "name": "Output"}', '{"0": 1}', "Fragment 0 [SINGLE]", '{"0":' * 10**5]
)
def test_anything_else_is_no_plan(text):
    with pytest.raises(PlanUnavailableError, match="TYPE DISTRIBUTED"):
        TRINO.parse_plan(text)


def test_a_cut_off_plan_is_no_plan():
    with pytest.raises(PlanUnavailableError):
        TRINO.parse_plan(read_recorded("trino.json")[:3000])


def test_a_query_that_the_coordinator_does_not_show_has_no_metrics():
    with pytest.raises(MetricsMissingError, match="did not show query q1"):
        TRINO.measure_run({"statements": {"0": TRINO.summarize_statement("q1", [])}}, {})


def test_a_script_that_was_measured_in_part_has_no_cost():
    with pytest.raises(MetricsMissingError, match="statement 2 could not be read"):
        TRINO.measure_run({"statements": {"0": {"seconds": 1}}, "settings": {"0": {}, "1": {}}}, {})


@pytest.fixture(scope="module")
def analysed(sql):
    sql("CREATE SCHEMA analysed", "CREATE TABLE analysed.sink (n bigint)")
    for table in ("nation", "customer"):
        sql(f"CREATE TABLE analysed.{table} AS SELECT * FROM {table}", f"ANALYZE analysed.{table}")


@pytest.mark.trino
@pytest.mark.parametrize("write", ["", "INSERT INTO sink", "CREATE TABLE fresh AS"])
def test_a_run_has_the_plan_that_explain_gave(real_trino, engine, analysed, write):
    query = "SELECT count(*) AS n FROM customer JOIN nation ON c_nationkey = n_nationkey GROUP BY n_name ORDER BY 1"
    [statement] = parse_script(f"{write} {query}", engine.name).statements
    with real_trino.create_server("analysed").open_session(math.inf) as session:
        explained = engine.explain_statement(session, statement)
        session.run(0, statement.sql, {})
    measured = engine.measure_run(session.receipt, {}).statements[0]

    assert measured.plan == explained
    assert all(stage.input_bytes and not stage.unestimated for stage in explained)
    assert set(measured.profiles) == {stage.name for stage in explained}


@pytest.mark.trino
@pytest.mark.parametrize(
    ("expression", "is_order_dependent"),
    [("max(n_regionkey)", False), ("approx_distinct(n_name)", True), ("row_number() OVER (ORDER BY n_name)", True)],
)
def test_a_plan_shows_order_dependence_behind_a_view(real_trino, engine, analysed, expression, is_order_dependent):
    [statement] = parse_script("INSERT INTO sink SELECT n FROM hiding", engine.name).statements
    with real_trino.create_server("analysed").open_session(math.inf) as session:
        session.execute(f"CREATE OR REPLACE VIEW hiding AS SELECT {expression} AS n FROM nation GROUP BY n_name")
        explained = engine.explain_statement(session, statement)
        session.run(0, statement.sql, {})
    measured = engine.measure_run(session.receipt, {}).statements[0].plan

    assert {stage.order_dependent for stage in (*explained, *measured)} == {is_order_dependent}


@pytest.mark.trino
def test_a_run_sizes_and_profiles_tables_without_statistics(real_trino, engine):
    with real_trino.create_server().open_session(math.inf) as session:
        session.execute("SET SESSION hive.statistics_enabled = false")
        session.run(0, "SELECT max(l_tax) FROM lineitem JOIN orders ON l_orderkey = o_orderkey", {})
    measured = engine.measure_run(session.receipt, {}).statements[0]
    [join] = [stage for stage in measured.plan if "blind" in stage.roles]
    scans = {stage.unestimated: measured.profiles[stage.name] for stage in measured.plan if "map" in stage.roles}
    profile = measured.profiles[join.name]

    assert (scans["default.orders",].records_in, scans["default.orders",].input_files) == (15000, 1)
    assert (measured.records, profile.records_in) == (60175, 75175)
    assert 15000 * 8 <= profile.build_bytes < profile.probe_bytes <= profile.shuffle_read_bytes
    assert (profile.broadcast_bytes, profile.spill_bytes, profile.largest_task_share) == (0, 0, 1)
    assert compute_signature(join).magnitude in (5, 6)
    assert measured.cost_gb_s == pytest.approx(
        sum(profile.task_seconds for profile in measured.profiles.values()) * session.receipt["slot_gb"], rel=0.05
    )
