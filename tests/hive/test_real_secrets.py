"""Markers in a beeline task's text, variables, settings and login, through the whole loop."""

import json
import math

import pendulum
import pytest
from airflow.sdk import DAG

from airflow_dejavu import TunedHiveOperator
from tests.support.leaks import create_loop

pytestmark = pytest.mark.hive


def test_a_task_with_credentials_is_promoted_and_no_marker_leaves_it(
    request, server_on, real_hive, hive_connections, monkeypatch
):
    loop = create_loop(request, "sqlite")
    connection = json.loads(hive_connections["AIRFLOW_CONN_HIVE_CLI_DEFAULT"]) | {"password": loop.fill("<>")}
    connection["extra"]["proxy_user"] = "tpch"  # Airflow masks this value, which is also the database's name
    monkeypatch.setenv("PATH", hive_connections["PATH"])
    monkeypatch.setenv("AIRFLOW_CONN_HIVE_CLI_DEFAULT", json.dumps(connection))
    monkeypatch.setenv("AIRFLOW__DEJAVU__YARN_URL", real_hive.yarn_url)
    with server_on("tez").open_session(math.inf) as session:
        session.execute("CREATE DATABASE IF NOT EXISTS dejavu_scratch")
        session.execute("CREATE EXTERNAL TABLE card_counts (card STRING, n BIGINT)")
    owner, email, unused = map(loop.create_marker, ["owner", "email", "unused variable"])
    hiveconfs = {
        "salt": loop.fill("<>"),
        "unused": unused,
        "fs.s3a.encryption.key": loop.fill("<>"),
        "tez.am.launch.env": loop.fill("DB_PASS=<>"),
        "mapreduce.reduce.java.opts": loop.fill("-Dpass=<>"),
    }
    hql = loop.fill(
        "SET hivevar:min_tokens=5; -- <>\nINSERT OVERWRITE TABLE tpch.card_counts "
        "SELECT md5(concat(n_regionkey, '${hiveconf:salt}')), count(*) FROM nation "
        "WHERE n_comment NOT LIKE '%&token=<>' GROUP BY n_regionkey"
    )
    operator = TunedHiveOperator(
        task_id="payroll",
        dag=DAG("finance"),
        hql=hql,
        schema="tpch",
        hiveconfs=hiveconfs,
        jdbc_params={"trustStorePassword": loop.fill("<>")},
        mapred_job_name="job",
        owner=owner,
        email=email,
    )

    loop.run_task(operator, task=operator, logical_date=pendulum.datetime(2027, 1, 1))

    [task] = loop.store.tasks.find()
    assert hiveconfs["salt"] in str(task.request)
    assert [marker for marker in (owner, email, unused) if marker in str(task.request)] == []
    assert loop.run_nightly_dag() == {"promoted": 1}
    assert loop.find_leaks() == []
