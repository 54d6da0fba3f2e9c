import math
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from airflow_dejavu.engines import load_engine
from airflow_dejavu.errors import DejavuError, EngineError, ReplayNotAllowedError, StatementTimeoutError
from airflow_dejavu.settings import Settings
from tests.support.airflow_site import wait_until
from tests.support.replays import AS_IN_PRODUCTION, FORMS, PRODUCTION, SCRATCH, Bench

pytestmark = pytest.mark.spark

ENGINE = load_engine("spark")

SPARK_FORMS = FORMS | {
    "temporary view": (
        "CREATE TEMPORARY VIEW v AS SELECT k, v FROM prod.events; INSERT INTO prod.totals SELECT * FROM v",
        [4],
    ),
    "target with its own path": ("INSERT OVERWRITE prod.placed SELECT k FROM prod.events", [4]),
    "catalog view": ("INSERT INTO prod.others SELECT * FROM prod.recent", [1]),
    "select after with": ("WITH e AS (SELECT k FROM prod.events) SELECT * FROM e ORDER BY k -- last", [4]),
}


@pytest.fixture(scope="module")
def production_files(spark, thrift):
    files = spark.directory / "warehouse" / "prod.db"
    with thrift.server.open_session(math.inf) as session:
        for statement in [
            *PRODUCTION,
            f"CREATE TABLE prod.placed (k INT) USING parquet OPTIONS (path '{files}/elsewhere')",
            "INSERT INTO prod.placed VALUES (1)",
            "CREATE TABLE prod.remote USING jdbc "
            "OPTIONS (url 'jdbc:derby:memory:r;create=true', dbtable 'SYSIBM.SYSDUMMY1')",
        ]:
            session.execute(statement)
    (files / "export").mkdir()
    (files / "export" / "kept").write_text("yesterday's export")
    return files


@pytest.fixture(scope="module")
def untouched():
    return {}


@pytest.fixture
def bench(spark, thrift, store, production_files, untouched, tmp_path):
    scratch_files = spark.directory / "warehouse" / f"{SCRATCH}.db"
    bench = Bench(thrift.server, store, Settings(tmp_path, scratch_database=SCRATCH), production_files, scratch_files)
    before = untouched.setdefault("production", None) or bench.snapshot_production()
    untouched["production"] = before
    yield bench
    assert bench.snapshot_production() == before
    assert bench.list_scratch() == []
    assert store.trials.list_leftovers() == []


@pytest.mark.parametrize("form", SPARK_FORMS)
def test_a_replay_writes_its_rows_to_scratch_and_nothing_to_production(bench, form):
    sql, rows = SPARK_FORMS[form]

    execution = bench.replay_script(sql.replace("{directory}", str(bench.production_files / "export")))

    assert [checksum.rows for checksum in execution.checksums] == rows


@pytest.mark.parametrize("write", ["INSERT OVERWRITE prod.totals", "CREATE TABLE prod.fresh USING parquet AS"])
def test_a_trial_is_stopped_at_its_limit_and_leaves_nothing(bench, write):
    rows = "SELECT /*+ REPARTITION(2) */ l_comment FROM lineitem"

    with pytest.raises(StatementTimeoutError):
        bench.replay_script(
            f"{write} SELECT 1 AS k, hash(sha2(repeat(l_comment, 50000), 512)) AS v FROM ({rows})", seconds=4
        )

    bench.sweep()


def test_a_spark_sql_trial_that_is_killed_while_it_writes_is_swept(bench, spark, monkeypatch):
    rows = "SELECT /*+ REPARTITION(2) */ l_comment FROM lineitem"
    shell = replace(bench, server=spark.create_spark_sql("--master", "local[2]"))
    writing = threading.Event()

    def expire_once_it_writes(interval, function, arguments):
        def watch():
            wait_until(lambda: any(bench.scratch_files.glob("*/_temporary")), 120)
            writing.set()
            function(*arguments, grace_seconds=0)

        return SimpleNamespace(start=threading.Thread(target=watch, daemon=True).start, cancel=lambda: None)

    with monkeypatch.context() as patch, pytest.raises(EngineError):
        patch.setattr("threading.Timer", expire_once_it_writes)
        shell.replay_script(
            f"CREATE TABLE fresh USING parquet AS SELECT sha2(repeat(l_comment, 50000), 512) h FROM ({rows})"
        )
    assert writing.is_set()
    assert list(bench.scratch_files.iterdir())

    shell.sweep()

    assert list(bench.scratch_files.iterdir()) == []


