import math
import time

import pytest

from airflow_dejavu.engines.functions import find_view_functions
from airflow_dejavu.errors import DejavuError, ReplayNotAllowedError, StatementTimeoutError
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.doctor import _write_access
from tests.support.replays import SCRATCH, Bench

pytestmark = pytest.mark.trino

# Each with the rows of its outputs.
FORMS = {
    "select of types that no table holds": (
        "SELECT k, k, NULL, '', TIME '01:02', ROW(k, 'a'), JSON '{}', INTERVAL '1' DAY FROM prod.events ORDER BY 1",
        [3],
    ),
    "partitioned and bucketed target": ("INSERT INTO hive.prod.daily SELECT k, 'b' FROM prod.events", [3]),
    "external target": ("USE prod; INSERT INTO outside SELECT k FROM events", [3]),
    "drop, create, read": (
        "DROP TABLE IF EXISTS prod.daily;"
        "CREATE TABLE prod.daily WITH (format = 'PARQUET') AS SELECT k FROM prod.events WHERE k < 3;"
        "INSERT INTO prod.events SELECT k FROM prod.daily",
        [2, 2],
    ),
}


@pytest.fixture(scope="module")
def production_files(real_trino, sql):
    files = real_trino.directory / "warehouse" / "prod"
    sql("CREATE SCHEMA prod")
    (real_trino.directory / "elsewhere").mkdir()
    sql(
        "CREATE TABLE prod.events AS SELECT * FROM (VALUES 1, 2, 3) t(k)",
        "CREATE TABLE prod.daily WITH (partitioned_by = ARRAY['d'], bucketed_by = ARRAY['k'], bucket_count = 2) "
        "AS SELECT 8 AS k, 'a' AS d",
        f"CREATE TABLE prod.outside (k integer) WITH (external_location = 'file://{real_trino.directory}/elsewhere')",
        "CREATE VIEW prod.recent AS SELECT k FROM prod.events",
    )
    return files


@pytest.fixture(scope="module")
def server(real_trino):
    return real_trino.create_server()


@pytest.fixture
def bench(real_trino, server, store, production_files, tmp_path):
    def snapshot_production():
        paths = [*production_files.rglob("*"), *real_trino.directory.glob("elsewhere/*")]
        return {path: path.is_file() and path.read_bytes() for path in paths}

    settings = Settings(tmp_path, scratch_database=SCRATCH, shadow_queue="trials")
    bench = Bench(server, store, settings, production_files, production_files.with_name(SCRATCH))
    before = snapshot_production()
    yield bench
    assert snapshot_production() == before
    assert list(bench.scratch_files.glob("dejavu_*")) == []
    assert store.trials.list_leftovers() == []


@pytest.mark.parametrize("form", FORMS)
def test_a_replay_writes_its_rows_to_scratch_and_nothing_to_production(bench, queries, form):
    script, rows = FORMS[form]

    execution = bench.replay_script(script)

    assert [checksum.rows for checksum in execution.checksums] == rows
    assert execution.files >= len(rows)
    assert queries(f"DROP TABLE IF EXISTS {SCRATCH}")[-1]["session"]["clientTags"] == ["trials"]


@pytest.mark.parametrize(("target", "reason"), [("prod.recent", "is a view"), ("prod.absent", "does not exist")])
def test_a_target_that_is_no_table_is_refused(bench, target, reason):
    with pytest.raises(ReplayNotAllowedError, match=reason):
        bench.replay_script(f"INSERT INTO {target} SELECT k FROM prod.events")


def test_the_functions_behind_a_view_are_found(server, engine, sql, production_files):
    sql("CREATE VIEW prod.doubled AS SELECT abs(k) * 2 AS k FROM prod.recent")

    with server.open_session(math.inf) as session:
        assert find_view_functions(engine, session, ["prod.doubled", "prod.daily"], ()) == {"abs"}


def test_a_trial_is_stopped_at_its_limit(bench, queries):
    with pytest.raises(StatementTimeoutError):
        bench.replay_script(
            "SELECT max(md5(to_utf8(a.l_comment || b.l_comment))) AS overrun FROM lineitem a, lineitem b", 1.5
        )
    bench.sweep()

    assert {query["state"] for query in queries("overrun")} <= {"FINISHED", "FAILED"}


def test_only_a_schema_of_the_hive_connector_can_be_the_scratch_area(real_trino, engine):
    with real_trino.create_server().open_session(math.inf) as session:
        with pytest.raises(DejavuError, match=r"hive\.absent does not exist"):
            engine.get_scratch_directories(session, "absent")
        session.execute(engine.build_use_statement("tpch.tiny"))
        with pytest.raises(DejavuError, match="the catalog tpch has another"):
            engine.get_scratch_directories(session, "tiny")
        assert engine.describe_table(session, "tiny.region").foreign


def test_checksums_differ_exactly_when_rows_do(real_trino, engine):
    row = "CAST(ROW({}, 'x') AS ROW(a integer, b varchar))"
    base = ["1", "DOUBLE '0.3'", "ARRAY['a', 'b']", "MAP(ARRAY[1, 2], ARRAY[3e0, 4e0])", row.format(1), "X'00'"]
    same = {1: "1e-1 + 2e-1", 3: "MAP(ARRAY[2, 1], ARRAY[4e0, 3e0])"}
    others = [{0: "NULL"}, {1: "nan()"}, {1: "0.31e0"}, {2: "ARRAY['ab']"}, {4: row.format("NULL")}]
    rows = (
        f"({number}, {', '.join(change.get(column, value) for column, value in enumerate(base))})"
        for number, change in enumerate([{}, same, *others])
    )
    with real_trino.create_server().open_session(time.monotonic() + 120) as session:
        session.execute(f'CREATE TABLE variants AS SELECT * FROM (VALUES {", ".join(rows)}) t(n, a, b, c, d, e, "f g")')

        def compute_checksum(number):
            session.execute(
                f'CREATE OR REPLACE VIEW one AS SELECT a, b, c, d, e, "f g" FROM variants WHERE n = {number}'
            )
            return engine.compute_checksum(session, "default.one")

        first, *rest = map(compute_checksum, range(2 + len(others)))

    assert [first.matches(other) for other in rest] == [True] + [False] * len(others)


def test_the_doctor_sees_that_a_login_may_write(server, engine, production_files):
    with server.open_session(math.inf) as session:
        assert "would allow it" in _write_access(engine, session, "prod.events")[1]


def test_built_in_functions_are_not_user_defined(server, engine):
    with server.open_session(math.inf) as session:
        assert engine.find_user_functions(session, {"sum", "random"}) == set()
