"""A tuned task gives the stock task's rows on real Hive, whichever statement fails."""

import json
import re
import threading

import pytest
import requests

from tests.support.airflow_site import wait_until
from tests.support.channels import HiveChannel, build_hive_faults_jar, create_database_name
from tests.support.resume import TABLES, Query, find_harms, generate_script, get_query_indexes, tune_script
from tests.support.stalls import SMALL_MAPS, TRUSTED, find_harm_of_stall, find_harm_of_statistics_failure
from tests.support.tasks import plan_only

pytestmark = pytest.mark.hive


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    return build_hive_faults_jar(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def pyhive(real_hive):
    return HiveChannel(real_hive, is_beeline=False)


@pytest.fixture
def beeline(real_hive):
    return HiveChannel(real_hive, is_beeline=True)


@pytest.fixture
def database(pyhive):
    pyhive.create_databases([name := create_database_name()], TABLES)
    return name


def get_running_applications(cluster):
    reply = requests.get(f"{cluster.yarn_url}/ws/v1/cluster/apps?states=RUNNING").json()
    return (reply["apps"] or {}).get("app", [])


def test_a_generated_script_is_resumed_in_a_new_session_with_its_xcom_unchanged(real_hive):
    channel = HiveChannel(real_hive, is_beeline=False, has_small_master=True)
    steps = ["SELECT n FROM source", *generate_script(5, "hive", block_count=2), "SELECT n FROM b"]

    assert find_harms(channel, steps, get_query_indexes(steps)[-1:]) == [None]


def test_delete_then_insert_on_a_transactional_table_is_resumed(pyhive, database):
    transactions = [
        "SET hive.support.concurrency=true",
        "SET hive.txn.manager=org.apache.hadoop.hive.ql.lockmgr.DbTxnManager",
    ]
    table = f"{database}.ledger"
    with pyhive.open_session() as session:
        for sql in (
            *transactions,
            f"CREATE TABLE {table} (n INT) STORED AS ORC TBLPROPERTIES ('transactional'='true')",
        ):
            session.execute(sql)
    steps = [*transactions, f"DELETE FROM {table} WHERE n = 9", Query(f"INSERT INTO {table}", "source")]

    with tune_script(pyhive, [*steps, f"SELECT n FROM {table}"]) as script:
        statements = script.render_statements(database, len(steps) - 1)
        outcome = script.run_statements([sql.replace("140000000", "190000000") for sql in statements])

    assert (outcome.error, outcome.value[-1]) == (None, [(9,)])
    assert "ran out of memory; resuming untuned" in outcome.warnings[0]


def test_a_function_with_side_effects_runs_once(beeline, database, jar, tmp_path):
    """Harm case function-with-side-effects."""
    call = f"SELECT java_method('Faults', 'recordCall', concat('{tmp_path}/calls', 0 * n)) FROM source"
    steps = [f"ADD JAR {jar}", call, Query("INSERT INTO b", "source")]

    with tune_script(beeline, steps) as script:
        outcome = script.run_statements(script.render_statements(database, 2))

    assert (outcome.error, len((tmp_path / "calls0").read_bytes())) == (None, 1)
    assert list(outcome.runs[0].settings["statements"]) == [str(script.get_statement_number(2) - 1)]
    assert beeline.read_databases([database])[0]["b"] == [("3",), ("9",)]


def test_an_error_in_the_log_of_a_finished_statement_is_not_acted_on(beeline, database, jar, tmp_path):
    """Harm case error-of-a-statement-that-succeeded: Hive itself executes the insert again."""
    exhaust = f"cast(java_method('Faults', 'exhaustHeapOnce', concat('{tmp_path}/once', 0 * n)) AS int)"
    steps = [
        f"ADD JAR {jar}",
        "SET hive.query.reexecution.enabled=true",
        "SET reexec.overlay.hive.vectorized.execution.enabled=false",
        f"INSERT INTO b SELECT n + {exhaust} FROM source",
    ]

    with tune_script(beeline, [*steps, "ALTER TABLE b RENAME TO a"], **TRUSTED) as script:
        outcome = script.run_statements(script.render_statements(database), **TRUSTED)

    assert re.search(r"Vertex failed.*\nError: .*already exists", str(outcome.error), re.DOTALL)
    assert (outcome.warnings, [bool(run.settings) for run in outcome.runs]) == ([], [True])
    assert beeline.read_databases([database])[0]["b"] == [("3",), ("9",)]


def test_a_stalled_query_is_killed_by_its_id_behind_a_wrapper_script(beeline, real_hive, jar, tmp_path):
    """Harm case client-ended-but-query-alive: the wrapper does not exec, so ending it would not end beeline."""
    (tmp_path / "beeline").write_text(f'#!/bin/sh\n{real_hive.bin}/beeline "$@"\nexit $?\n')
    (tmp_path / "beeline").chmod(0o700)
    beeline.env["PATH"] = f"{tmp_path}:{beeline.env['PATH']}"

    assert find_harm_of_stall(beeline, jar) is None


def test_lack_of_memory_never_reaches_a_function_that_would_swallow_it(pyhive, database, real_hive):
    """Harm case swallowed-out-of-memory."""
    items = [{"sku": f"s{number}", "count": number, "tags": [{}, {}]} for number in range(40_000)]
    file = real_hive.directory / "tmp" / "baskets.json"
    file.write_text("".join(json.dumps({"shop": 5, "number": n, "items": items}) + "\n" for n in range(18)))
    with pyhive.open_session() as session:
        session.execute(f"CREATE TABLE {database}.baskets (body STRING)")
        session.execute(f"LOAD DATA LOCAL INPATH '{file}' INTO TABLE {database}.baskets")
    query = (
        f"SELECT shop, count(*) FROM {database}.baskets LATERAL VIEW json_tuple(body, 'shop') j AS shop GROUP BY shop"
    )

    with tune_script(pyhive, [query]) as script:
        outcome = script.run_statements(script.render_statements(database))

    assert (outcome.error, outcome.value[-1]) == (None, [("5", 18)])
    assert "ran out of memory; resuming untuned" in outcome.warnings[0]


@pytest.mark.parametrize("source", ["a", "ranked"])
def test_ties_in_a_window_borrow_no_setup(pyhive, database, source):
    """Harm case ties, in the script and behind a view."""
    query = f"SELECT n, row_number() OVER (ORDER BY n % 1) AS position FROM {database}.a"
    with pyhive.open_session() as session:
        session.execute(f"CREATE VIEW {database}.ranked AS {query}")
    steps = [f"INSERT OVERWRITE TABLE b SELECT n FROM {f'({query})' if source == 'a' else f'{database}.ranked'} t"]

    with tune_script(pyhive, [f"{steps[0]} WHERE position = 1"]) as script, plan_only():
        outcome = script.run_statements(script.render_statements(database))

    assert [(run.lookup, run.settings) for run in outcome.runs] == [("miss", {})]


def test_a_permanent_function_gets_no_setting_that_could_fail_it(pyhive, database):
    with pyhive.open_session() as session:
        session.execute(f"CREATE FUNCTION {database}.f AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFAbs'")
        session.execute(f"CREATE VIEW {database}.called AS SELECT {database}.f(n) AS n FROM {database}.a")
    steps = [f"INSERT INTO b SELECT n FROM {database}.called", "INSERT INTO b SELECT n FROM a"]

    with tune_script(pyhive, steps) as script, plan_only():
        outcome = script.run_statements(script.render_statements(database))

    assert list(outcome.runs[0].settings["statements"]) == [str(script.get_statement_number(1) - 1)]


@pytest.mark.parametrize("execution_engine", ["tez", "mr"])
def test_a_kill_by_an_administrator_is_final(pyhive, database, real_hive, execution_engine):
    """Harm case killed-by-an-administrator."""
    sleep = "java_method('java.lang.Thread', 'sleep', n * 60000L)"
    steps = [f"SET hive.execution.engine={execution_engine}", f"INSERT OVERWRITE TABLE b SELECT {sleep} FROM source"]

    def kill_application():
        wait_until(lambda: any(app["runningContainers"] > 1 for app in get_running_applications(real_hive)), 120)
        url = f"{real_hive.yarn_url}/ws/v1/cluster/apps/{get_running_applications(real_hive)[0]['id']}/state"
        requests.put(url, params={"user.name": "root"}, json={"state": "KILLED"}).raise_for_status()

    wait_until(lambda: not get_running_applications(real_hive), 60)
    with tune_script(pyhive, steps, setup=SMALL_MAPS if execution_engine == "mr" else None, **TRUSTED) as script:
        threading.Thread(target=kill_application).start()
        outcome = script.run_statements(script.render_statements(database), **TRUSTED)

    assert (bool(outcome.error), outcome.warnings) == (True, [])
    assert [(bool(run.settings), run.succeeded) for run in outcome.runs] == [(True, False)]
    assert pyhive.read_databases([database])[0]["b"] == [("3",)]


def test_an_append_whose_statistics_job_fails_after_the_move_has_its_rows_once(pyhive):
    """Harm case statistics-job-after-the-move."""
    assert find_harm_of_statistics_failure(pyhive) is None
