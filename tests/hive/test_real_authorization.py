"""On a server with SQL-standard authorization, which forbids some keys and gives logins different rights."""

import json
import os
from contextlib import closing, nullcontext

import pytest
from pyhive import hive

from airflow_dejavu import TunedHiveCliHook, TunedSQLOperator
from airflow_dejavu.embedded.hive import hive_cluster
from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.model import Endpoint
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.doctor import check_shadow
from tests.support.tasks import execute_operator, plan_only, promote_values

pytestmark = pytest.mark.hive

_SECURITY = "org.apache.hadoop.hive.ql.security"
SECURED = {
    # The stock hook passes these.
    "hive.security.authorization.sqlstd.confwhitelist.append": "airflow.ctx.*",
    "hive.security.authorization.enabled": "true",
    "hive.security.authorization.manager": f"{_SECURITY}.authorization.plugin.sqlstd.SQLStdHiveAuthorizerFactory",
    "hive.security.authenticator.manager": f"{_SECURITY}.SessionStateUserAuthenticator",
}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with hive_cluster(tmp_path_factory.mktemp("secured"), hive_site=SECURED) as cluster:
        with closing(hive.connect(cluster.host, cluster.port, username="etl")) as connection:
            for statement in (
                "CREATE DATABASE prod",
                "CREATE TABLE prod.totals (k INT)",
                "GRANT SELECT ON prod.totals TO USER reader",
            ):
                connection.cursor().execute(statement)
        yield cluster


@pytest.fixture(autouse=True)
def connections(secured, airflow_home, monkeypatch):
    def define_connection(conn_id, conn_type, login, **extra):
        address = {"host": secured.host, "port": secured.port, "schema": "default"}
        described = address | {"conn_type": conn_type, "login": login, "extra": {"use_beeline": True, **extra}}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(described))

    monkeypatch.setenv("PATH", f"{secured.bin}{os.pathsep}{os.environ['PATH']}")
    define_connection("hive_cli_default", "hive_cli", "etl")
    define_connection("shared", "hiveserver2", "etl")
    define_connection("separate", "hiveserver2", "etl", dejavu_shadow_conn_id="trials")
    define_connection("mistyped", "hiveserver2", "etl", dejavu_shadow_conn_id="trails")
    define_connection("trials", "hiveserver2", "reader")


@pytest.mark.parametrize(
    ("conn_id", "status", "detail"),
    [("shared", "warning", "would allow it"), ("separate", "ok", "denies it"), ("mistyped", "problem", "'trails'")],
)
def test_the_doctor_tells_whether_trials_can_write_to_production(tmp_path, conn_id, status, detail):
    [finding] = check_shadow(AirflowHost(), Settings(tmp_path), Endpoint("hiveserver2", conn_id), ["prod.totals"])

    assert finding.status == status, finding
    assert detail in finding.detail


@pytest.mark.parametrize("through", ["beeline", "pyhive"])
def test_a_task_runs_without_a_refused_key_which_is_not_tried_again(store, engine, through):
    sql = "SELECT concat('rows: ', count(DISTINCT k)) FROM prod.totals"

    def run_task(really):
        with nullcontext() if really else plan_only():  # each run is a Tez application, and only one has to be seen
            if through == "beeline":
                return TunedHiveCliHook().run_cli(sql)
            return str(execute_operator(TunedSQLOperator(task_id="task", conn_id="shared", sql=sql)))

    run_task(really=False)
    promote_values(store, engine, store.runs.find()[0], {knobs.TEZ_SPLIT.name: 200_000_000, knobs.REDUCERS.name: 3})

    assert "rows: 0" in run_task(really=True)
    run_task(really=False)

    _, refused, after = store.runs.find()
    assert refused.receipt["refused"] == [knobs.TEZ_SPLIT.name]
    assert (refused.settings, refused.signatures) == ({}, []), "harm case setting-that-was-never-applied"
    assert after.settings["statements"] == {"0": {knobs.REDUCERS.name: "3"}}
