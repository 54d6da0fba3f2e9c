"""Scripts in every supported form, and what must hold when any engine replays them."""

import hashlib
import math
import time
from dataclasses import dataclass
from pathlib import Path

from airflow_dejavu.model import ConfigOverrides, Endpoint, Request
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store, Template, Trial
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.planning import explain_script
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler
from airflow_dejavu.tuning.trials.shadow import Shadow

SCRATCH = "dejavu_scratch"

# It runs for many minutes, in little memory.
ENDLESS_ON_HIVE = (
    "SELECT count(*) AS n FROM tpch.lineitem a JOIN tpch.lineitem b ON md5(concat(a.l_comment, b.l_comment)) < 'a'"
)

PRODUCTION = [
    f"CREATE DATABASE IF NOT EXISTS {SCRATCH}",
    "CREATE DATABASE prod",
    "CREATE TABLE prod.events (k INT, v INT, d STRING) STORED AS ORC",
    "INSERT INTO prod.events VALUES (1, 10, 'a'), (1, -5, 'a'), (2, 7, 'b'), (3, 1, 'b')",
    "CREATE TABLE prod.totals (k INT, v BIGINT) STORED AS ORC",
    "INSERT INTO prod.totals VALUES (9, 99)",
    "CREATE TABLE prod.others (k INT, v BIGINT) STORED AS TEXTFILE",
    "CREATE TABLE prod.daily (k INT, v BIGINT) PARTITIONED BY (d STRING) STORED AS PARQUET",
    "INSERT INTO prod.daily PARTITION (d='a') VALUES (8, 88)",
    "CREATE TABLE prod.stage STORED AS ORC AS SELECT 7 AS k",
    "CREATE VIEW prod.recent AS SELECT k, v FROM prod.totals",
    "CREATE FUNCTION prod.shout AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper'",
    "CREATE VIEW prod.loud AS SELECT k, prod.shout(d) AS d FROM prod.events",
    "CREATE VIEW prod.louder AS SELECT k, lower(d) AS d FROM prod.loud",
    "CREATE VIEW prod.picked AS SELECT k FROM prod.events WHERE rand(42) < 0.5",
]

# Each with the rows of its outputs. {directory} is a production directory.
FORMS = {
    "select": ("SELECT k, k, sum(v), NULL FROM prod.events GROUP BY k", [3]),
    "insert into": ("INSERT INTO prod.totals SELECT k, v FROM prod.events", [4]),
    "static partition": ("INSERT OVERWRITE TABLE prod.daily PARTITION (d='a') SELECT k, v FROM prod.events", [4]),
    "with, dynamic partitions, variables, BOM and CRLF": (
        "\ufeff-- Überblick; don't\r\nSET hive.exec.dynamic.partition.mode=nonstrict;\r\n"
        "SET hivevar:t=daily;\r\nUSE prod;\r\n"
        "with e as (select * from events where d <> ';')\r\n"
        "insert overwrite table ${hivevar:t} partition (d) select k, v, d from e;\r\n",
        [4],
    ),
    "multi-insert": (
        "FROM prod.events INSERT OVERWRITE TABLE prod.totals SELECT k, v WHERE v > 0 "
        "INSERT INTO TABLE prod.others SELECT k, v WHERE v <= 0",
        [3, 1],
    ),
    "multi-insert into a directory": (
        "FROM prod.events INSERT OVERWRITE TABLE prod.totals SELECT k, v WHERE v > 0 "
        "INSERT OVERWRITE DIRECTORY '{directory}' SELECT k WHERE v <= 0",
        [3, 1],
    ),
    "directory": ("INSERT OVERWRITE DIRECTORY '{directory}' STORED AS TEXTFILE SELECT k FROM prod.events", [4]),
    "drop, create, read": (
        "DROP TABLE IF EXISTS prod.stage; CREATE TABLE prod.stage AS SELECT k FROM prod.events WHERE k < 3;"
        "INSERT OVERWRITE TABLE prod.totals SELECT stage.k, 0 FROM prod.stage",
        [3, 3],
    ),
    "reads what it appended to": (
        "INSERT INTO prod.totals SELECT k, v FROM prod.events; INSERT INTO prod.others SELECT k, v FROM prod.totals",
        [5, 5],
    ),
}

# It writes what production's partition holds, if `k` is 8.
AS_IN_PRODUCTION = "INSERT OVERWRITE TABLE prod.daily PARTITION (d='a') SELECT {k}, 88 FROM prod.events WHERE k = 3"


@dataclass
class Bench:
    """A shadow beside production tables, on a real engine."""

    server: object
    store: Store
    settings: Settings
    production_files: Path
    scratch_files: Path

    def execute_sql(self, statement):
        with self.server.open_session(math.inf) as session:
            return session.execute(statement)

    def replay_script(self, sql, seconds=120, to_plan=(), checks_production_output=False):
        endpoint = Endpoint("test", "test")
        context = TuningContext.from_server(Request(sql, endpoint), self.server, self.store)
        trial = Trial(str(time.time_ns()), context.cluster.key, context.template, "dag", "task", endpoint, {}, 0, 0)
        self.store.trials.start(trial)
        shadow = Shadow(self.store, self.settings, self.server, context, trial.id, checks_production_output)
        return shadow.execute(ConfigOverrides(), time.monotonic() + seconds, to_plan)

    def get_row_moving_knobs(self, sql):
        context = TuningContext.from_server(Request(sql, Endpoint("test", "test")), self.server, self.store)
        plans, trouble = explain_script(context, lambda: self.server, 60)
        assert plans, trouble
        allowed = (knob for knobs in context.get_allowed_knobs(Template(plans)).values() for knob in knobs)
        return [knob for knob in allowed if knob.moves_rows or not knob.is_memory]

    def sweep(self):
        TrialScheduler(self.store, self.settings, lambda *_: self.server).sweep()

    def snapshot_production(self):
        """Every file and all metadata."""
        files = {
            str(path): hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
            for path in self.production_files.rglob("*")
        }
        with self.server.open_session(math.inf) as session:
            tables = sorted(row[1 if len(row) > 1 else 0] for row in session.execute("SHOW TABLES IN prod"))
            described = [session.execute(f"DESCRIBE FORMATTED prod.{table}") for table in tables]
            return files, tables, described, session.execute("SHOW PARTITIONS prod.daily")

    def list_scratch(self):
        return [
            *self.execute_sql(f"SHOW TABLES IN {SCRATCH}"),
            *(path for path in self.scratch_files.rglob("*") if path.is_file()),
        ]
