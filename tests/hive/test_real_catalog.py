import math
from pathlib import Path

import pytest

from airflow_dejavu.embedded import tpch
from airflow_dejavu.engines.hive.configuration import read_settings
from airflow_dejavu.errors import EngineError, PlanUnavailableError, ReplayNotAllowedError
from airflow_dejavu.model import MB, Column
from airflow_dejavu.script import parse_script
from airflow_dejavu.signature import compute_signature

pytestmark = pytest.mark.hive


@pytest.fixture(scope="module")
def session(server_on):
    """One for all tests, so that they share a Tez master."""
    with server_on("tez").open_session(math.inf, shadow_queue="shadow") as session:
        session.execute("CREATE DATABASE scratch")
        yield session


@pytest.fixture(scope="module")
def events(session, tmp_path_factory):
    """Partitions of 100, 200 and 400 bytes, of which the metastore has no statistics."""
    directory = tmp_path_factory.mktemp("events")
    session.execute(f"CREATE EXTERNAL TABLE events (n INT) PARTITIONED BY (day STRING) LOCATION '{directory.as_uri()}'")
    session.execute("ALTER TABLE events ADD PARTITION (day='1') PARTITION (day='2') PARTITION (day='it\\'s a/b')")
    for partition, rows in zip(sorted(directory.iterdir()), (50, 100, 200), strict=True):
        (partition / "rows").write_text("7\n" * rows)
    return directory


def explain_sql(engine, session, sql):
    return engine.explain_statement(session, parse_script(sql, "hive").statements[0])


def get_table_directory(engine, session, table):
    return Path(engine.describe_table(session, table).location.removeprefix("file:"))


def test_q1_on_mapreduce_has_the_papers_operators_and_its_true_size(engine, server_on):
    with server_on("mr").open_session(math.inf) as session:
        first = explain_sql(engine, session, tpch.build_query(1))[0]
        [file] = get_table_directory(engine, session, "lineitem").iterdir()
    assert str(compute_signature(first)) == "<6; FileSink:1, Filter:1, GroupBy:2, ReduceSink:1, Select:2, TableScan:1>"
    assert first.input_bytes == file.stat().st_size


@pytest.mark.parametrize(("condition", "size"), [("day = '2'", 200), ("day <> '2'", 500), ("day = 'never'", 0)])
def test_input_size_follows_the_partitions_read(engine, session, events, condition, size):
    plan = explain_sql(engine, session, f"SELECT n, count(*) FROM events e WHERE {condition} GROUP BY n")
    assert {stage.input_bytes for stage in plan} == {size}


def test_partitions_of_another_database_are_sized_and_the_session_stays_where_it_was(engine, server_on, events):
    with server_on("tez").open_session(math.inf) as elsewhere:
        elsewhere.execute("USE default")
        plan = explain_sql(engine, elsewhere, "SELECT n, count(*) FROM tpch.events e WHERE day = '2' GROUP BY n")
        assert {stage.input_bytes for stage in plan} == {200}
        assert elsewhere.execute("SELECT current_database()") == [("default",)]


def test_planning_a_table_that_exists_creates_nothing(engine, session):
    tables = session.execute("SHOW TABLES")
    plan = explain_sql(engine, session, "CREATE TABLE tpch.region STORED AS ORC AS SELECT * FROM nation")
    assert "ColumnarWriter" in plan[0].operators
    assert session.execute("SHOW TABLES") == tables
    with pytest.raises(PlanUnavailableError, match="Table not found"):
        explain_sql(engine, session, "SELECT count(*) FROM nowhere")


@pytest.mark.parametrize(
    ("aggregate", "stages"), [("percentile(n_nationkey, 0.9)", 2), ("collect_set(n_name)", 2), ("max(n_name)", 0)]
)
def test_aggregates_that_collect_values_are_told_apart(engine, session, aggregate, stages):
    plan = explain_sql(engine, session, f"SELECT n_regionkey, {aggregate} FROM nation GROUP BY n_regionkey")
    assert sum("CollectingAggregate" in stage.operators for stage in plan) == stages


