import pytest

from airflow_dejavu.errors import DejavuError, ReplayNotAllowedError
from airflow_dejavu.model import Request
from airflow_dejavu.samples.aggregate_query import AggregateQuery
from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.script import ScratchArea
from tests.support.samples import ENDPOINT

COLUMNS = ("city", "kind", "x", "shop")


def read_query(sql):
    question = AggregateQuery.read(Request(sql, ENDPOINT), "spark", ScratchArea("scratch", "p"), ())
    source, keys = question.find_sampled_source({"default.t", "default.u"}), question.resolve_keys(COLUMNS)
    question.resolve_ordering(keys, question.resolve_outputs(keys))
    return question, source, keys


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("SELECT min(x) FROM t", "MIN cannot"),
        ("SELECT sum(x) / MAX(x) FROM t", "MAX cannot"),
        ("SELECT count(DISTINCT x) FROM t", r"COUNT\(DISTINCT"),
        ("SELECT DISTINCT count(*) FROM t GROUP BY x", "SELECT DISTINCT"),
        ("SELECT percentile(x, 1) FROM t", "extreme row"),
        ("SELECT stddev(x), count(*) FROM t", "stddev"),
        ("SELECT sqrt(sum(x)) FROM t", "SQRT"),
        ("SELECT sum(x) OVER () FROM t", "window function"),
        ("SELECT count(*) FROM t JOIN u ON t.x = u.x", r"two sampled tables \(default.t and default.u\)"),
        ("SELECT count(*) FROM t WHERE x > (SELECT avg(x) FROM t)", "two sampled tables"),
        ("SELECT count(*) FROM d LEFT JOIN t ON t.x = d.x", "outer, semi or anti"),
        ("SELECT count(*) FROM t FULL OUTER JOIN d ON t.x = d.x", "outer, semi or anti"),
        ("SELECT count(*) FROM (SELECT x FROM t GROUP BY x) g", "not in a subquery"),
        ("SELECT count(*) FROM t VERSION AS OF 3", "as it is"),
        ("SELECT count(*) FROM t GROUP BY city HAVING count(*) > 5", "HAVING"),
        ("SELECT count(*) FROM t GROUP BY city WITH ROLLUP", "ROLLUP"),
        ("SELECT count(*) FROM t UNION ALL SELECT 1", "UNION"),
        ("WITH w AS (SELECT 1) SELECT count(*) FROM t", "WITH"),
        ("SELECT city, count(*) FROM t", "neither a key"),
        ("SELECT x = 'a', count(*) FROM t GROUP BY x = 'A'", "neither a key"),
        ("SELECT lower(d.n) AS n, count(*) FROM t, d GROUP BY n", "could mean a column"),
        ("SELECT x FROM t", "no COUNT"),
        ("SELECT count(*) FROM t WHERE rand() < 0.5", "random"),
        ("SELECT count(*) FROM t GROUP BY input_file_name()", "files of its own"),
        ("SELECT count(reflect('java.lang.System', 'gc')) FROM t", "any Java method"),
        ("SELECT count(*) FROM t, scratch.dejavu_sample_1", "scratch database"),
        ("INSERT INTO d SELECT count(*) FROM t", "single SELECT"),
        ("SELECT count(*) FROM t; DROP TABLE t", "single SELECT"),
        ("SELECT count(*) FROM t WHERE x = 1) OR (1 = 1", "parenthesis"),
        ("-- nothing", "single SELECT"),
        ("SELECT count(*) + FROM t", "cannot be estimated"),
        pytest.param(f"SELECT count(*){' + 1' * 5000} FROM t", "limit of 100 operators", id="long"),
    ],
)
def test_what_samples_cannot_answer_is_refused_by_name(sql, named):
    with pytest.raises(ReplayNotAllowedError, match=named):
        read_query(sql)


def test_the_users_text_is_spliced_as_it_stands():
    question, source, keys = read_query(
        """select Named_Struct('A', x).A AS k, SUM(x) -- it's; from u
        from `t` left join d on d.x = t.x /* where */
        where city = 'Group by -- x' group by k1, 1 order by 2 desc;"""
    )

    assert question.block.replace_sources({source.table: "s.t1"}).split() == [
        "s.t1",
        "`t`",
        "left",
        "join",
        "d",
        "on",
        "d.x",
        "=",
        "t.x",
    ]
    assert str(question.block.get_clause("where")) == "city = 'Group by -- x'"
    assert list(map(str, keys)) == ["k1", "Named_Struct('A', x).A"]


@pytest.mark.parametrize(
    ("clauses", "strata", "served"),
    [
        ("WHERE x > 1 GROUP BY city", ["city"], True),
        ("WHERE x BETWEEN 1 AND 2 AND s.city = 'a' GROUP BY kind", ["city", "kind"], True),
        ("WHERE city IN ('a', 'b')", ["city", "kind"], True),
        ("WHERE city IN ('a', 'b') AND x > 1", ["city"], False),
        ("WHERE city = 'a' AND x > 1 OR x < 0", ["city"], False),
        ("WHERE CASE WHEN x > 1 AND city = 'a' AND x < 9 THEN true END", ["city"], False),
        ("JOIN d ON d.id = shop GROUP BY d.city", ["city"], False),
        ("JOIN d ON d.id = shop GROUP BY d.city", ["shop"], True),
        ("WHERE x > 1 GROUP BY upper(city)", ["city"], False),
        ("WHERE x > 1 GROUP BY upper(city)", [], True),
    ],
)
def test_a_family_serves_only_queries_in_which_no_stratum_can_hide(clauses, strata, served):
    question, source, keys = read_query(f"SELECT count(*) FROM t AS s {clauses}")

    assert Shape.from_block(question.block, source, keys).restrict_to_columns(COLUMNS).is_served_by(strata) is served


def test_bounds_are_read_as_people_write_them():
    assert Bounds.read(" 2.5 %", "0.9", "500ms") == Bounds.read(0.025, "90%", 0.5) == Bounds(0.025, 0.9, 0.5)
    assert (Bounds.read(None, 0.95, None).error, Bounds.read(None, 0.95, "2m")) == (0.05, Bounds(None, 0.95, 120))


@pytest.mark.parametrize("given", [("5", "95%", None), ("nan", "95%", None), ("5%", "100%", None), (None, 0.95, "0s")])
def test_a_senseless_bound_is_named(given):
    with pytest.raises(DejavuError, match=r"must .*, not '"):
        Bounds.read(*given)
