import runpy
import threading
from pathlib import Path

import pytest
from airflow.providers.common.sql.hooks.handlers import fetch_one_handler
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from airflow_dejavu import TunedSQLOperator
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from tests.support.airflow_site import wait_until
from tests.support.tasks import execute_operator, promote_values

pytestmark = [pytest.mark.trino, pytest.mark.usefixtures("connect")]

REORDERING = "join_reordering_strategy"
QUERY = "SELECT r_name, count(*) FROM nation JOIN region ON n_regionkey = r_regionkey GROUP BY 1 ORDER BY 1"
SHOW = f"SHOW SESSION LIKE '{REORDERING}'"


def create_task(operator=TunedSQLOperator, **options):
    return operator(task_id="task", conn_id="warehouse", **options)


@pytest.fixture
def tuned(engine, store, airflow_home):
    """Gives a task whose script has become a hit."""

    def create_pinned_task(**options):
        execute_operator(create_task(**options))
        collect_metrics(store, Settings(airflow_home), store.runs.find())
        promote_values(store, engine, store.runs.find()[0], {})
        return create_task(dejavu_pin={REORDERING: 2}, **options)

    return create_pinned_task


@pytest.mark.parametrize(
    "options",
    [
        {"sql": ["SELECT 1", QUERY, SHOW]},
        {"sql": f"{QUERY}; -- two;\nSELECT 1;", "split_statements": True, "return_last": False},
        {"sql": QUERY, "handler": fetch_one_handler},
        {"sql": QUERY, "do_xcom_push": False},
        {"sql": QUERY.replace("GROUP", "WHERE r_name NOT IN (?, '?') AND 1-? > 0 GROUP"), "parameters": ["A'B", -1]},
    ],
    ids=["several", "split", "handler", "no xcom", "parameters"],
)
def test_a_hit_returns_what_the_stock_operator_returns(store, tuned, options):
    hit = tuned(**options)

    assert execute_operator(hit) == execute_operator(create_task(SQLExecuteQueryOperator, **options))
    assert hit.logged.get_own_lines()[0].startswith("dejavu hit")
    [note] = store.runs.find()[-1].receipt["statements"].values()
    assert note["task_seconds"] > 0
    assert list(store.runs.find()[-1].receipt["settings"].values()) == [{REORDERING: "NONE"}]


def test_a_query_whose_rows_stream_to_the_tasks_own_handler_gets_nothing_that_could_fail_it(store, tuned):
    options = {"sql": QUERY, "handler": lambda cursor: (cursor.description[0][0], cursor.fetchone())}

    assert execute_operator(tuned(**options)) == execute_operator(create_task(SQLExecuteQueryOperator, **options))
    assert store.runs.find()[-1].settings == {}


def test_a_setting_holds_for_its_statement_and_gives_way_to_the_authors_again(tuned, queries):
    *_, [shown] = execute_operator(tuned(sql=[f"SET SESSION {REORDERING} = 'ELIMINATE_CROSS_JOINS'", QUERY, SHOW]))

    assert queries(QUERY)[-1]["session"]["systemProperties"][REORDERING] == "NONE"
    assert shown[1] == "ELIMINATE_CROSS_JOINS"


def test_a_query_whose_rows_nobody_reads_runs_to_its_end(real_trino, queries):
    options = {"sql": "SELECT rpad(l_comment, 60, 'x') AS unread FROM lineitem", "do_xcom_push": False}

    execute_operator(create_task(**options))
    execute_operator(create_task(SQLExecuteQueryOperator, **options))

    ours, stock = (query["state"] for query in queries("AS unread") if query["query"] == options["sql"])
    assert ours == "FINISHED"
    assert stock != "FINISHED" or real_trino.product == "presto"  # whose client reads everything at once


def test_a_kill_cancels_the_query_and_fails_the_task(queries):
    endless = "SELECT max(md5(to_utf8(a.l_comment || b.l_comment))) AS endless FROM lineitem a, lineitem b"
    running = create_task(sql=[endless, "SELECT 'after the kill'"])

    def get_states():
        return [query["state"] for query in queries(endless) if query["query"] == endless]

    threading.Thread(target=lambda: (wait_until(lambda: get_states() == ["RUNNING"], 60), running.on_kill())).start()
    with pytest.raises(Exception, match="USER_CANCELED"):
        execute_operator(running)

    assert get_states() == ["FAILED"]
    assert queries("after the kill") == []


def test_a_transaction_is_left_alone(connect):
    connect(isolation_level="read_committed")
    untouched = create_task(sql="SELECT count(*) FROM region")

    assert execute_operator(untouched) == execute_operator(create_task(SQLExecuteQueryOperator, sql=untouched.sql))
    assert untouched.logged.get_own_lines() == ["dejavu skip: its connection has an isolation level; running untuned"]


def test_the_example_is_a_miss_that_writes_its_report(sql):
    example = runpy.run_path(Path(__file__).parents[2] / "dags" / "example_trino.py")["report"]
    example.conn_id = "warehouse"
    example.render_template_fields({"ds": "1995-01-01"})

    execute_operator(example)

    assert example.logged.get_own_lines()[0].startswith("dejavu miss")
    assert sql("SELECT count(*) FROM revenue_by_priority") == [[5]]
