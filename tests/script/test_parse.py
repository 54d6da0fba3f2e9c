import subprocess
import sys

import pytest

from airflow_dejavu.errors import DejavuError, ReplayNotAllowedError
from airflow_dejavu.script import MAX_CHARACTERS, Kind, bind_parameters, compute_shape, parse_script


def parse_last_statement(sql, dialect="spark", **options):
    return parse_script(sql, dialect, **options).statements[-1]


def test_statements_know_their_place():
    text = "\ufeff-- a;\r\nSET x=1;;\r\n\r\n/* b */ SELECT ${x} -- c\r\nFROM t -- d\r\n;\r\n-- e"

    first, second = parse_script(text, "spark").statements

    assert (first.line, first.text, first.tunable) == (2, "SET x=1", False)
    assert (second.index, second.line, second.tunable) == (1, 4, True)
    assert text[second.start : second.end] == second.text == "SELECT ${x} -- c\r\nFROM t"
    assert second.sql == "SELECT 1 -- c\r\nFROM t"


def test_a_list_keeps_its_numbering_when_read_back():
    script = parse_script(["USE dw;", "", "SELECT * FROM t -- note", "-- nothing", "SELECT 1"], "hive")

    assert [statement.kind for statement in script.statements] == [
        Kind.USE,
        Kind.EMPTY,
        Kind.QUERY,
        Kind.EMPTY,
        Kind.QUERY,
    ]
    assert all(script.text[statement.start : statement.end] == statement.text for statement in script.statements)
    assert parse_script(script.text, "hive").template == script.template


def test_an_item_of_a_list_is_never_split():
    assert parse_last_statement(["SELECT * FROM t; DROP TABLE t"]).kind is Kind.UNKNOWN


def test_nothing_is_tunable_after_a_doubtful_split():
    script = parse_script("SELECT * FROM a; SELECT /* ; */ * FROM b; SELECT * FROM c", "hive")

    assert [statement.tunable for statement in script.statements] == [True, False]


@pytest.mark.parametrize(
    ("sql", "tunable"),
    [
        ("SELECT extract(year FROM current_date)", False),
        ("INSERT INTO t VALUES (1)", False),
        ("CREATE TEMPORARY VIEW v AS SELECT * FROM t", False),
        ("EXPLAIN SELECT * FROM t", False),
        ("INSERT INTO t TABLE u", True),
        ("INSERT INTO other.db.t SELECT TRANSFORM(a) USING 'x' FROM u", True),
    ],
)
def test_tunable(sql, tunable):
    assert parse_last_statement(sql).tunable is tunable


def test_reads_and_writes():
    statement = parse_last_statement(
        "USE dw; CREATE TEMP VIEW v AS SELECT * FROM a; WITH c AS (SELECT * FROM Raw.B) INSERT INTO T "
        "SELECT (SELECT 1 FROM d) FROM v, c, (e JOIN f) LATERAL VIEW explode(x) y AS p, q ORDER BY p, q"
    )

    assert statement.reads == {"dw.a", "raw.b", "dw.d", "dw.e", "dw.f"}
    assert statement.writes == {"dw.t"}


def test_a_ctas_is_explained_by_its_query():
    statement = parse_last_statement("CREATE TABLE t WITH (format = 'ORC') AS SELECT * FROM u WITH DATA", "trino")

    assert (statement.creates_table, statement.explainable) == (True, "SELECT * FROM u")


@pytest.mark.parametrize(
    ("sql", "safe"),
    [
        ("SET spark.sql.shuffle.partitions=2", True),
        ("USE dw", True),
        ("CREATE TEMPORARY VIEW v AS SELECT * FROM t", True),
        ("SET hive.exec.pre.hooks=Hook", False),
        ("CACHE TABLE v AS SELECT * FROM t", False),
        ("CACHE TABLE v AS SELECT * FROM t; DROP TABLE v", False),
        ("CREATE TEMPORARY VIEW v USING csv OPTIONS (path '/in')", False),
        ("CREATE TEMPORARY FUNCTION f AS 'F'", False),
        ("ADD JAR f.jar", False),
    ],
)
def test_what_a_planning_session_may_execute(sql, safe):
    assert parse_last_statement(sql).session_state is safe


