import math
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pyhive import hive

from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.errors import ReplayNotAllowedError, StatementTimeoutError
from airflow_dejavu.script import parse_script
from airflow_dejavu.settings import Settings
from tests.support.replays import AS_IN_PRODUCTION, ENDLESS_ON_HIVE, FORMS, PRODUCTION, SCRATCH, Bench

pytestmark = pytest.mark.hive

# A Tez application takes many seconds to start, so forms with different targets share a script.
SCRIPTS = [
    ["select", "static partition", "directory", "drop, create, read"],
    ["multi-insert", "with, dynamic partitions, variables, BOM and CRLF"],
    ["reads what it appended to", "temporary table"],
    ["multi-insert into a directory"],
]
HIVE_FORMS = FORMS | {
    "temporary table": (
        "CREATE TEMPORARY TABLE kept AS SELECT k, v FROM prod.events WHERE k = 1;"
        "INSERT INTO prod.daily PARTITION (d='b') SELECT k, v FROM kept",
        [2],
    )
}


@pytest.fixture(scope="module")
def directories(server_on, engine):
    with server_on("tez").open_session(math.inf) as session:
        session.execute("SET hive.stats.column.autogather=false")
        for statement in PRODUCTION:
            session.execute(statement)
        production, scratch = (
            Path(urlsplit(engine.get_scratch_directories(session, name)[0]).path) for name in ("prod", SCRATCH)
        )
    (production / "export").mkdir()
    (production / "export" / "kept").write_text("yesterday's export")
    return production, scratch


@pytest.fixture
def bench(server_on, store, directories, tmp_path):
    bench = Bench(
        server_on("tez"), store, Settings(tmp_path, scratch_database=SCRATCH, shadow_queue="shadow"), *directories
    )
    before = bench.snapshot_production()
    yield bench
    assert bench.snapshot_production() == before
    assert bench.list_scratch() == []


@pytest.mark.parametrize("forms", SCRIPTS, ids=" + ".join)
def test_a_replay_writes_its_rows_to_scratch_and_nothing_to_production(bench, forms):
    sql = ";\n".join(HIVE_FORMS[form][0].lstrip("\ufeff").rstrip(";\r\n") for form in forms)
    tunable = [statement.index for statement in parse_script(sql, "hive").tunable]

    execution = bench.replay_script(
        sql.replace("{directory}", str(bench.production_files / "export")), 240, to_plan=tunable
    )

    assert sorted(checksum.rows for checksum in execution.checksums) == sorted(
        n for form in forms for n in HIVE_FORMS[form][1]
    )
    assert all("." in table for plan in execution.plans.values() for stage in plan for table in stage.tables)
    # Also those that read tables which the script itself creates.
    assert list(execution.plans) == tunable
    assert all(stage.input_bytes is not None for plan in execution.plans.values() for stage in plan)


def test_output_is_compared_with_the_partition_that_production_holds(bench):
    assert bench.replay_script(AS_IN_PRODUCTION.format(k=8), checks_production_output=True).production_files == 0


def test_a_trial_is_stopped_at_its_limit_and_leaves_nothing(bench):
    with pytest.raises(StatementTimeoutError):
        bench.replay_script(f"CREATE TABLE prod.fresh AS {ENDLESS_ON_HIVE}", seconds=15)

    bench.sweep()


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("INSERT INTO prod.recent SELECT k, v FROM prod.events", "is a view"),
        ("USE prod; SELECT SHOUT(d) FROM events", "shout"),
        ("SELECT d FROM prod.louder", "calls prod.shout"),
    ],
)
def test_the_catalog_shows_what_tokens_cannot(bench, sql, reason):
    with pytest.raises(ReplayNotAllowedError, match=reason):
        bench.replay_script(sql)


def test_a_seeded_rand_behind_a_view_keeps_its_splits(bench):
    assert bench.get_row_moving_knobs("SELECT k, count(*) FROM prod.recent GROUP BY k")
    assert bench.get_row_moving_knobs("SELECT k, count(*) FROM prod.picked GROUP BY k") == []


def test_delete_then_insert_on_a_transactional_table(bench, real_hive):
    settings = {
        "hive.support.concurrency": "true",
        "hive.txn.manager": "org.apache.hadoop.hive.ql.lockmgr.DbTxnManager",
    }
    bench.server = HiveServer2("acid", lambda: hive.connect(real_hive.host, real_hive.port, configuration=settings))
    bench.execute_sql("CREATE DATABASE acid")
    bench.execute_sql("CREATE TABLE acid.ledger (k INT, v INT) STORED AS ORC TBLPROPERTIES ('transactional'='true')")
    bench.execute_sql("INSERT INTO acid.ledger VALUES (1, 1), (2, 2), (9, 9)")
    ledger = bench.production_files.with_name("acid.db")
    files = {path: path.read_bytes() for path in ledger.rglob("*") if path.is_file()}

    execution = bench.replay_script(
        "DELETE FROM acid.ledger WHERE k < 9; INSERT INTO acid.ledger SELECT k, v FROM prod.events;"
        "SELECT k, v FROM acid.ledger"
    )

    assert [checksum.rows for checksum in execution.checksums] == [5, 5]
    assert {path: path.read_bytes() for path in ledger.rglob("*") if path.is_file()} == files != {}
    assert len(bench.execute_sql("SELECT k FROM acid.ledger")) == 3
