"""What a planning connection is sent, and which variables are stored."""

from dataclasses import replace

import pytest

from airflow_dejavu.script.disclosure import select_used_variables
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.planning import explain_script
from tests.support.offline import OVERWRITE, PARTITIONS, SPARK, OfflineSpark, create_request
from tests.support.runners import OfflineTask
from tests.support.tasks import promote_values


def plan_script(store, tuning_request, spark=None):
    spark = spark or OfflineSpark()
    plans, trouble = explain_script(TuningContext.from_server(tuning_request, spark, store), lambda: spark, 10)
    return list(plans), trouble, spark.executed


def test_only_queries_and_settings_that_shape_plans_are_sent(store):
    settings = {
        "spark.sql.catalog.ice.header.Authorization": "Bearer hunter2",
        "spark.sql.catalog.ice.pin": "1234",
        "spark.sql.custom": "hunter2",
        "spark.sql.autoBroadcastJoinThreshold": "20m",
    }
    sql = (
        "SET hivevar:day=2027-01-01; SET hivevar:key=hunter2; SET my.key=hunter2; SET pin=1234;"
        "SET hive.exec.dynamic.partition.mode=nonstrict; CREATE TEMPORARY VIEW v AS SELECT k FROM events;"
        "SELECT md5(k) FROM v /*hunter2*/ WHERE day = '${day}'"
    )

    assert plan_script(store, create_request(sql, **settings)) == (
        [6],
        "",
        [
            "USE `default`",
            "SET spark.sql.autoBroadcastJoinThreshold=20m",
            "SET hive.exec.dynamic.partition.mode=nonstrict",
            "CREATE TEMPORARY VIEW v AS SELECT k FROM events",
            f"EXPLAIN COST SELECT md5(k) FROM v {' ' * 11} WHERE day = '2027-01-01'",
        ],
    )


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TEMPORARY VIEW events USING parquet OPTIONS (path '/a', key 'hunter2'); SELECT k FROM events",
        "CREATE TEMPORARY VIEW events USING jdbc OPTIONS (password 'hunter2'); SELECT k FROM events",
        "SELECT k FROM csv.`s3a://key:hunter2@bucket/in`",
        "SELECT k FROM events WITH ('password' = 'hunter2')",
        "SELECT aes_encrypt(k, 'hunter2') FROM events",
        "SET hivevar:salt=hunter2; SELECT sha2(concat(k, '${salt}'), 256) FROM events",
        "CREATE TEMPORARY VIEW s AS SELECT 'hunter2' AS key; SELECT aes_decrypt(k, key) FROM events, s",
        "SELECT vault.tokenize(k, 'hunter2') FROM events",
    ],
)
def test_a_statement_that_may_hold_a_credential_is_not_sent(store, sql):
    _, _, executed = plan_script(store, create_request(sql))

    assert executed and "hunter2" not in str(executed)


def test_a_script_with_a_secret_that_the_host_knows_is_not_sent(store):
    sql = f"{OVERWRITE} HAVING max(k) = 'hunter2'"
    tuning_request = replace(create_request(sql), redacted_sql=sql.replace("hunter2", "***"))

    plans, trouble, executed = plan_script(store, tuning_request)

    assert (plans, executed) == ([], ["USE `default`"])
    assert "not sent to the planning connection" in trouble


def test_a_tasks_own_server_plans_the_script_as_it_is(store):
    sql = "SET my.key=hunter2; SELECT aes_encrypt(k, 'hunter2') FROM events"

    plans, _, executed = plan_script(store, create_request(sql), OfflineSpark(at_launch=False))

    assert (plans, str(executed).count("hunter2")) == ([1], 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT 1", []),
        ("SELECT ${hiveconf:table}", ["hiveconf:table", "hivevar:suffix"]),
        ("SELECT ${suffix}", ["hivevar:suffix"]),
        ("SELECT ${a_${suffix}}", ["hiveconf:table", "hivevar:suffix", "hiveconf:airflow.ctx.dag_email"]),
    ],
)
def test_only_variables_that_the_script_can_reach_are_selected(text, expected):
    variables = {"hiveconf:table": "t_${suffix}", "hivevar:suffix": "x", "hiveconf:airflow.ctx.dag_email": "a@b"}

    assert list(select_used_variables(text, variables)) == expected


class SparkWithJvmOptions(OfflineSpark):
    def identify(self, after=()):
        engine, cluster = super().identify(after)
        return engine, replace(cluster, shape=cluster.shape | {"task.java.opts": "-Xmx1g -Dpass=hunter2"})


def test_a_tuned_run_has_the_clusters_jvm_options_masked_in_its_log(store):
    masked = []
    task = OfflineTask(store, spark=SparkWithJvmOptions(), mask_in_logs=masked.append)
    task.run()
    assert masked == []
    promote_values(store, SPARK, store.runs.find()[0], {PARTITIONS: 4})

    task.run()

    assert (task.tuned, masked) == ([False, True], ["-Dpass=hunter2"])
