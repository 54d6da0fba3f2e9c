import pytest

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.store import Store
from tests.support.samples import (
    ENDPOINT,
    Site,
    build_sales_query,
    check_a_life_of_samples,
    contains_truth,
    run_statements,
)

pytestmark = pytest.mark.trino

TABLE = "(city varchar, seller bigint, price double, dt varchar) WITH (partitioned_by = ARRAY['dt'])"


@pytest.fixture(scope="module")
def site(real_trino, tmp_path_factory):
    site = Site(Store.from_directory(tmp_path_factory.mktemp("store")), real_trino.create_server(), "hive.default")
    others = "SELECT 'big', 1, 5e0, 'd0' UNION ALL SELECT 'other', l_suppkey, l_tax * 1e6, 'd0' FROM lineitem"
    run_statements(
        site.server, f"CREATE TABLE sales {TABLE}", f"INSERT INTO sales {build_sales_query('d1')} UNION ALL {others}"
    )
    with pytest.raises(ReplayNotAllowedError):
        site.estimate("SELECT city, count(*) FROM sales GROUP BY city")
    site.build()
    yield site
    run_statements(
        site.server, "DROP TABLE sales", *(f"DROP TABLE {family.name}" for family in site.kept.families.list_ready())
    )


def test_samples_are_built_read_updated_and_dropped(real_trino, store):
    check_a_life_of_samples(
        Site(store, real_trino.create_server(), "hive.default"),
        f"CREATE TABLE sampled_sales {TABLE}",
        lambda query: [f"INSERT INTO sampled_sales {query}"],
        lambda query: ["DELETE FROM sampled_sales WHERE dt = 'd2'", f"INSERT INTO sampled_sales {query}"],
        "approx_percentile(price, 0.5)",
    )


def test_a_join_with_a_filter_holds_the_exact_answer(site):
    sql = """SELECT s_nationkey < 12 AS west, sum(price) / count(*), 1e2 * count_if(price > 5e4) / count(*)
        FROM sales s JOIN supplier ON s_suppkey = s.seller -- it's a dimension
        WHERE price > 1000 OR city = 'Rare' GROUP BY 1 ORDER BY west DESC"""

    answer, exact = site.estimate(sql), run_statements(site.server, sql)

    assert [row[0] for row in answer.rows] == [True, False]
    assert all(
        contains_truth(ours[n], theirs[n]) for ours, theirs in zip(answer.rows, exact, strict=True) for n in (1, 2)
    )


def test_a_division_that_drops_its_fraction_is_refused(site):
    with pytest.raises(ReplayNotAllowedError, match=r"sum\(seller\) / count\(\*\) drops its fraction"):
        site.estimate("SELECT sum(seller) / count(*) FROM sales")


def test_a_bound_that_cannot_be_met_is_reported_with_the_one_reached(site):
    answer = site.estimate("SELECT sum(price) FROM sales WHERE seller < 50", Bounds(0.001, 0.95, None))

    assert not answer.met and 0.01 < answer.error < 0.2
    assert answer.notes == [f"The error bound of 0.1% was not met: it reached {answer.error:.1%}."]


@pytest.mark.parametrize(
    ("seen", "outcome"),
    [
        ("SELECT * FROM default.sales WHERE city = 'rare'", "sees other rows or values"),
        ("SELECT city, seller, 0e0 AS price, dt FROM default.sales", "sees other rows or values"),
        ("SELECT city FROM default.sales", "cannot run the query itself"),
    ],
)
def test_a_login_gets_no_estimate_of_what_it_cannot_read(site, seen, outcome):
    """A filter or a mask acts as a view in the table's place, which is what this login is given."""
    restricted = site.copy_with(shadow=site.server)
    with restricted.open_links() as links:
        session = links.open_own_link(ENDPOINT).session
        execute = session.execute
        session.execute = lambda sql: execute(sql.replace("FROM sales", f"FROM ({seen}) sales"))
        with pytest.raises(ReplayNotAllowedError, match=outcome):
            restricted.estimate("SELECT avg(price) FROM sales", links=links)


def test_a_login_with_the_same_rights_gets_its_estimate(site):
    assert site.copy_with(shadow=site.server).estimate("SELECT avg(price) FROM sales").met


def test_a_value_that_loses_most_of_its_rows_is_sampled_anew(site):
    """It changes the table, so it comes last."""
    run_statements(site.server, "DELETE FROM sales WHERE dt = 'd1'")
    sql = "SELECT city, count(*) FROM sales GROUP BY city"
    assert site.estimate(sql, allow_stale=True).notes == ["The sample is stale: default.sales has changed since."]

    assert site.build()["city",] == "built"

    assert {city: count.value for city, count in site.estimate(sql).rows}["big"] == 1
