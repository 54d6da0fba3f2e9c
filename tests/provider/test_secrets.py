"""Every way to write a credential, through the whole loop. The engine's measurements are scripted."""

import json
import os
import time
from urllib.parse import quote

import pytest
import zstandard
from airflow.providers.common.compat.sdk import AirflowException
from airflow.sdk.log import mask_secret

from airflow_dejavu import TunedSparkSqlOperator
from airflow_dejavu.engines.spark.own_event_logs import MARKER_KEY, MAX_AGE_SECONDS
from airflow_dejavu.errors import EngineError
from airflow_dejavu.model import Checksum, RunMetrics, StatementMetrics
from airflow_dejavu.provider import identity
from airflow_dejavu.provider.nightly import ProfileMissesOperator
from airflow_dejavu.reporting.actions import profile_again
from airflow_dejavu.store.encryption import generate_key
from airflow_dejavu.tuning.trials import scheduler
from airflow_dejavu.tuning.trials.shadow import Execution, Shadow
from tests.support.leaks import FieldViewer, create_loop, every_store
from tests.support.offline import OVERWRITE, PLAN, SPARK
from tests.support.tasks import execute_operator
from tests.tuning.test_nights import PROFILE

JAAS = """'PlainLoginModule required username="u" password="<>";'"""
# Arguments of the operator, with `<>` for a marker.
PROMOTED = [
    {"conf": {"spark.driver.extraJavaOptions": "-XX:+UseG1GC -Djavax.net.ssl.trustStorePassword=<>"}},
    {"conf": {"spark.executorEnv.DB_PASS": "<>", "spark.hadoop.fs.s3a.encryption.key": "<>"}},
    {"conf": {"spark.sql.catalog.ice.header.Authorization": "Bearer <>"}},
    {"conf": {"spark.eventLog.enabled": "true", "spark.eventLog.dir": "s3a://key:<>@logs/<>"}},
    {"master": "spark://etl:<>@host:7077"},
    {"name": "<>", "keytab": "/<>.keytab", "principal": "<>", "yarn_queue": "<>"},
    {"sql": f"-- user: etl password: <>\n{OVERWRITE} /* <> */"},
    {"sql": "INSERT OVERWRITE TABLE a SELECT aes_encrypt(card, '<>') FROM b"},
    {"sql": f"SET hivevar:key=<>; SET any.key=<>; {OVERWRITE} HAVING max(note) != '${{key}}'"},
    {"sql": "INSERT OVERWRITE DIRECTORY 's3a://key:<>@bucket/out' SELECT a FROM csv.`s3a://key:<>@bucket/in`"},
    # These only look like secrets.
    {"conf": {"spark.hadoop.fs.s3a.aws.credentials.provider": "org.example.InstanceCredentialsProvider"}},
    {"conf": {"spark.hadoop.hadoop.security.credential.provider.path": "jceks://hdfs/etl/keys.jceks"}},
    {"conf": {"spark.kubernetes.container.image.pullSecrets": "registry"}},
    {"sql": f"SET hivevar:min_tokens=5; {OVERWRITE}"},
    {"sql": "INSERT OVERWRITE TABLE a SELECT * FROM b WHERE url LIKE '%&token=%'"},
]
REFUSED = [
    f"CREATE TEMPORARY VIEW v USING kafka OPTIONS (kafka.sasl.jaas.config {JAAS})",
    "CREATE TEMPORARY VIEW v USING jdbc OPTIONS (url 'jdbc:oracle:thin:scott/<>@//db:1521/svc', dbtable 't')",
    "DECLARE VARIABLE db_password STRING DEFAULT '<>'",
    "CREATE TABLE t STORED BY '<>' AS SELECT a FROM b",
    "CREATE TABLE t STORED AS INPUTFORMAT '<>' OUTPUTFORMAT '<>' AS SELECT a FROM b",
    "INSERT INTO parquet.`s3a://key:<>@bucket/out` SELECT * FROM csv.`s3a://key:<>@bucket/in`",
    "SET fs.s3a.secret.key=<>",
    "SET my.key=first;<>",
    "ADD JAR https://me:<>@repository/udf.jar; CREATE TEMPORARY FUNCTION f AS '<>'; SELECT f(a) FROM b",
    "dfs -ls s3a://key:<>@bucket",
    "!curl -u me:<> host",
]


