import pytest

from airflow_dejavu.script.masking import mask_sql

KNOBS = {"spark.sql.shuffle.partitions"}


@pytest.mark.parametrize(
    "text",
    [
        "SELECT a, '<>', \"<>\" FROM db.t WHERE `b` = x'<>'",
        "SELECT aes_encrypt(card, '<>') FROM t --<>\n/*<>*/",
        "CREATE TEMPORARY VIEW v USING jdbc OPTIONS (url '<>', a.b '<>')",
        "DECLARE VARIABLE v STRING DEFAULT '<>'",
        "SELECT /*+ BROADCAST(a) */ ${hivevar:x} FROM parquet.`<>`",
        "SET any.key=<>;\nset hivevar:x = <>; SET VAR v = <>; SELECT a",
        "SET spark.sql.shuffle.partitions=<>",
        "ADD JAR <>; dfs <>; <>",
        "--<>\nSET a=<>;<>",
    ],
)
@pytest.mark.parametrize("value", ["s3://key:hunter2@bucket/a b", "hunter2+é"])
def test_values_are_masked_and_the_rest_stays(text, value):
    assert mask_sql(text.replace("<>", value), "spark", KNOBS) == text.replace("<>", "***")


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("spark", "SELECT a1, 12, 0x1F, 1.5e3 FROM t2", "SELECT a1, ***, ***, *** FROM t2"),
        ("spark", "SET spark.sql.shuffle.partitions=8; SET pin=8", "SET spark.sql.shuffle.partitions=8; SET pin=***"),
        ("spark", r"SELECT 'it\'s; a', b", "SELECT '***', b"),
        ("spark", "SET a=x--y\nz; USE db", "SET a=***; USE db"),
        ("spark", "UPDATE t\nSET a = b WHERE c = 1", "UPDATE t\nSET a = b WHERE c = ***"),
        ("hive", "!curl -u me:hunter2 host", "***"),
        ("hive", "USE db\nSET key=hunter2;", "USE db\n***;"),
        ("trino", """SELECT 'a\\', "name", "a:b" FROM t""", """SELECT '***', "name", "***" FROM t"""),
        ("presto", "SET SESSION hive.key = 'hunter2'", "SET SESSION hive.key = ***"),
        ("hive", "SET key=it's; SELECT 'hunter2'", "***"),
        ("spark", "SELECT 1 /* hunter2", "***"),
        ("trino", "CREATE FUNCTION f() AS $$ a; select hunter2 $$", "***"),
        ("spark", "SELECT " + "(" * 300 + "'hunter2'", "***"),
        ("spark", "", ""),
    ],
)
def test_edge_cases(dialect, text, expected):
    assert mask_sql(text, dialect, KNOBS) == expected
