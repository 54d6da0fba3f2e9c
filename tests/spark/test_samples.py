import argparse
import json

import pytest

from airflow_dejavu import cli, estimate
from airflow_dejavu.engines import load_engine
from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.provider.nightly import KeepSamplesOperator
from tests.support.samples import Site, check_a_life_of_samples, contains_truth, run_statements

pytestmark = pytest.mark.spark


def test_samples_are_built_read_found_stale_and_dropped(thrift, store):
    check_a_life_of_samples(
        Site(store, thrift.server),
        "CREATE TABLE sampled_sales (city string, seller bigint, price double, dt string) USING parquet "
        "PARTITIONED BY (dt)",
        lambda query: [f"INSERT INTO sampled_sales {query}"],
        lambda query: ["ALTER TABLE sampled_sales DROP PARTITION (dt = 'd2')", f"INSERT INTO sampled_sales {query}"],
        "median(price)",
    )


def test_the_nightly_step_the_commands_and_the_function(on_spark, thrift, store, tmp_path, monkeypatch, capsys):
    from airflow_dejavu.provider.host import CommandLineHost

    def run_dejavu(*words):
        parser = argparse.ArgumentParser()
        cli.add_commands(parser)
        capsys.readouterr()
        status = cli.dispatch_command(parser.parse_args(map(str, words)), CommandLineHost)
        return status, capsys.readouterr().out

    def read_json(*words):
        return json.loads(run_dejavu(*words, "--json")[1].splitlines()[-1])

    monkeypatch.setenv("AIRFLOW__DEJAVU__SCRATCH_DATABASE", "dejavu_scratch")
    monkeypatch.setenv("AIRFLOW__DEJAVU__SAMPLE_FROM_GB", "0.001")
    sql = """SELECT l_partkey, sum(l_quantity) FROM lineitem JOIN supplier ON s_suppkey = l_suppkey
        WHERE l_quantity < 11 AND s_nationkey < 20 GROUP BY l_partkey"""
    total = "SELECT sum(l_quantity) AS total FROM lineitem"
    (file := tmp_path / "query.sql").write_text(sql)
    (totals := tmp_path / "total.sql").write_text(f"\ufeff-- all of it\r\n{total};\r\n")
    with pytest.raises(ReplayNotAllowedError, match="samples build"):
        estimate(total, "spark_thrift")
    assert [outcome["verdict"] for outcome in read_json("samples", "plan", "--budget", 1)] == ["planned"]

    assert KeepSamplesOperator(task_id="keep", budget_gb=1).execute({}) == {"built": 1}

    [[interval]] = estimate(total, "spark_thrift", error="20%", confidence=0.99999).rows
    assert contains_truth(interval, run_statements(thrift.server, total)[0][0])
    status, printed = run_dejavu("estimate", totals, "--conn", "spark_thrift", "--error", "0.01%")
    assert status == 3 and "The error bound of 0.01% was not met" in printed
    explained = read_json("explain", file, "--conn", "spark_thrift")
    [groups] = [stage["figures"]["records_out"] for stage in explained["stages"]]
    assert groups["from"] == "sample" and groups["value"] == pytest.approx(
        len(run_statements(thrift.server, sql)), rel=0.5
    )
    assert "sized from samples" in explained["reason"] and explained["settings"]["statements"]
    assert [family["table"] for family in read_json("samples", "list")] == ["default.lineitem"]
    assert [outcome["verdict"] for outcome in read_json("samples", "drop", "default.lineitem")] == ["dropped"]
    assert (
        read_json("explain", file, "--conn", "spark_thrift")["stages"][0]["figures"]["peak_task_bytes"]["from"]
        == "catalog"
    )


def test_a_partition_that_is_pointed_elsewhere_changes_the_fingerprint(session, tmp_path):
    sampling = load_engine("spark").sampling
    session.execute("CREATE TABLE moved (k INT, day STRING) USING parquet PARTITIONED BY (day)")
    session.execute("INSERT INTO moved VALUES (1, 'a'), (2, 'b')")
    before = sampling.compute_fingerprint(session, "default.moved")
    assert before == sampling.compute_fingerprint(session, "default.moved")
    assert len(sampling._find_scanned_directories(session, "default.moved", "day")) == 2

    session.execute(f"ALTER TABLE moved PARTITION (day='a') SET LOCATION '{tmp_path}'")

    assert sampling.compute_fingerprint(session, "default.moved") != before
