import pytest

from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import Hardware
from airflow_dejavu.engines.hive.yarn import fetch_commonest_node
from benchmarks.advice import measure_runs, run_untuned

pytestmark = pytest.mark.hive

JOINED = "SELECT n_name, s_name FROM tpch.supplier JOIN tpch.nation ON s_nationkey = n_nationkey WHERE s_suppkey < 3"


def test_yarn_tells_its_machines_shape(real_hive):
    assert fetch_commonest_node(real_hive.yarn_url) == (13, 16)


def test_a_tez_run_shows_missing_statistics_and_an_authors_oversized_container(real_hive, server_on, store):
    run, _ = run_untuned(store, server_on("tez"), "joined", f"SET hive.tez.container.size=4096;\n{JOINED}")
    measure_runs(store, [run], **real_hive.sources)

    author, statistics = build_advice(store, store.open_reports(), Hardware())["findings"]

    assert author["title"] == "hive.tez.container.size=4096 harms advice.joined"
    assert author["settings"]["hive.tez.container.size"] == "1024"
    assert author["saving_share"] > 0.3
    assert "ANALYZE TABLE `tpch`.`nation` COMPUTE STATISTICS FOR COLUMNS" in statistics["statements"]