@pytest.mark.parametrize(
    ("dialect", "sql", "depends"),
    [
        ("spark", "SELECT RAND(7) FROM t", True),
        ("spark", "SELECT * FROM t TABLESAMPLE (1 PERCENT)", True),
        ("spark", "CREATE TEMP VIEW v AS SELECT spark_partition_id(); CREATE TEMP VIEW w AS TABLE v; TABLE w", True),
        ("hive", "CREATE TEMPORARY MACRO m() rand(1); SELECT m() FROM t", True),
        ("spark", "SELECT rand, 'rand(1)' FROM t -- rand(1)", False),
    ],
)
def test_depends_on_splits(dialect, sql, depends):
    assert parse_last_statement(sql, dialect).depends_on_splits is depends


def test_pinned_keys():
    sql = "SET hiveconf:tez.a=1; SET hive.b; RESET hive.c; SET hivevar:hive.d=1; SET day=1"

    assert parse_script(sql, "hive").pinned_keys == {"tez.a", "hive.c"}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("SELECT a FROM t WHERE d = '1' AND n > 2", 'select `A`\nfrom T /* x */ where d="9" and n>-1.5e3;', True),
        ("SELECT a FROM t WHERE a IN (1)", "SELECT a FROM t WHERE a IN (2, -3, 4)", True),
        ("SELECT a FROM stage_20270101", "SELECT a FROM stage_2027_02_28", True),
        ("SET day=1; SET mapred.job.name=a1", "SET day=2; SET mapred.job.name=a2", True),
        ("SELECT a FROM t1", "SELECT a FROM t2", False),
        ("SELECT /*+ COALESCE(1) */ a FROM t", "SELECT /*+ COALESCE(9) */ a FROM t", False),
        ("SET spark.sql.ansi.enabled=true", "SET spark.sql.ansi.enabled=false", False),
    ],
)
def test_templates(one, other, same):
    assert (parse_script(one, "spark").template == parse_script(other, "spark").template) is same


def test_the_database_counts_in_a_template_but_not_in_a_shape():
    here, there = (
        parse_last_statement("SELECT ${n} FROM t", variables={"n": "1"}, database=name) for name in ("a", "b")
    )

    assert here.template != there.template
    assert here.shape == there.shape == compute_shape("-- nightly\nselect 2 from t;\n", "spark")


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "x" * (MAX_CHARACTERS + 1), "longer than"),
        (lambda: "SELECT " + "(" * 1_000_000, "nested deeper"),
        (lambda: ";" * 500_001, "more statements"),
        (lambda: "SET a=" + "x" * 9999 + ";" + ("SET a=" + "${a}" * 99 + ";") * 9, "variables add"),
    ],
)
def test_limits(make, limit):
    with pytest.raises(ReplayNotAllowedError, match=limit):
        parse_script(make(), "spark")


def test_parsing_imports_nothing_heavy():
    code = (
        "import sys; from airflow_dejavu.script import parse_script; parse_script('SELECT * FROM t', 'hive');"
        "print([name for name in ('sqlglot', 'airflow') if name in sys.modules])"
    )

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_presto_is_read_as_trino():
    script = parse_script("SET SESSION task_concurrency = 4", "presto")

    assert (script.dialect, script.pinned_keys) == ("trino", {"task_concurrency"})


def test_parameters_take_the_places_of_question_marks_in_code():
    bound = bind_parameters("""SELECT '?', "?" /* ? */, 1-? FROM t WHERE k=?""", ["-1", "'?'"], "trino")

    assert bound == """SELECT '?', "?" /* ? */, 1- -1  FROM t WHERE k= '?'"""
    with pytest.raises(DejavuError, match="1 placeholders for 2 parameters"):
        bind_parameters("SELECT ?", ["1", "2"], "trino")
