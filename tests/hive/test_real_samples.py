import pytest

from tests.support.samples import Site, check_a_life_of_samples, run_statements

pytestmark = pytest.mark.hive


def test_samples_are_built_read_found_stale_and_dropped(server_on, store):
    run_statements(server_on("tez"), "CREATE DATABASE IF NOT EXISTS dejavu_scratch")
    check_a_life_of_samples(
        Site(store, server_on("tez"), "tpch"),
        "CREATE TABLE sampled_sales (city string, seller bigint, price double) PARTITIONED BY (dt string)",
        lambda query: [f"INSERT INTO sampled_sales PARTITION (dt) {query}"],
        lambda query: [f"INSERT OVERWRITE TABLE sampled_sales PARTITION (dt) {query}"],
        "percentile_approx(price, 0.5)",
    )
