"""Markers in a spark-sql task's text, settings and rows, through the whole loop."""

import math
import stat
from compression import zstd
from pathlib import Path

import pytest

from airflow_dejavu import TunedSparkSqlOperator, TunedSQLOperator
from airflow_dejavu.embedded.spark import MASTER
from airflow_dejavu.reporting.actions import profile_again
from tests.support.leaks import FieldViewer, create_loop

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("on_spark")]

CONF = {
    "spark.driver.extraJavaOptions": "-Xss4m -Djavax.net.ssl.trustStorePassword=<>",
    "spark.executorEnv.DB_PASS": "<>",
    "spark.hadoop.fs.s3a.encryption.key": "<>",
    "spark.sql.catalog.ice.header.Authorization": "Bearer <>",
}


def test_a_task_with_credentials_is_promoted_and_no_marker_leaves_it(request, spark, tmp_path):
    loop = create_loop(request, "postgresql")
    table, source = "cards", tmp_path / "amounts"
    source.mkdir()
    (source / "first.csv").write_text("1\n2\n")
    with spark.create_spark_sql("--master", "local[2]").open_session(math.inf) as session:
        session.execute(f"CREATE TABLE {table}_source (amount STRING) USING csv LOCATION '{source}'")
        session.execute(f"CREATE TABLE {table} (card BINARY, total BIGINT) USING parquet")
    conf = {key: loop.fill(value) for key, value in CONF.items()}
    conf_markers = list(loop.markers)
    sql = loop.fill(
        "-- user: etl password: <>\nSET hivevar:key=<>;\n"
        f"INSERT OVERWRITE TABLE {table} SELECT aes_encrypt(amount, '${{hivevar:key}}', 'ECB'), "
        f"sum(CAST(amount AS INT)) FROM {table}_source WHERE amount != '<>' GROUP BY amount"
    )

    loop.run_task(TunedSparkSqlOperator(task_id="payroll", sql=sql, conf=conf, master=MASTER, name=loop.fill("<>")))

    [run] = loop.store.runs.find()
    directory = Path(run.receipt["event_logs"].removeprefix("file://"))
    event_log = b"".join(zstd.decompress(path.read_bytes()) for path in directory.rglob("events_*.zstd"))
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert b"spark.executorEnv.DB_PASS" in event_log
    assert [loop.markers[marker] for marker in conf_markers if marker.encode() in event_log] == []
    assert loop.run_nightly_dag() == {"promoted": 1}

    (source / "second.csv").write_text(loop.create_marker("cell"))
    profile_again(loop.store, loop.store.tasks.find()[0], "someone")
    assert loop.run_nightly_dag() == {"failed": 1}

    assert [miss.note for miss in loop.store.queue.list_requests()] == [
        "failed: the engine reported CAST_INVALID_INPUT"
    ]
    assert loop.find_leaks() == []
    assert list(directory.iterdir()) == []


def test_a_named_parameter_does_not_leave_its_task(request, thrift, monkeypatch):
    loop = create_loop(request, "sqlite")
    monkeypatch.setenv("AIRFLOW_CONN_THRIFT", f"hiveserver2://127.0.0.1:{thrift.port}/default")
    sql = "SELECT n_regionkey, count(*) FROM nation WHERE n_comment != %(secret)s GROUP BY n_regionkey"
    secret = loop.create_marker("parameter")

    loop.run_task(TunedSQLOperator(task_id="payroll", conn_id="thrift", sql=sql, parameters={"secret": secret}))
    loop.run_nightly_dag()

    assert secret in loop.store.tasks.find()[0].request.text
    assert loop.find_leaks() == []
    assert secret not in "".join(loop.read_pages(FieldViewer).values())