def test_one_dynamic_partition_column_among_static_ones(engine, server_on):
    with server_on("tez").open_session(math.inf) as session:
        session.execute("SET hive.optimize.sort.dynamic.partition.threshold=-1")
        session.execute("CREATE TABLE layered (n BIGINT) PARTITIONED BY (day STRING, name STRING)")
        insert = "INSERT INTO layered PARTITION (day='1', {}) SELECT n_nationkey{} FROM nation"
        assert "DynamicPartition" in explain_sql(engine, session, insert.format("name", ", n_name"))[0].operators
        assert "DynamicPartition" not in explain_sql(engine, session, insert.format("name='x'", ""))[0].operators


def test_describing(engine, session, events):
    facts = engine.describe_table(session, "`tpch`.`events`")
    assert (facts.columns, facts.foreign) == ((Column("n", "int"), Column("day", "string")), None)
    assert engine.get_file_stats(session, "`tpch`.`events`").count == 3
    session.execute("CREATE VIEW recent AS SELECT * FROM events")
    assert engine.describe_table(session, "recent").foreign == "a view"
    assert engine.describe_table(session, "tpch.nothing") is engine.describe_table(session, "no.thing") is None
    with pytest.raises(ReplayNotAllowedError, match="does not exist"):
        engine.get_scratch_directories(session, "missing")


def test_a_copy_of_an_external_table_lives_and_dies_in_the_scratch_area(engine, session, events):
    engine.copy_table(session, "tpch.events", "scratch.copy")
    session.execute("INSERT INTO scratch.copy PARTITION (day) SELECT * FROM events WHERE day < '3'")
    facts, directory = (
        engine.describe_table(session, "scratch.copy"),
        get_table_directory(engine, session, "scratch.copy"),
    )
    assert facts.location.startswith(engine.get_scratch_directories(session, "scratch"))
    assert engine.get_file_stats(session, "scratch.copy").count == 2
    engine.drop_table(session, "scratch.copy")
    engine.drop_table(session, "scratch.copy")
    assert not directory.exists()
    assert len(list(events.glob("*/rows"))) == 3


def test_a_scratch_database_may_keep_transactional_tables_elsewhere(engine, session, tmp_path):
    session.execute(f"CREATE DATABASE two LOCATION '{tmp_path}/external' MANAGEDLOCATION '{tmp_path}/managed'")

    assert engine.get_scratch_directories(session, "two") == (f"file:{tmp_path}/external/", f"file:{tmp_path}/managed/")
    assert len(engine.get_scratch_directories(session, "scratch")) == 1


def test_a_key_from_tez_site_gets_its_own_value_back(server_on):
    key, server = "tez.counters.max", server_on("tez")
    with server.open_session(math.inf) as session:
        session.usual = {key: read_settings(session)[key]}
        session.run(0, "SELECT 1", {key: "5"})

        assert session.execute(f"SET {key}") == [(f"{key}=10000",)]


def test_rows_arrive_from_a_server_that_compiles_in_the_background(server_on):
    with server_on("tez").open_session(math.inf) as session:
        session.execute("SET hive.server2.async.exec.async.compile=true")

        assert session.execute("SELECT 7") == [(7,)]


def test_a_copy_keeps_format_and_buckets(engine, session):
    session.execute(
        "CREATE TABLE few (n INT) CLUSTERED BY (n) INTO 4 BUCKETS STORED AS ORC TBLPROPERTIES ('orc.compress'='NONE')"
    )
    engine.copy_table(session, "few", "scratch.few")
    definition = " ".join(row[0] for row in session.execute("SHOW CREATE TABLE scratch.few"))
    assert all(part in definition for part in ("OrcSerde", "INTO 4 BUCKETS", "'orc.compress'='NONE'"))


