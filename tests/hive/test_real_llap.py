"""A real daemon with the smallest cache that Hive allows."""

import math
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from pyhive import hive

from airflow_dejavu.advice.llap import check_workload
from airflow_dejavu.advice.workload import Workload
from airflow_dejavu.embedded import tpch
from airflow_dejavu.embedded.hive import llap_daemon
from airflow_dejavu.engines.hive import llap
from airflow_dejavu.engines.hiveserver2 import HiveServer2
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import MB, ConfigOverrides, Endpoint, Request, Task
from airflow_dejavu.script import parse_script
from airflow_dejavu.settings import Settings
from airflow_dejavu.store.workload import PastRun, ProfiledTask
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.execution.adhoc import run_in_session
from airflow_dejavu.tuning.lookup.decision import look_up
from airflow_dejavu.tuning.metrics.collection import collect_metrics
from airflow_dejavu.tuning.request import TuningRequest
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler

pytestmark = pytest.mark.hive

CACHE_MB = 66
ENDPOINT = Endpoint("hiveserver2", "llap")
COLUMNS = [column.split()[0] for column in tpch.TABLES["lineitem"].split(", ")]
# Copies of one file. Each takes about 10 MB of the cache.
FILES = {"hot": 8, "once": 6, "huge": 10}
HOT = "SELECT max(l_comment), sum(l_quantity) FROM daemon.hot"
ONCE, HUGE = (f"SELECT {', '.join(map('max({})'.format, COLUMNS))} FROM daemon.{table}" for table in ("once", "huge"))
NARROW = [f"SELECT max({column}) FROM daemon.huge" for column in COLUMNS[:5]]
SEQUENCE = [*[HOT] * 5, ONCE, HOT, *NARROW]


@pytest.fixture(scope="module")
def server(real_hive):
    with llap_daemon(real_hive, CACHE_MB) as settings:
        yield HiveServer2("llap", lambda: hive.connect(real_hive.host, real_hive.port, configuration=dict(settings)))


@pytest.fixture(scope="module")
def runs(server, engine):
    """Of SEQUENCE, from an empty cache."""
    with server.open_session(math.inf) as session:
        session.execute("SET hive.stats.column.autogather=false")
        session.execute("CREATE DATABASE daemon")
        session.execute("CREATE DATABASE daemon_scratch")
        session.execute("CREATE TABLE daemon.seed STORED AS ORC AS SELECT * FROM tpch.lineitem")
        [file] = Path(urlsplit(engine.describe_table(session, "daemon.seed").location).path).glob("0*")
        for table, count in FILES.items():
            (directory := file.parent.with_name(table)).mkdir()
            for number in range(count):
                shutil.copy(file, directory / f"{number:06}_0")
            session.execute(f"CREATE EXTERNAL TABLE daemon.{table} LIKE daemon.seed LOCATION '{directory.as_uri()}'")
        tasks = {}
        for sql in dict.fromkeys(SEQUENCE):
            plans = {0: engine.explain_statement(session, parse_script(sql, "hive").statements[0])}
            tasks[sql] = ProfiledTask("", sql, "", "", Request(sql, ENDPOINT), plans, {}, 1, 1, 1, ConfigOverrides())
        for index, sql in enumerate(SEQUENCE):
            session.run(index, sql, {})
    notes = session.receipt["statements"].values()
    receipts = (session.receipt | {"statements": {"0": note}} for note in notes)
    return [PastRun(tasks[sql], 0, receipt) for sql, receipt in zip(SEQUENCE, receipts, strict=True)]


@pytest.fixture
def findings(server):
    return lambda runs: list(
        check_workload(Workload(server.identify()[1], list({run.task for run in runs}), lambda: runs))
    )


def test_a_scan_is_cold_and_then_warm(runs, engine):
    first, second = (engine.measure_run(run.receipt, {}) for run in runs[:2])
    cold, warm = (metrics.statements[0].profiles["Map 1"] for metrics in (first, second))

    assert (first.cached_share, second.cached_share) == pytest.approx((0, 1), abs=0.001)
    assert cold.storage_bytes >= cold.cache_miss_bytes == warm.cache_hit_bytes > MB
    assert warm.storage_bytes < cold.storage_bytes / 100
    assert cold.io_seconds > cold.storage_seconds > 0
    assert (cold.input_files, cold.cache_size_bytes) == (FILES["hot"], CACHE_MB * MB)
    assert cold.cache_taken_bytes > cold.cache_miss_bytes


def test_a_cache_that_nothing_is_read_again_from_should_go(runs, findings):
    [finding] = findings(runs[-len(NARROW) :])

    assert (finding.title, finding.settings) == ("LLAP's cache is not worth its memory", {llap.IO_ENABLED: "false"})
    assert finding.saving.gb_s > 0


def test_a_cache_that_holds_what_is_read_again_should_stay(runs, findings):
    assert findings(runs[: SEQUENCE.index(ONCE)]) == []


def test_a_scan_that_nobody_repeats_should_bypass_the_cache(runs, findings, engine):
    after = SEQUENCE.index(ONCE) + 1
    assert engine.measure_run(runs[after].receipt, {}).cached_share < 0.5, "it evicted nothing"

    [finding] = [finding for finding in findings(runs[: after + 1]) if finding.tasks]

    assert ([task.task_id for task in finding.tasks], finding.settings) == ([ONCE], {llap.IO_ENABLED: "false"})


def test_a_scan_larger_than_the_cache_is_kept_out_of_it(server, runs, store, tmp_path, real_hive):
    settings = Settings(tmp_path, scratch_database="daemon_scratch", shadow_queue="shadow", **real_hive.sources)
    job = TuningRequest(Task("dag", "huge"), Request(HUGE, ENDPOINT), store, server, lambda: server)

    run_in_session(settings, job, math.inf, print)
    assert collect_metrics(store, settings, store.runs.find()) == []
    [outcome] = TrialScheduler(store, settings, lambda *_: server).profile_misses()

    [run] = store.runs.find()
    assert run.cached_share < 0.25 and run.cost_gb_s > 0
    assert outcome.verdict == "promoted", outcome.reason
    decision = look_up(store, TuningContext.from_server(job.request, server, store))
    assert decision.overrides == ConfigOverrides({}, {0: {llap.IO_ENABLED: "false"}})
    assert "evict what others reuse" in str(decision)
    namesake = look_up(store, TuningContext.from_server(replace(job.request, sql=HOT), server, store), job.planner)
    assert namesake.get_signatures(decision.overrides) == decision.get_signatures(decision.overrides) != []
    assert not namesake.overrides


def test_the_daemon_listens_on_loopback_only(runs):
    [daemon] = [process for process in psutil.Process().children() if "LlapDaemon" in " ".join(process.cmdline())]
    addresses = [
        connection.laddr.ip for connection in daemon.net_connections() if connection.status == psutil.CONN_LISTEN
    ]

    assert addresses == ["127.0.0.1"] * 5  # for shuffles, tasks, management, output and the web


def test_a_cache_that_hive_would_refuse(real_hive):
    with pytest.raises(DejavuError, match="or an even 66"), llap_daemon(real_hive, 64):
        pass
