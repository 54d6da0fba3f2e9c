"""Who a trial logs in as."""

import json
import os
from dataclasses import replace

import pytest
from pyhive import hive

from airflow_dejavu.errors import IdentityError
from airflow_dejavu.model import Endpoint
from airflow_dejavu.provider.host import AirflowHost

TASK_LOGIN = {
    "auth": "noSasl;user=etl",
    "proxy_user": "etl",
    "jdbc_params": {"user": "etl", "jwt": "of-etl", "hive.server2.proxy.user": "etl", "transportMode": "http"},
}
OPTIONS = {
    "spark-sql": {"arguments": ["--master", "yarn"]},
    "hive-cli": {"login": TASK_LOGIN, "conf": {"hive.server2.proxy.user": "etl", "hive.exec.parallel": "true"}},
}


@pytest.fixture
def create_endpoint(airflow_home, monkeypatch):
    """Of a task that ran in this process. `trial_connection` is the separate connection, if it has one."""

    def define(conn_id, login=None, **extra):
        described = {"conn_type": "generic", "host": "127.0.0.1", "port": 1, "schema": "db", "login": login}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(described | {"extra": extra}))

    def create(channel, trial_connection=None, options=None, login="etl", **extra):
        if trial_connection is not None:
            define("trials", **trial_connection)
            extra["dejavu_shadow_conn_id"] = "trials"
        define("warehouse", login, **extra)
        return AirflowHost().record_identity(Endpoint(channel, "warehouse", options or OPTIONS.get(channel, {})))

    return create


def change_identity(endpoint, **changes):
    return replace(endpoint, options=endpoint.options | {"identity": endpoint.options["identity"] | changes})


@pytest.mark.parametrize(
    ("channel", "security", "trial_connection", "reason"),
    [
        ("hive-cli", "", {"login": "reader"}, "plain hive command"),
        ("hive-cli", "", {"use_beeline": True}, "names no login"),
        ("hive-cli", "kerberos", {"login": "reader", "use_beeline": True}, "Kerberos ticket"),
        ("hiveserver2", "kerberos", {"login": "reader"}, "Kerberos ticket"),
        ("hiveserver2", "", {"login": "reader", "auth_mechanism": "KERBEROS"}, "Kerberos ticket"),
        ("hiveserver2", "", {}, "names no login"),
        ("trino", "", {"auth": "kerberos"}, "names no login"),
        ("spark-sql", "", {"login": "reader", "queue": "shadow"}, "names no login"),
        ("spark-sql", "", {"principal": "reader"}, "names no login"),
    ],
)
def test_a_separate_login_that_the_client_would_ignore_is_refused(
    create_endpoint, monkeypatch, channel, security, trial_connection, reason
):
    monkeypatch.setenv("AIRFLOW__CORE__SECURITY", security)
    endpoint = create_endpoint(channel, trial_connection)

    with pytest.raises(IdentityError, match=f"the connection for trials, trials, .*{reason}"):
        AirflowHost().connect(endpoint, shadow=True)


def test_spark_sql_trials_keep_nothing_of_the_tasks_login(create_endpoint):
    arguments = [
        *("--keytab", "/etl.keytab", "--principal", "etl", "--proxy-user", "etl", "--master", "yarn"),
        *("--conf", "spark.kerberos.principal=etl", "--conf", "spark.yarn.keytab=/etl.keytab"),
        *("--conf", "spark.executorEnv.HADOOP_USER_NAME=etl"),
        *("--conf", "spark.driver.extraJavaOptions=-Xss4m -DHADOOP_USER_NAME=etl"),
    ]
    endpoint = create_endpoint("spark-sql", {"principal": "reader", "keytab": "/r.keytab"}, {"arguments": arguments})

    production, shadow = (AirflowHost().connect(endpoint, shadow).launch.arguments for shadow in (False, True))

    assert production == arguments
    assert shadow == [
        *("--master", "yarn", "--conf", "spark.driver.extraJavaOptions=-Xss4m "),
        *("--principal", "reader", "--keytab", "/r.keytab"),
    ]


