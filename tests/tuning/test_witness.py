import pytest

from airflow_dejavu.script import ScratchArea, build_replay, parse_script
from airflow_dejavu.tuning.trials.production_tables import find_production_tables

ROWS = "SELECT k FROM events"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"INSERT OVERWRITE TABLE t {ROWS}", [("default.t", "")]),
        (f"DROP TABLE IF EXISTS db.t; CREATE TABLE db.t AS {ROWS}", [("db.t", "")]),
        (
            f"INSERT OVERWRITE TABLE t PARTITION (d='2024-01-02', h=3) {ROWS}",
            [("default.t", "`d` = '2024-01-02' AND `h` = '3'")],
        ),
        (f"INSERT OVERWRITE TABLE a {ROWS}; INSERT OVERWRITE TABLE b {ROWS}", [("default.a", ""), ("default.b", "")]),
        (f"INSERT OVERWRITE TABLE t PARTITION (d='it\\'s') {ROWS}", []),
        (f"INSERT OVERWRITE TABLE t PARTITION (d) {ROWS}", []),
        (f"INSERT INTO t {ROWS}", []),
        (f"INSERT OVERWRITE TABLE t {ROWS}; {ROWS}", []),
        (f"INSERT OVERWRITE DIRECTORY '/out' {ROWS}", []),
    ],
)
def test_where_production_keeps_the_same_rows(sql, expected):
    script = parse_script(sql, "hive")

    assert find_production_tables(script, build_replay(script, ScratchArea("scratch", "trial"))) == expected
