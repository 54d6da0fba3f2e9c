import math
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import requests

from airflow_dejavu.embedded import tpch
from airflow_dejavu.embedded.hive import hive_cluster
from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Profile
from airflow_dejavu.script import parse_script

pytestmark = pytest.mark.hive

MAP_JOIN = "SELECT n_name, count(*) AS n FROM supplier JOIN nation ON s_nationkey = n_nationkey GROUP BY n_name"


def list_applications(cluster):
    return (requests.get(f"{cluster.yarn_url}/ws/v1/cluster/apps", timeout=10).json()["apps"] or {}).get("app", [])


def list_listeners(cluster):
    addresses = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.cwd().startswith(str(cluster.directory)):
                addresses |= {
                    connection.laddr
                    for connection in process.net_connections()
                    if connection.status == psutil.CONN_LISTEN
                }
    return addresses


@pytest.mark.parametrize("execution_engine", ["tez", "mr"])
def test_a_tuned_trial_on_yarn(real_hive, server_on, execution_engine):
    server = server_on(execution_engine)
    engine, cluster = server.identify()
    before, idle_listeners = (
        {application["id"] for application in list_applications(real_hive)},
        list_listeners(real_hive),
    )
    with server.open_session(math.inf) as session:
        plan = engine.explain_statement(session, parse_script(MAP_JOIN, "hive").statements[0])
    values = {}
    for stage in plan:
        for name, choice in engine.compute_stage_setup(stage, Profile(), cluster).items():
            values[name] = max(values.get(name, 0), choice.value)
    settings = engine.render_settings(values, cluster)
    assert knobs.TEZ_SORTER not in settings, "Tez's version was not recognised"
    if execution_engine == "mr":
        settings["mapreduce.job.reduces"] = "2"

    allocated, busy_listeners = set(), set()
    with server.open_session(time.monotonic() + 180, shadow_queue="shadow") as session, ThreadPoolExecutor() as pool:
        running = pool.submit(session.run, 0, MAP_JOIN, settings)
        while not running.done():
            allocated |= {
                application["allocatedMB"]
                for application in list_applications(real_hive)
                if application["id"] not in before
            }
            busy_listeners |= list_listeners(real_hive)
            time.sleep(0.3)
        running.result()
        assert engine.describe_server(session, cluster.address, cluster.version) == cluster, "a setting leaked"
    metrics = engine.measure_run(session.receipt, real_hive.sources)

    [application] = [application for application in list_applications(real_hive) if application["id"] not in before]
    assert application["queue"].endswith("shadow")
    master, container = 384, {"tez": 256, "mr": 384}[execution_engine]
    assert {size for size in allocated if size > 0} <= {master + count * container for count in range(3)}
    assert max(allocated) > master
    assert metrics.cost_gb_s == pytest.approx(application["memorySeconds"] / 1024, rel=0.02)
    assert engine.measure_run(session.receipt, {}).cost_gb_s == pytest.approx(metrics.cost_gb_s, rel=0.4)
    assert set(metrics.statements[0].profiles) == {stage.name for stage in plan if stage.roles}
    assert any(stage.held_bytes for stage in plan)
    if execution_engine == "mr":
        assert metrics.granted == {knobs.MAP_CONTAINER.name: 384, knobs.REDUCE_CONTAINER.name: 384}
        [job] = metrics.statements[0].profiles.values()
        assert job.reduce_tasks == 2 and round(job.largest_task_share * 25, 6) in range(13, 25)  # of the nations
    assert busy_listeners > idle_listeners, "the master's own ports were not seen"
    assert {address.ip for address in busy_listeners} == {"127.0.0.1"}


def test_beeline_saves_a_plan_that_parses(real_hive, engine):
    command = [real_hive.bin / "beeline", "-u", real_hive.jdbc_url, "-e", f"USE tpch; EXPLAIN FORMATTED {MAP_JOIN}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert any("MapJoin" in stage.operators for stage in engine.parse_plan(output))


def test_the_folder_is_private_and_holds_one_cluster(real_hive):
    assert stat.S_IMODE(real_hive.directory.stat().st_mode) == 0o700
    with pytest.raises(DejavuError, match="already running"), hive_cluster(real_hive.directory):
        pass


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "bin").mkdir()
    with pytest.raises(DejavuError, match="holds other files"), hive_cluster(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


def test_every_tpch_query_is_planned(engine, server_on):
    with server_on("tez").open_session(math.inf) as session:
        for number in range(1, 23):
            plan = engine.explain_statement(
                session, parse_script(tpch.build_query(number, seed=number % 2), "hive").statements[0]
            )
            assert plan and all(stage.input_bytes for stage in plan), f"Q{number}"
