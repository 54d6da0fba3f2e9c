"""A small skewed table and its upkeep, written once for every engine."""

import math
from dataclasses import dataclass, field, replace

import pytest

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.samples import upkeep
from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.samples.estimator import estimate_query
from airflow_dejavu.samples.links import Links
from airflow_dejavu.settings import Settings

ENDPOINT = Endpoint("hiveserver2", "warehouse")
BY_CITY = "SELECT city, count(*) AS n, avg(price), {median} FROM sampled_sales GROUP BY city"
# Of TPC-H's line items: one city has nearly all, NULL has 18 and two have 6 and 1.
SALES = """SELECT CASE WHEN l_orderkey = 1 THEN 'rare' WHEN l_orderkey = 2 THEN 'lone' WHEN l_orderkey > 7 THEN 'big'
  END AS city, l_suppkey AS seller, cast(l_extendedprice AS double) AS price, {day} AS dt FROM {items} WHERE {where}"""
SURE = Bounds(0.5, 0.99999, None)


@dataclass
class Site:
    """Stands in for Airflow's connections."""

    kept: object
    server: object
    database: str = "default"
    shadow: object = None
    options: dict = field(default_factory=dict)

    def load_settings(self):
        usual = {"scratch_database": "dejavu_scratch", "sample_budget_gb": 1, "sample_from_gb": 1e-5}
        return Settings(None, **usual | self.options)

    def store(self):
        return self.kept

    def connect(self, endpoint, shadow=False):
        return (shadow and self.shadow) or self.server

    def has_shadow_login(self, endpoint):
        return self.shadow is not None

    def build_request(self, conn_id, sql, variables=None):
        return Request(sql, ENDPOINT, variables=variables or {}, database=self.database)

    def mask_in_logs(self, secret):
        """Nothing is logged."""

    def count(self, name, amount):
        """No metrics are kept."""

    def open_links(self):
        return Links(self, 3600)

    def estimate(self, sql, bounds=SURE, links=None, **options):
        with self.open_links() as own:
            return estimate_query(links or own, self.build_request("warehouse", sql), bounds, **options)

    def build(self, links=None):
        with self.open_links() as own:
            outcomes = list(upkeep.build_samples(links or own, upkeep.plan_samples(links or own)))
        assert "failed" not in {outcome.verdict for outcome in outcomes}, outcomes
        return {tuple(outcome.strata): outcome.verdict for outcome in outcomes if outcome.verdict != "dropped"}

    def copy_with(self, **changes):
        return replace(self, **changes)


def contains_truth(interval, truth):
    return interval.low <= float(truth) * (1 + 1e-9) and float(truth) * (1 - 1e-9) <= interval.high


def build_sales_query(day, where="1 = 1", items="lineitem"):
    return SALES.format(day=f"'{day}'", where=where, items=items)


def check_a_life_of_samples(site, create, insert, overwrite, median):
    """`create` makes sampled_sales, partitioned by dt. `insert` and `overwrite` turn a query into statements."""
    by_city = BY_CITY.format(median=median)
    with site.open_links() as links:
        link = links.open_shadow_link(ENDPOINT)
        execute = link.session.execute
        for statement in [
            create,
            *insert(f"{build_sales_query('d1')} UNION ALL {build_sales_query('d2', 'l_orderkey = 1')}"),
        ]:
            execute(statement)
        with pytest.raises(ReplayNotAllowedError, match="none of its tables has a sample"):
            site.estimate(by_city, links=links)
        assert site.build(links) == {(): "built", ("city",): "built"}

        before = link.engine.sampling.list_partitions(link.session, site.kept.families.list_ready()[0].source)
        for statement in overwrite(
            f"{build_sales_query('d2', 'l_orderkey = 2')} UNION ALL {build_sales_query('d3', 'l_orderkey = 3')}"
        ):
            execute(statement)
        after = link.engine.sampling.list_partitions(link.session, site.kept.families.list_ready()[0].source)
        assert {path for path, _ in before.items() ^ after.items()} == {"dt=d2", "dt=d3"}
        with pytest.raises(ReplayNotAllowedError, match="has changed since it was sampled"):
            site.estimate(by_city, links=links)
        assert site.build(links) == {(): "updated", ("city",): "updated"}
        assert site.build(links) == {(): "fresh", ("city",): "fresh"}

        answer = site.estimate(by_city, links=links)
        cities = {row[0]: row[1:] for row in answer.rows}
        assert (answer.met, answer.all_groups, answer.stale) == (True, True, False)
        rare = [cities[city][0] for city in ("rare", "lone", None)]
        assert [(interval.value, interval.error) for interval in rare] == [(n, 0) for n in (6, 2, 24)]
        assert all(map(contains_truth, cities["big"], (60150, 35765, 34245), strict=False))

        families = site.kept.families.list_ready()
        assert {sample.verdict for sample in upkeep.drop_samples(links, families)} == {"dropped"}
        assert [link.engine.describe_table(link.session, family.name) for family in families] == [None, None]


def run_statements(server, *statements):
    with server.open_session(math.inf) as session:
        return [session.execute(statement) for statement in statements][-1]
