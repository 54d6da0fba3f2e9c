"""When a failed statement may be retried, and what rebuilds its session."""

import pytest

from airflow_dejavu.model import RetrySafety, Stage
from airflow_dejavu.script import RetryRules, SessionHistory, may_depend_on_order, parse_script

ALWAYS, AFTER_ABORT, NEVER = RetrySafety.ALWAYS, RetrySafety.AFTER_ABORT, RetrySafety.NEVER
TODAY = "INSERT OVERWRITE TABLE t PARTITION (d='2027-01-02')"
YESTERDAY = "SELECT k FROM t WHERE d = '2027-01-01'"
UDF = "CREATE TEMPORARY FUNCTION f AS 'a.B';"


def rate_last(sql, dialect="spark", deletes_target_first=False, trusted=(), **stage):
    script = parse_script(sql, dialect)
    plan = (Stage("Stage 1", {}, 1, **{"sink": "files"} | stage),) if script.statements[-1].tunable else None
    return RetryRules(script, trusted, True, deletes_target_first).rate_statement(script.statements[-1], plan).safety


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT k FROM u", ALWAYS),
        ("INSERT OVERWRITE TABLE t SELECT k, current_timestamp() FROM u", ALWAYS),
        ("INSERT OVERWRITE TABLE t PARTITION (d) SELECT k, d FROM u", ALWAYS),
        ("INSERT OVERWRITE DIRECTORY '/out' SELECT k FROM u", ALWAYS),
        ("FROM u INSERT OVERWRITE TABLE a SELECT 1 INSERT OVERWRITE TABLE b SELECT 2", ALWAYS),
        ("DELETE FROM t WHERE d = '1'", ALWAYS),
        ("TRUNCATE TABLE t", ALWAYS),
        ("DROP TABLE IF EXISTS t", ALWAYS),
        ("ANALYZE TABLE t COMPUTE STATISTICS", ALWAYS),
        ("INSERT INTO t SELECT k FROM u", AFTER_ABORT),
        ("CREATE TABLE t AS SELECT k FROM u", AFTER_ABORT),
        ("INSERT OVERWRITE TABLE t SELECT k + 1 FROM t", AFTER_ABORT),
        ("CREATE TEMP VIEW v AS TABLE t; INSERT OVERWRITE t SELECT * FROM v", AFTER_ABORT),
        ("INSERT OVERWRITE TABLE t SELECT k FROM parquet.`/landing/today`", AFTER_ABORT),
        ("INSERT OVERWRITE TABLE t PARTITION (h) SELECT k, hour(now()) FROM u", AFTER_ABORT),
        ("FROM u INSERT INTO a SELECT 1 INSERT INTO b SELECT 2", NEVER),
        ("CREATE TABLE t USING parquet LOCATION '/t' AS SELECT k FROM u", NEVER),
        ("CREATE TABLE t USING delta AS SELECT k FROM u", NEVER),
        ("INSERT OVERWRITE ice.mart.totals SELECT k FROM u", NEVER),
        ("INSERT INTO t VALUES (1)", NEVER),
        ("DELETE FROM t WHERE k = (SELECT max(k) FROM t)", NEVER),
        ("DELETE FROM t WHERE rand() < 0.5", NEVER),
        ("DROP TABLE t", NEVER),
        ("ALTER TABLE t RENAME TO v", NEVER),
        ("ALTER TABLE t ADD PARTITION (d='1')", NEVER),
        ("ALTER TABLE t CONCATENATE", NEVER),
        ("VACUUM t", NEVER),
        (f"{UDF} SELECT f(k) FROM u", NEVER),
        ("SELECT tools.notify(k) FROM u", NEVER),
        ("SELECT java_method('a.B', 'c') FROM u", NEVER),
    ],
)
def test_a_statement_is_rated_by_its_own_effect(sql, expected):
    assert rate_last(sql) is expected


