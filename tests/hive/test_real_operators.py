"""Each trap of the stock Hive classes, on the real server."""

import re
import threading
from pathlib import Path

import pendulum
import pytest
import requests
from airflow.providers.apache.hive.hooks.hive import HiveCliHook
from airflow.providers.common.compat.sdk import AirflowException
from pyhive.exc import OperationalError

from airflow_dejavu import TunedHiveCliHook, TunedHiveOperator, TunedSQLOperator
from airflow_dejavu.engines.hive import knobs
from tests.support.airflow_site import wait_until
from tests.support.replays import ENDLESS_ON_HIVE
from tests.support.tasks import execute_operator, promote_values

pytestmark = pytest.mark.hive

CONTAINER, REDUCERS = knobs.TEZ_CONTAINER.name, knobs.REDUCERS.name
TODAY = pendulum.datetime(2027, 1, 1)


@pytest.fixture(autouse=True)
def on_hive(hive_connections, airflow_home, monkeypatch):
    for name, value in hive_connections.items():
        monkeypatch.setenv(name, value)


def queue_without_running(monkeypatch, hql, **options):
    """Leaves the script's plan in the store."""
    with monkeypatch.context() as patch:
        patch.setattr(HiveCliHook, "run_cli", lambda *arguments, **options: "")
        TunedHiveCliHook(**options).run_cli(hql)


def test_each_statement_has_its_setup_none_leaks_and_the_authors_key_stays(store, engine, monkeypatch):
    shown = f"SET {CONTAINER}; SET {REDUCERS};"
    hql = (
        f"SET {REDUCERS}=7; -- the author's\nSELECT count(DISTINCT r_name) FROM region; -- small\n{shown}\n"
        f"SELECT o_clerk, count(*) FROM orders\nGROUP BY o_clerk HAVING count(*) > 25 -- large\n;{shown}"
    )
    queue_without_running(monkeypatch, hql)
    for statement, container in ((1, 384), (4, 470)):
        promote_values(store, engine, store.runs.find()[0], {CONTAINER: container, REDUCERS: 3}, statement)

    output = TunedHiveCliHook().run_cli(hql)

    assert re.findall(rf"^\| (?:{CONTAINER}|{REDUCERS})=(\d+)", output, re.MULTILINE) == ["1024", "7"] * 2
    run = store.runs.find()[-1]
    assert [statement[CONTAINER] for statement in run.settings["statements"].values()] == ["512", "640"]
    assert [bool(statement.profiles) for statement in engine.measure_run(run.receipt, {}).statements.values()] == [
        True,
        True,
    ]
    assert b"s3cr3t" not in Path(store.url.database).read_bytes()


def test_the_operator_keeps_the_stock_handling_of_hiveconfs_and_logical_dates(store):
    hql = "SELECT r_name FROM region WHERE r_regionkey = ${hiveconf:key}"
    operator = TunedHiveOperator(task_id="task", schema="tpch", hql=hql, hiveconfs={"key": 2})
    operator.on_kill()  # the stock operator raises when nothing has started

    with pytest.raises(RuntimeError, match="logical_date"):
        execute_operator(operator)
    assert execute_operator(operator, logical_date=TODAY) is None

    assert [(run.task_id, run.succeeded) for run in store.runs.find()] == [("task", True)]
    translated = TunedHiveOperator(task_id="t", hql=hql, hiveconfs={"key": 2}, hiveconf_jinja_translate=True)
    translated.prepare_template()
    assert translated.hql.endswith("{{ key }}")


def test_bad_sql_fails_as_in_the_stock_hook():
    with pytest.raises(AirflowException, match="Table not found"):
        TunedHiveCliHook().run_cli("SELECT count(*) FROM nowhere")


def test_options_that_a_trial_could_not_repeat_leave_the_task_as_stock(store, tmp_path):
    (tmp_path / "init.sql").write_text("SET hivevar:key=2;\n")

    output = TunedHiveCliHook(hive_cli_params=f"-i {tmp_path}/init.sql").run_cli(
        "SELECT r_name FROM region WHERE r_regionkey = ${key}"
    )

    assert "ASIA" in output
    assert store.runs.find() == []


@pytest.mark.parametrize("through", ["beeline", "pyhive"])
def test_killing_a_task_stops_its_query(real_hive, through):
    sql = ENDLESS_ON_HIVE
    if through == "beeline":
        operator = TunedHiveOperator(task_id="task", hql=sql)
    else:
        operator = TunedSQLOperator(task_id="task", conn_id="hiveserver2_default", sql=sql)

    def count_containers():
        return requests.get(f"{real_hive.yarn_url}/ws/v1/cluster/metrics").json()["clusterMetrics"][
            "containersAllocated"
        ]

    def kill_task():
        wait_until(lambda: count_containers() >= 2, 90)
        operator.on_kill()

    wait_until(lambda: count_containers() == 0, 60)
    threading.Thread(target=kill_task).start()
    with pytest.raises((AirflowException, OperationalError)):
        execute_operator(operator, logical_date=TODAY)

    wait_until(lambda: count_containers() == 0, 45)