@pytest.fixture
def scripted_engine(calls, monkeypatch):
    """Every run has the offline plan, and every candidate is cheaper than its baseline."""
    plan = SPARK.parse_plan(PLAN.format(size="200.0 MiB", extra="Project"))

    def measure(engine, receipt, sources):
        measured = StatementMetrics(10, 100, {stage.name: PROFILE for stage in plan}, plan)
        return RunMetrics(100, dict.fromkeys(map(int, receipt["statements"]), measured))

    def execute_trial(shadow, overrides, deadline, to_plan=()):
        return Execution(10, 40 if overrides else 100, {}, 0, [Checksum(1, ("rows",))], 1)

    monkeypatch.setattr(type(SPARK), "measure_run", measure)
    monkeypatch.setattr(Shadow, "execute", execute_trial)


def create_operator(task_id="payroll", **arguments):
    return TunedSparkSqlOperator(task_id=task_id, **{"sql": OVERWRITE} | arguments)


@every_store
@pytest.mark.parametrize("arguments", PROMOTED, ids=range(len(PROMOTED)))
def test_a_task_is_promoted_whatever_it_holds(request, store_kind, scripted_engine, arguments):
    loop = create_loop(request, store_kind)
    arguments = json.loads(loop.fill(json.dumps(arguments)))

    assert loop.run_task(create_operator(**arguments)).startswith("dejavu miss")
    assert loop.run_nightly_dag() == {"promoted": 1}
    assert "; set spark." in loop.run_task(create_operator(**arguments))

    assert loop.find_leaks() == []


@pytest.mark.parametrize("statement", REFUSED, ids=range(len(REFUSED)))
def test_the_reason_for_a_refusal_quotes_no_value(request, scripted_engine, statement):
    loop = create_loop(request, "sqlite")
    loop.run_task(create_operator(sql=f"{OVERWRITE};\n{loop.fill(statement)}"))
    profile_again(loop.store, loop.store.tasks.find()[0], "someone")  # a script with no safe knob is not queued

    assert loop.run_nightly_dag() == {"refused": 1}
    assert loop.find_leaks() == []


def test_a_page_hides_what_airflow_masks_and_what_is_no_rendered_field(request, scripted_engine, tmp_path):
    loop = create_loop(request, "sqlite")
    literal, password, in_file = map(loop.create_marker, ["literal", "password", "file"])
    mask_secret(f"{password}/+")
    (file := tmp_path / "query.sql").write_text(f"{OVERWRITE} HAVING min(k) != '{in_file}'")
    loop.run_task(create_operator(sql=f"{OVERWRITE} HAVING max(k) IN ('{literal}', '{password}/+')"))
    loop.run_task(create_operator("by_path", sql=str(file)))
    encoded = quote(f"{loop.create_marker('encoded password')}/+", safe="")
    loop.run_task(create_operator("encoded", sql=f"{OVERWRITE} HAVING first(k) = 'https://me:{encoded}@host'"))

    everything = "".join(loop.read_pages(FieldViewer).values())

    assert [marker in everything for marker in (literal, password, in_file)] == [True, False, False]
    assert loop.find_leaks() == []


@pytest.mark.parametrize("error_type", [EngineError, RuntimeError])
def test_a_failed_trial_keeps_no_message(request, scripted_engine, monkeypatch, error_type):
    loop = create_loop(request, "sqlite")

    def fail(*_):
        raise error_type(loop.fill("[CAST_INVALID_INPUT] The value '<>' cannot be cast"))

    loop.run_task(create_operator())
    monkeypatch.setattr(Shadow, "execute", fail)

    assert loop.run_nightly_dag() == {"failed": 1}
    assert (
        "CAST_INVALID_INPUT" if error_type is EngineError else "RuntimeError at "
    ) in loop.store.queue.list_requests()[0].note
    assert loop.find_leaks() == []