@pytest.mark.parametrize(
    ("sql", "options", "expected"),
    [
        ("INSERT INTO t SELECT k FROM u", {"sink": "other"}, NEVER),
        ("INSERT OVERWRITE t SELECT k FROM u", {"sink": "other"}, NEVER),
        ("UPDATE t SET k = k + 1", {"sink": "transactional"}, AFTER_ABORT),
        ("INSERT OVERWRITE t SELECT k FROM a_view", {"tables": ("default.t",)}, AFTER_ABORT),
        ("INSERT OVERWRITE t_20270102 SELECT k FROM a_view", {"tables": ("default.t_20270101",)}, AFTER_ABORT),
        ("INSERT OVERWRITE t_20270102 SELECT k FROM t_20270101", {"tables": ("default.t_20270102",)}, ALWAYS),
        ("SELECT k FROM a_view", {"user_functions": ("a.B",)}, NEVER),
        (f"{UDF} SELECT f(k) FROM u", {"user_functions": ("a.B",), "trusted": ("f",)}, ALWAYS),
        (f"{UDF} SELECT f(k), g(k) FROM u", {"user_functions": ("a.B", "a.C"), "trusted": ("f",)}, NEVER),
    ],
)
def test_a_plan_shows_what_the_text_cannot(sql, options, expected):
    assert rate_last(sql, **options) is expected


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        # Harm case watermark-in-own-metadata.
        ("INSERT OVERWRITE dw.daily SELECT * FROM dw.s WHERE ts > (SELECT max(at) FROM dw.daily.snapshots)", ()),
        ("INSERT OVERWRITE dw.daily SELECT * FROM `dw`.`Daily`.history", ()),
        ("INSERT OVERWRITE dw.daily SELECT * FROM dw.`daily$snapshots`", ()),
        ("INSERT OVERWRITE dw.daily SELECT * FROM parquet.`/warehouse/dw.db/daily/d=1`", ()),
        ("CREATE TEMP VIEW v USING orc OPTIONS (path '/w/daily'); INSERT OVERWRITE dw.daily SELECT * FROM v", ("",)),
        ("INSERT OVERWRITE DIRECTORY '/data/wm/' USING parquet SELECT * FROM parquet.`/data/wm`", ()),
    ],
)
def test_metadata_tables_and_paths_count_as_reading_the_target(sql, tables):
    assert [rate_last(sql, deletes_target_first=first, tables=tables) for first in (False, True)] == [
        AFTER_ABORT,
        NEVER,
    ]


@pytest.mark.parametrize(
    ("sql", "is_idempotent"),
    [
        (f"{TODAY} {YESTERDAY}", True),
        (f"{TODAY} SELECT k FROM ({YESTERDAY} AND k > 0) old FULL JOIN u USING (k)", True),
        (f"WITH old AS ({YESTERDAY}) {TODAY} SELECT k FROM old", True),
        ("INSERT OVERWRITE TABLE t PARTITION (d=20270102) SELECT k FROM t old WHERE d = '20270101'", True),
        (f"{TODAY} SELECT k FROM t WHERE d = '2027-01-02'", False),
        (f"{TODAY} SELECT k FROM t WHERE d = '2027-1-2'", False),
        (f"{TODAY} SELECT k FROM t WHERE d = '20270102'", False),
        (f"{TODAY} SELECT k FROM t WHERE born = '2027-01-01'", False),
        (f"{TODAY} SELECT k FROM t WHERE NOT d = '2027-01-01'", False),
        (f"{TODAY} {YESTERDAY} OR k = 1", False),
        (f"{TODAY} {YESTERDAY} UNION ALL SELECT k FROM t", False),
        (f"{TODAY} {YESTERDAY} AND k IN (SELECT k FROM t)", False),
        (f"{TODAY} SELECT k FROM t, u WHERE d = '2027-01-01'", False),
        ("INSERT OVERWRITE TABLE t PARTITION (d=1) SELECT k FROM t WHERE d = '01'", False),
        (f"INSERT OVERWRITE TABLE t PARTITION (d) {YESTERDAY}", False),
        (f"INSERT INTO t PARTITION (d='2027-01-02') {YESTERDAY}", False),
        (f"CREATE TEMP VIEW v AS TABLE t; {TODAY} {YESTERDAY} UNION ALL SELECT k FROM v", False),
    ],
)
def test_a_snapshot_is_idempotent_if_it_reads_only_other_days_of_its_target(sql, is_idempotent):
    assert (rate_last(sql) is ALWAYS) is is_idempotent


@pytest.mark.parametrize(("joined", "expected"), [("events", ALWAYS), ("a_view", AFTER_ABORT)])
def test_a_snapshot_may_read_the_day_that_it_writes_through_a_view(joined, expected):
    sql = f"{TODAY} SELECT k FROM ({YESTERDAY}) old JOIN {joined} USING (k)"

    assert rate_last(sql, tables=("default.t", "default.events")) is expected


VIEW, CACHE, READ = "CREATE TEMP VIEW v AS SELECT k FROM t", "CACHE TABLE v AS SELECT k FROM t", "SELECT k FROM v"
TEMPORARY_TABLE, CHANGE = "CREATE TEMPORARY TABLE v AS SELECT k FROM t", "INSERT INTO t SELECT k FROM u"