def test_dropping_removes_only_files_in_the_scratch_area(engine, session, events):
    session.execute("CREATE EXTERNAL TABLE scratch.inside (n INT)")
    session.execute(f"CREATE EXTERNAL TABLE scratch.outside (n INT) LOCATION '{events.as_uri()}'")
    inside = get_table_directory(engine, session, "scratch.inside")
    for table in ("scratch.inside", "scratch.outside"):
        engine.drop_table(session, table)
    assert (inside.exists(), events.exists()) == (False, True)


def test_user_defined_functions(engine, session):
    session.execute("CREATE TEMPORARY FUNCTION shout AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper'")
    names = ["sum", "upper", "decimal", "cast", "if", "explode", "rank", "shout"]
    assert engine.find_user_functions(session, names) == {"shout"}


def test_capturing_keeps_the_plan_whatever_the_columns_are_called(engine, session):
    query = (
        "WITH counted AS (SELECT r_name, count(*) AS n FROM nation JOIN region ON n_regionkey = r_regionkey "
        "GROUP BY r_name) SELECT r_name, r_name, NULL, named_struct('from', n) FROM counted ORDER BY n, 1 LIMIT 2"
    )
    planned = explain_sql(engine, session, query)
    capture = engine.capture_query(session, query, "scratch.captured")
    assert [compute_signature(stage) for stage in explain_sql(engine, session, capture)] == [
        compute_signature(stage) for stage in planned
    ]
    session.execute(capture)
    assert session.execute("SELECT c0, c1, c2, c3.`from` FROM scratch.captured") == [
        ("AFRICA", "AFRICA", None, 5),
        ("AMERICA", "AMERICA", None, 5),
    ]


def test_checksums(engine, session):
    row = {
        "s": "cast(NULL AS string)",
        "f": "0.3e0",
        "d": "cast(1.5 AS decimal(9, 2))",
        "m": "map('a', 1, 'b', 2)",
        "a": "array(1, 2)",
        "t": "named_struct('x', 0.3e0, 'y', cast('z' AS binary))",
    }

    def compute_checksum(**changes):
        columns = ", ".join(f"{value} AS {name}" for name, value in (row | changes).items())
        session.execute("DROP VIEW IF EXISTS scratch.checked")
        session.execute(f"CREATE VIEW scratch.checked AS SELECT r_name, {columns} FROM region")
        return engine.compute_checksum(session, "scratch.checked")

    original = compute_checksum()
    assert original.rows == 5
    nearly = "0.1e0 + 0.2e0"
    assert original.matches(compute_checksum(f=nearly, m="map('b', 2, 'a', 1)", t=row["t"].replace("0.3e0", nearly)))
    for name, value in {
        "s": "''",
        "f": "0.31e0",
        "d": "cast(1.51 AS decimal(9, 2))",
        "m": "map('a', 2, 'b', 1)",
        "a": "array(2, 1)",
        "t": row["t"].replace("'z'", "'q'"),
    }.items():
        assert not original.matches(compute_checksum(**{name: value})), name
    with pytest.raises(EngineError, match="did not create"):
        engine.compute_checksum(session, "scratch.absent")


# 'Aa' and 'BB' have the same 32-bit hash, and so have array(0, 31) and array(1, 0).
COLLECTIONS = {
    "numbers": "array(0, 31)",
    "words": "array('Aa', '', cast(NULL AS string))",
    "wide": "map('a', 1, 'b', 2, 'c', 3, 'd', 4, 'e', 5, 'f', 6)",
    "nested": "map('x', array(named_struct('f', 0.3e0, 'from', map(1, 'Aa', 2, 'z'))), 'y', "
    "array(named_struct('f', 1e0, 'from', map(1, 'p', 2, 'q'))))",
    "matrix": "array(array('Aa', 'BB'), array('BB', 'Aa'))",
    "ratio": "0.3e0",
    "special": "cast('NaN' AS double)",
}


def replace_in(column, old, new):
    assert old in COLLECTIONS[column]
    return {column: COLLECTIONS[column].replace(old, new)}