def test_a_failed_nightly_task_has_no_message_in_its_traceback(airflow_home, monkeypatch):
    monkeypatch.setattr(scheduler, "revoke_slow_setups", lambda store: {}["hunter2"])

    with pytest.raises(AirflowException, match=r"^KeyError at scheduler.py:\d+$") as raised:
        execute_operator(ProfileMissesOperator(task_id="profile_misses"))

    assert raised.value.__context__ is None


def test_with_a_wrong_key_a_task_still_hits_and_the_nightly_dag_says_what_to_do(request, scripted_engine, monkeypatch):
    loop = create_loop(request, "sqlite")
    monkeypatch.setenv("AIRFLOW__DEJAVU__ENCRYPTION_KEY", generate_key())
    loop.run_task(create_operator())
    loop.run_nightly_dag()
    monkeypatch.setenv("AIRFLOW__DEJAVU__ENCRYPTION_KEY", generate_key())

    assert "; set spark." in loop.run_task(create_operator(sql=loop.fill(f"{OVERWRITE} -- <>")))

    with pytest.raises(AirflowException, match=r"add that key to \[dejavu\] encryption_key"):
        loop.run_nightly_dag()
    assert [run.metrics for run in loop.store.runs.find()] == ["collected", "pending"]
    assert loop.find_leaks() == []


def test_a_miss_waits_for_a_profiler_with_its_tasks_identity(request, scripted_engine, monkeypatch):
    loop = create_loop(request, "sqlite")
    etl_identity = identity._get_process_identity() | {"os_user": "etl"}
    with monkeypatch.context() as patch:
        patch.setattr(identity, "_get_process_identity", etl_identity.copy)
        loop.run_task(create_operator())

    assert loop.run_nightly_dag() == {"waiting": 1}
    assert "its task ran as OS user etl" in loop.read_pages()["/queue"]
    monkeypatch.setattr(identity, "_get_process_identity", etl_identity.copy)
    assert loop.run_nightly_dag() == {"promoted": 1}


def create_event_log(directory, name, age_seconds, properties):
    (file := directory / f"eventlog_v2_{name}" / f"events_1_{name}.zstd").parent.mkdir(parents=True)
    event = {"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": properties}
    file.write_bytes(zstandard.compress(f"{json.dumps(event)}\n".encode()))
    for path in (file, file.parent):
        os.utime(path, (time.time() - age_seconds,) * 2)


@pytest.mark.parametrize("sweeper", ["task", "nightly DAG"])
def test_our_event_logs_are_private_and_expire(request, calls, tmp_path, monkeypatch, sweeper):
    loop, shared = create_loop(request, "sqlite"), tmp_path / "shared"
    monkeypatch.setenv("AIRFLOW__DEJAVU__EVENT_LOG_DIR", str(shared))
    ours = shared / f"dejavu-{os.geteuid()}"
    create_event_log(shared, "foreign", MAX_AGE_SECONDS + 60, {})
    create_event_log(ours, "abandoned", MAX_AGE_SECONDS + 60, {})
    create_event_log(ours, "recent", MAX_AGE_SECONDS - 600, {})

    if sweeper == "task":
        loop.run_task(create_operator())
        assert f"spark.eventLog.dir=file://{ours}" in calls()[0]
        assert ours.stat().st_mode & 0o777 == 0o700
    else:
        loop.run_nightly_dag()

    assert sorted(path.name for path in shared.rglob("eventlog_*")) == ["eventlog_v2_foreign", "eventlog_v2_recent"]


def test_only_our_own_expired_event_logs_leave_a_remote_directory(request, tmp_path, monkeypatch):
    loop, directory = create_loop(request, "sqlite"), tmp_path / "history"
    monkeypatch.setenv("AIRFLOW__DEJAVU__EVENT_LOG_DIR", f"local://{directory}")  # through fsspec, as HDFS is
    create_event_log(directory, "foreign", MAX_AGE_SECONDS + 60, {"spark.app.name": "other"})
    create_event_log(directory, "abandoned", MAX_AGE_SECONDS + 60, {MARKER_KEY: "true"})
    create_event_log(directory, "recent", 60, {MARKER_KEY: "true"})

    loop.run_nightly_dag()

    assert sorted(path.name for path in directory.iterdir()) == ["eventlog_v2_foreign", "eventlog_v2_recent"]