@pytest.mark.parametrize(("security", "login"), [("", "-n reader"), ("kerberos", "hive.server2.proxy.user=reader")])
def test_beeline_trials_keep_nothing_of_the_tasks_login(create_endpoint, monkeypatch, security, login):
    monkeypatch.setenv("AIRFLOW__CORE__SECURITY", security)
    extra = {"use_beeline": True, "principal": "hive/server@EXAMPLE.COM"}
    endpoint = create_endpoint("hive-cli", {"login": "reader", "proxy_user": "reader", **extra}, **extra)

    production, shadow = (" ".join(AirflowHost().connect(endpoint, shadow)._command) for shadow in (False, True))

    assert "jwt=of-etl" in production and "etl" not in shadow
    assert login in shadow and "transportMode=http" in shadow and "hive.exec.parallel=true" in shadow


def test_pyhive_trials_log_in_with_the_separate_login(create_endpoint, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__SECURITY", "kerberos")
    monkeypatch.setattr(hive, "connect", lambda **arguments: arguments)
    endpoint = create_endpoint("hiveserver2", {"login": "reader", "auth_mechanism": "LDAP"})

    arguments = AirflowHost().connect(endpoint, shadow=True)._connect()

    assert (arguments["username"], arguments["auth"]) == ("reader", "LDAP")


@pytest.mark.parametrize(
    ("trial_connection", "expected_user"),
    [(None, "alice"), ({"login": "reader", "impersonate_as_owner": True}, "reader")],
)
def test_trino_trials_never_impersonate_the_nightly_dags_owner(
    create_endpoint, monkeypatch, trial_connection, expected_user
):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_OWNER", "alice")
    endpoint = create_endpoint("trino", trial_connection, impersonate_as_owner=True)
    monkeypatch.setenv("AIRFLOW_CTX_DAG_OWNER", "admin")

    connection = AirflowHost().connect(endpoint, shadow=True)._connect()

    assert (connection.user, os.environ["AIRFLOW_CTX_DAG_OWNER"]) == (expected_user, "admin")


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize(
    ("channel", "extra", "changes", "reason"),
    [
        ("spark-sql", {}, {"os_user": "etl"}, "ran as OS user etl .*'run_as_user': 'etl'"),
        ("hive-cli", {"use_beeline": True}, {"os_user": "etl"}, "ran as OS user etl"),
        ("hiveserver2", {"auth_mechanism": "KERBEROS"}, {"os_user": "etl"}, "ran as OS user etl"),
        ("spark-sql", {}, {"HADOOP_USER_NAME": "etl"}, "another HADOOP_USER_NAME"),
        ("trino", {}, {"team": "sales"}, r"ran in team sales and this profiler runs in team \(none\)"),
        ("hiveserver2", {}, {"os_user": ""}, "an earlier release did not record"),
    ],
)
def test_no_session_is_opened_under_another_identity(create_endpoint, channel, extra, changes, reason, shadow):
    endpoint = create_endpoint(channel, **extra)
    assert AirflowHost().connect(endpoint, shadow)

    with pytest.raises(IdentityError, match=reason):
        AirflowHost().connect(change_identity(endpoint, **changes), shadow)


def test_the_os_user_does_not_matter_to_a_server_that_is_given_a_login(create_endpoint):
    endpoint = change_identity(create_endpoint("hiveserver2"), os_user="etl")

    assert AirflowHost().connect(endpoint, shadow=True).address == "127.0.0.1:1"


def test_a_task_without_a_team_is_not_tried_with_a_teams_connections(create_endpoint, monkeypatch):
    endpoint = create_endpoint("hiveserver2")
    monkeypatch.setenv("AIRFLOW_CTX_TEAM_NAME", "finance")

    with pytest.raises(IdentityError, match="runs in team finance"):
        AirflowHost().connect(endpoint, shadow=True)