@pytest.mark.parametrize(
    ("dialect", "statements", "expected"),
    [
        ("spark", ["USE dw", "SET a=1", "SET a", "ADD JAR /a.jar", UDF[:-1], CHANGE, "RESET a", READ], [0, 1, 3, 4, 6]),
        ("spark", ["DECLARE x = 1", "SET VAR x = 2", "LOAD DATA INPATH '/a' INTO TABLE t", READ], [0, 1]),
        ("spark", [VIEW, CHANGE, READ], [0]),
        ("spark", [VIEW, "CREATE TEMP VIEW w AS TABLE v", "SELECT * FROM w"], [0, 1]),
        ("spark", [VIEW, CHANGE, "DROP VIEW v"], [0]),
        ("spark", [VIEW, "DROP TABLE t", "SELECT k FROM u"], []),
        ("spark", [CACHE, "INSERT INTO a SELECT k FROM v", READ], [0]),
        ("hive", [TEMPORARY_TABLE, "INSERT INTO v SELECT k FROM u", "INSERT INTO a SELECT k FROM v", READ], [0, 1]),
        ("hive", [TEMPORARY_TABLE, "DROP TABLE v", CHANGE, "SELECT k FROM u"], []),
        ("spark", [VIEW, "DROP TABLE t", "CREATE TABLE t (k INT, n INT)", READ], None),
        ("spark", [VIEW, "ALTER TABLE t ADD COLUMNS (n INT)", READ], None),
        ("spark", [CACHE, CHANGE, READ], None),
        ("spark", ["CACHE TABLE v AS SELECT uuid() k FROM t", READ], None),
        ("spark", ["CREATE TEMP VIEW v AS SELECT now() k", "CACHE TABLE v", READ], None),
        ("spark", ["CREATE TEMP VIEW v USING orc OPTIONS (path '/t')", "DROP TABLE t", READ], None),
        ("spark", ["CREATE TEMP VIEW v USING orc OPTIONS (path '/t')", CHANGE, READ], None),
        ("spark", ["DECLARE x = current_date()", READ], None),
        ("spark", ["SET VAR x = (SELECT max(k) FROM t)", READ], None),
        ("hive", [TEMPORARY_TABLE, CHANGE, READ], None),
        ("hive", [TEMPORARY_TABLE, "ALTER TABLE v RENAME TO w", "SELECT k FROM w"], None),
        ("hive", ["START TRANSACTION", READ], None),
    ],
)
def test_a_session_is_rebuilt_for_the_last_statement_unless_that_would_change_it(dialect, statements, expected):
    history, last = SessionHistory(parse_script(statements, dialect), {}), len(statements) - 1

    indexes = [statement.index for statement in history.get_session_statements(last)]

    assert (indexes if history.can_rebuild(last) else None) == expected


def test_a_temporary_table_may_read_a_changed_table_through_a_view():
    script = parse_script(["CREATE TEMPORARY TABLE v AS SELECT k FROM a_view", CHANGE, READ], "hive")

    assert [SessionHistory(script, scanned).can_rebuild(2) for scanned in ({}, {0: {"default.t"}})] == [True, False]


@pytest.mark.parametrize(
    ("expression", "suffix", "expected"),
    [
        ("ROW_NUMBER () OVER (ORDER BY d)", "", True),
        ("`first`(k)", "", True),
        ("collect_list(k)", "", True),
        ("max_by(k, d)", "", True),
        ("lag(k) OVER (ORDER BY d)", "", True),
        ("sum(k) OVER (ORDER BY d ROWS 2 PRECEDING)", "", True),
        # Harm case approximate-aggregate.
        ("percentile_approx(k, 0.95)", "", True),
        ("approx_percentile(k, 0.95)", "", True),
        ("ds_kll_sketch(k)", "", True),
        ("k", "ORDER BY d LIMIT/* n */10", True),
        ("k", "FETCH FIRST 1 ROW ONLY", True),
        ("k", "LIMIT 0", False),
        ("rank() OVER (ORDER BY d)", "", False),
        ("sum(k) OVER (ORDER BY d ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)", "", False),
        ("last_day(d), first, credit_limit, flag(k)", "-- LIMIT 10", False),
    ],
)
def test_order_dependence(expression, suffix, expected):
    assert may_depend_on_order(f"SELECT {expression} FROM t {suffix}", "spark") is expected