def test_the_sweeper_drops_what_a_dead_trial_left_and_nothing_else(bench, monkeypatch):
    bench.execute_sql(f"CREATE TABLE {SCRATCH}.dejavu_someone_elses_1 (k INT) USING parquet")
    with monkeypatch.context() as dead:
        dead.setattr("airflow_dejavu.tuning.trials.shadow.drop_scratch", lambda *arguments: None)
        bench.replay_script(FORMS["insert into"][0])
    [(trial, _)] = bench.store.trials.list_leftovers()
    orphans = bench.scratch_files / "dejavu_cut_short_1"
    orphans.mkdir()
    (orphans / "part-0").write_text("rows of a table that was never created")
    bench.store.trials.record_scratch_tables(trial.id, [f"{SCRATCH}.{orphans.name}"])

    bench.sweep()

    assert [row[1] for row in bench.list_scratch()] == ["dejavu_someone_elses_1"]
    bench.execute_sql(f"DROP TABLE {SCRATCH}.dejavu_someone_elses_1")


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("INSERT INTO prod.remote SELECT * FROM prod.events", "backed by jdbc"),
        ("INSERT INTO prod.recent SELECT k, v FROM prod.events", "is a view"),
        ("INSERT INTO prod.absent SELECT k, v FROM prod.events", "does not exist"),
        ("INSERT INTO prod.totals VALUES (prod.shout('1'), 1); SELECT k FROM prod.events", "shout"),
        ("SELECT prod.shout(d) FROM prod.events", "shout"),
        ("USE prod; SELECT SHOUT(d) FROM events", "shout"),
        ("SELECT d FROM prod.louder", "calls prod.shout"),
        ("SELECT reflect('java.lang.Math', 'abs', k) FROM prod.events", "reflect"),
    ],
)
def test_the_catalog_shows_what_tokens_cannot(bench, sql, reason):
    with pytest.raises(ReplayNotAllowedError, match=reason):
        bench.replay_script(sql)


def test_a_seeded_rand_behind_a_view_keeps_its_splits(bench):
    assert bench.get_row_moving_knobs("SELECT k, count(*) FROM prod.recent GROUP BY k")
    assert bench.get_row_moving_knobs("SELECT k, count(*) FROM prod.picked GROUP BY k") == []


@pytest.mark.parametrize(
    ("sql", "files"),
    [
        (AS_IN_PRODUCTION.format(k=8), 0),
        (AS_IN_PRODUCTION.format(k=7), None),
        ("INSERT OVERWRITE TABLE prod.totals SELECT 9, 99 FROM prod.events WHERE k = 3", 1),
        ("INSERT OVERWRITE TABLE prod.totals SELECT 9, 99 FROM prod.events", None),
    ],
)
def test_output_is_compared_with_what_production_holds(bench, sql, files):
    assert bench.replay_script(sql, checks_production_output=True).production_files == files


def test_a_trial_that_writes_too_much_is_given_up(bench):
    bench.settings = replace(bench.settings, max_scratch_gb=1e-9)

    with pytest.raises(ReplayNotAllowedError, match="max_scratch_gb"):
        bench.replay_script(FORMS["insert into"][0])


def test_a_trusted_function_is_replayed(bench):
    bench.settings = replace(bench.settings, trusted_functions="other, Shout")

    assert bench.replay_script("USE prod; SELECT shout(d) FROM events").checksums[0].rows == 4


def test_no_trial_runs_without_its_scratch_database(bench):
    bench.settings = replace(bench.settings, scratch_database="mistyped")

    with pytest.raises(DejavuError, match="mistyped does not exist"):
        bench.replay_script(FORMS["select"][0])


def test_a_copy_keeps_format_partitions_and_buckets(session):
    session.execute(
        "CREATE TABLE shaped (k INT, d STRING) USING orc PARTITIONED BY (d) CLUSTERED BY (k) INTO 3 BUCKETS"
    )

    ENGINE.copy_table(session, "shaped", "shaped_copy")

    original, copy = (session.execute(f"SHOW CREATE TABLE {name}")[0][0] for name in ("shaped", "shaped_copy"))
    assert copy.replace("shaped_copy", "shaped").split("TBLPROPERTIES")[0] == original.split("TBLPROPERTIES")[0]


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("(1, 'a'), (2, 'b')", "(2, 'b'), (1, 'a')", True),
        ("(1, 0.1D + 0.2D), (2, -0.3D)", "(1, 0.3D), (2, -0.3D)", True),
        ("(1, map('a', 1, 'b', 2))", "(1, map('b', 2, 'a', 1))", True),
        ("(1, array(named_struct('x', 0.1D + 0.2D)))", "(1, array(named_struct('x', 0.3D)))", True),
        ("(1, double('NaN')), (2, double('inf'))", "(1, double('NaN')), (2, double('inf'))", True),
        ("(1, 'a'), (1, 'a'), (2, 'b')", "(1, 'a'), (2, 'b'), (2, 'b')", False),
        ("(1, 1D), (2, 2D)", "(1, 2D), (2, 1D)", False),
        ("(1, double(NULL))", "(1, 0D)", False),
        ("('a', string(NULL))", "(string(NULL), 'a')", False),
        ("(1, string(NULL))", "(1, 'null')", False),
        ("(1, 1.01)", "(1, 1.02)", False),
        ("(1, array('a', 'b'))", "(1, array('a,b'))", False),
        ("(1, array(1, 2))", "(1, array(2, 1))", False),
        ("(1, map('a', 1, 'b', 2))", "(1, map('a', 2, 'b', 1))", False),
        ("(1, named_struct('x', int(NULL)))", "(1, cast(NULL AS struct<x:int>))", False),
    ],
)
def test_checksums_agree_exactly_when_rows_do(session, one, other, equal):
    checksums = []
    for rows in (one, other):
        session.execute(f"CREATE OR REPLACE TEMPORARY VIEW compared AS SELECT * FROM VALUES {rows} t(`a b`, c)")
        checksums.append(ENGINE.compute_checksum(session, "compared"))

    assert checksums[0].matches(checksums[1]) is equal