def test_checksums_compare_every_element_of_arrays_and_maps(engine, session):
    nearly, other_row = "0.1e0 + 0.2e0", {"numbers": "array(7, 8)", "words": "array('m', 'n')"}
    equal = {
        "wide": "map('f', 6, 'e', 5, 'd', 4, 'c', 3, 'b', 2, 'a', 1)",
        "nested": COLLECTIONS["nested"].replace("0.3e0", nearly).replace("1, 'p', 2, 'q'", "2, 'q', 1, 'p'"),
        "ratio": nearly,
    }
    different = {
        "array of numbers": [{"numbers": "array(1, 0)"}, other_row],
        "array of strings": [replace_in("words", "Aa", "BB"), other_row],
        "NULL and empty string": [replace_in("words", "'', cast(NULL AS string)", "NULL, ''"), other_row],
        "values of the fifth and sixth key": [replace_in("wide", "5, 'f', 6", "6, 'f', 5"), other_row],
        "map in a struct in an array in a map": [replace_in("nested", "Aa", "BB"), other_row],
        "nested float": [replace_in("nested", "0.3e0", "0.31e0"), other_row],
        "order of inner arrays": [{"matrix": "array(array('BB', 'Aa'), array('Aa', 'BB'))"}, other_row],
        "element in the wrong row": [{"numbers": "array(0, 8)"}, other_row | {"numbers": "array(7, 31)"}],
        "top-level float": [{"ratio": "0.31e0"}, other_row],
    }
    variants = {"original": [{}, other_row], "equal": [other_row, equal], "duplicates": [{}, {}, {}], **different}
    selects = [
        f"SELECT '{name}' AS variant, {', '.join(f'{sql} AS {key}' for key, sql in (COLLECTIONS | row).items())}"
        for name, rows in variants.items()
        for row in rows
    ]
    session.execute(f"CREATE TABLE scratch.variants STORED AS PARQUET AS {' UNION ALL '.join(selects)}")

    def compute_checksum(name):
        view = f"scratch.variant_{list(variants).index(name)}"
        session.execute(
            f"CREATE VIEW {view} AS SELECT {', '.join(COLLECTIONS)} FROM scratch.variants WHERE variant = '{name}'"
        )
        return engine.compute_checksum(session, view)

    original = compute_checksum("original")

    assert original.rows == 2
    assert [name for name in ("equal", *different) if original.matches(compute_checksum(name))] == ["equal"]
    assert engine.compute_checksum(session, "scratch.variants", "variant = 'duplicates'").rows == 3


def test_checksums_of_a_large_table_tell_null_from_empty_collections(engine, session):
    """Above 1 MB, Hive adds up the rows' hashes itself."""
    session.execute(
        "CREATE TABLE scratch.lists STORED AS ORC TBLPROPERTIES ('orc.compress'='NONE') AS "
        "SELECT l_comment, l_linenumber AS line, if(l_linenumber = 1, NULL, split(l_comment, ' ')) AS words, "
        "if(l_linenumber = 2, NULL, map(l_shipmode, array(l_tax * 1e0))) AS taxes FROM lineitem"
    )
    like = (
        "CREATE TABLE scratch.{} STORED AS ORC TBLPROPERTIES ('orc.compress'='NONE') AS SELECT {} FROM scratch.lists {}"
    )
    session.execute(like.format("sorted_lists", "*", "ORDER BY l_comment"))
    emptied = "l_comment, line, if(line = 1, array_remove(array('x'), 'x'), words) AS words, taxes"
    session.execute(like.format("empty_lists", emptied, ""))

    original = engine.compute_checksum(session, "scratch.lists")

    assert engine.get_file_stats(session, "scratch.lists").bytes > MB
    assert [(original.rows,)] == session.execute("SELECT count(*) FROM lineitem")
    assert original.matches(engine.compute_checksum(session, "scratch.sorted_lists"))
    assert not original.matches(engine.compute_checksum(session, "scratch.empty_lists"))
