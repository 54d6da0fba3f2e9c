"""The whole loop on Hive through the operator, the hook and pyhive. Trials run on another Celery worker."""

import html
import json
import math
import os
import re
import shutil
import socket
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests

from airflow_dejavu.store import Store
from tests.support.airflow_site import wait_until
from tests.support.celery_site import start_celery_airflow
from tests.support.stored import TEST_KEYS, list_trials

pytestmark = [pytest.mark.hive, pytest.mark.scheduler]

TASKS = ("with_operator", "with_hook", "with_pyhive")
CONTAINER, MASTER = "hive.tez.container.size", "tez.am.resource.memory.mb"


PROFILING_DAG = """
from airflow_dejavu import profiling_dag

dag = profiling_dag(default_args={"queue": "trials"})
"""
STOCK_DAG = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("stock"):
    SQLExecuteQueryOperator(task_id="task", conn_id="hiveserver2_default", sql="SELECT * FROM region")
"""


@pytest.fixture(scope="module")
def statsd():
    """Its port, and the lines of ours that it has received."""
    lines = []
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))

        def listen():
            with suppress(OSError):
                while True:
                    lines.extend(
                        line for line in server.recv(65536).decode().split() if line.startswith("airflow.dejavu.")
                    )

        threading.Thread(target=listen, daemon=True).start()
        yield server.getsockname()[1], lines


@pytest.fixture(scope="module")
def site(real_hive, server_on, hive_connections, postgres, statsd, tmp_path_factory):
    with server_on("tez").open_session(math.inf) as session:
        session.execute("CREATE DATABASE IF NOT EXISTS dejavu_scratch")
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(Path(__file__).parents[2] / "dags", home / "dags")
    (home / "dags/dejavu_profiling.py").write_text(PROFILING_DAG)
    (home / "dags/stock.py").write_text(STOCK_DAG)
    settings = {
        "DEJAVU__YARN_URL": real_hive.yarn_url,
        "DEJAVU__COVER_STOCK_OPERATORS": "true",
        "METRICS__STATSD_ON": "true",
        "METRICS__STATSD_HOST": "127.0.0.1",
        "METRICS__STATSD_PORT": str(statsd[0]),
    }
    env = {**os.environ, **hive_connections, **{f"AIRFLOW__{name}": value for name, value in settings.items()}}
    with start_celery_airflow(home, env, postgres, ("default", "trials")) as (site, url):
        site.store = Store(url, TEST_KEYS)
        site.run_dejavu("init", "--scratch", "dejavu_scratch", "--queue", real_hive.shadow_queue)
        yield site


@pytest.fixture(scope="module")
def applications(real_hive):
    """Every application that YARN runs from now on, with each amount of memory that it was seen to hold."""
    seen, done = {}, threading.Event()

    def watch():
        while not done.wait(0.3):
            running = requests.get(f"{real_hive.yarn_url}/ws/v1/cluster/apps?states=RUNNING").json()["apps"] or {}
            for application in running.get("app", []):
                seen.setdefault(application["id"], {"queue": application["queue"], "held": set()})["held"].add(
                    application["allocatedMB"]
                )

    threading.Thread(target=watch, daemon=True).start()
    yield seen
    done.set()


def try_a_query(site, task):
    """Presses the view's button, and gives what the nightly DAG that it starts has found."""
    wait_until(lambda: site.call_api("GET", "dags/dejavu_profiling").ok, 120)
    view, login = f"{site.url}/dejavu", {"Authorization": f"Bearer {site.token}"}
    page = requests.get(f"{view}/try", {"dag": "example_hive", "task": task}, headers=login).text
    action, token = re.search(r'action="([^"]*profile/now[^"]*)".*?name="token" value="([^"]+)"', page, re.S).groups()
    requests.post(urljoin(f"{view}/try", html.unescape(action)), {"token": token}, headers=login).raise_for_status()
    [run] = site.call_api("GET", "dags/dejavu_profiling/dagRuns").json()["dag_runs"]
    site.wait("dejavu_profiling", run["dag_run_id"])
    return site.get_xcom("dejavu_profiling", run["dag_run_id"], "profile_misses")


@pytest.fixture(scope="module")
def two_nights(site, applications):
    site.run("example_hive", "2026-06-01")
    site.outcomes = try_a_query(site, "with_pyhive")
    site.run("example_hive", "2026-06-02")
    site.run("dejavu_profiling", "2026-06-02")
    return site.store


@pytest.mark.parametrize("task", TASKS)
def test_a_miss_becomes_a_cheaper_hit_whose_containers_yarn_shows(site, two_nights, applications, task):
    outcomes = site.outcomes
    assert site.get_decision_line("example_hive", "2026-06-01", task).startswith("dejavu miss")
    assert site.get_decision_line("example_hive", "2026-06-02", task).startswith("dejavu hit: all"), outcomes

    untuned, tuned = two_nights.runs.find(task_id=task)
    [settings], [note] = tuned.settings["statements"].values(), tuned.receipt["statements"].values()
    container, master = int(settings[CONTAINER]), int(tuned.settings["launch"][MASTER])
    application = applications[note["dags"][0]["application"]]
    assert container < 1024
    assert master + container in application["held"]
    assert application["queue"].endswith("production")
    assert tuned.cost_gb_s < untuned.cost_gb_s


def test_one_trial_in_the_shadow_queue_served_all_three(site, two_nights, applications):
    outcomes = site.outcomes

    assert outcomes == {"promoted": 1, "covered": 2}
    assert [(trial.task_id, trial.verdict) for trial in list_trials(two_nights)] == [("with_pyhive", "promoted")]
    assert sum(application["queue"].endswith("production") for application in applications.values()) == 2 * len(TASKS)
    assert any(application["queue"].endswith("shadow") for application in applications.values())


def test_production_and_trials_ran_on_workers_that_share_no_folder(site, two_nights):
    ran = {queue: {path.name for path in home.glob("logs/dag_id=*")} for queue, home in site.workers.items()}

    assert ran == {"default": {"dag_id=example_hive"}, "trials": {"dag_id=dejavu_profiling"}}
    assert not any((home / "dejavu").exists() for home in (site.home, *site.workers.values()))


def test_hits_misses_and_savings_reach_airflows_metrics(two_nights, statsd):
    names = [line.partition(":")[0].removeprefix("airflow.dejavu.") for line in statsd[1]]

    assert sorted(names) == ["hit"] * 3 + ["miss"] * 3 + ["saved_gb_s"] * 3


def test_the_policy_observes_a_stock_operator(site, two_nights):
    site.run("stock", "2026-06-01")

    assert [record.mode for record in two_nights.tasks.find(dag_id="stock")] == ["observe"]
    assert len(site.get_xcom("stock", "2026-06-01", "task")) == 5


def test_a_query_never_seen_is_explained_and_run_with_a_cached_setup(site, two_nights):
    file = site.home / "ad hoc.sql"
    file.write_text(
        "INSERT OVERWRITE TABLE orders_by_status\r\n"
        "SELECT o_clerk, count(*) FROM orders WHERE o_custkey > ${least} GROUP BY o_clerk;\r\n"
    )
    arguments = (str(file), "--conn", "hive_cli_default", "--var", "least=7")

    explained = site.run_dejavu("explain", *arguments)
    site.run_dejavu("run", *arguments)

    assert explained["outcome"] == "hit", json.dumps(explained)
    assert {stage["cache"] for stage in explained["stages"]} <= {"hit", "near"}
    [run] = two_nights.runs.find(dag_id="(ad-hoc)")
    assert (run.succeeded, run.settings) == (True, explained["settings"])
