"""The real SQL and arithmetic, over many samples that numpy draws and SQLite reads."""

import math
import sqlite3

import numpy as np
import pytest

from airflow_dejavu.model import Request
from airflow_dejavu.samples.aggregate_query import AggregateQuery
from airflow_dejavu.samples.intervals import read_interval
from airflow_dejavu.samples.statistics import Statistics
from airflow_dejavu.script import ScratchArea
from tests.support.samples import ENDPOINT

RNG = np.random.default_rng(7)
KIND = RNG.choice(3, 60_000, p=[0.9, 0.08, 0.02])
X = RNG.lognormal(KIND, 0.7)  # the rare kinds have the large values, so weights matter
WEIGHT = np.bincount(KIND)[KIND] / 250


def compute_intervals(sql, kept, weights=WEIGHT, complete=False):
    question = AggregateQuery.read(Request(sql, ENDPOINT), "spark", ScratchArea("scratch", "p"), ())
    measures = [output.content for output in question.resolve_outputs([])]
    statistics = Statistics([], measures, 0.95, len(question.block.sources) > 1)
    database = sqlite3.connect(":memory:")
    for name, function in {
        "least": min,
        "ceil": math.ceil,
        "floor": math.floor,
        "sqrt": math.sqrt,
        "power": pow,
    }.items():
        database.create_function(name, -1, lambda *arguments, f=function: None if None in arguments else f(*arguments))
    database.executescript("CREATE TABLE t (x, weight, dejavu_draw); CREATE TABLE d AS VALUES (1), (2), (3), (4)")
    database.executemany("INSERT INTO t VALUES (?, ?, ?)", np.c_[X, weights, range(len(X))][kept].tolist())
    where = f" WHERE {question.block.get_clause('where')}" if question.block.get_clause("where") else ""
    [row] = database.execute(statistics.build_query(f"{question.block.get_clause('from')}{where}", "weight"))
    database.close()
    gathered = dict(zip(statistics.columns, row, strict=True))
    return [read_interval(measure, gathered, statistics, complete).interval for measure in measures]


@pytest.mark.parametrize(
    ("sql", "truths", "most"),
    [
        ("SELECT count(*), sum(x), avg(x) FROM t WHERE x > 1", [(X > 1).sum(), X[X > 1].sum(), X[X > 1].mean()], 0.985),
        ("SELECT 1 - sum(x) FILTER (WHERE x > 2) / sum(x) * 2 FROM t", [1 - X[X > 2].sum() / X.sum() * 2], 0.985),
        ("SELECT median(x), percentile(x, 0.9) FROM t", np.quantile(X, [0.5, 0.9]), 0.985),
        ("SELECT sum(x) FROM t, d", [4 * X.sum()], 0.985),
        ("SELECT median(x) FROM t, d", [np.median(X)], 0.985),
        ("SELECT median(x) / avg(x) FROM t", [np.median(X) / X.mean()], 1),
    ],
)
def test_intervals_hold_the_truth_as_often_as_they_claim(sql, truths, most):
    rng = np.random.default_rng(1)

    results = [compute_intervals(sql, rng.random(len(X)) * WEIGHT < 1) for _ in range(150)]

    for number, truth in enumerate(truths):
        assert (
            0.9 <= np.mean([intervals[number].low <= truth <= intervals[number].high for intervals in results]) <= most
        )


def test_rows_that_were_all_kept_give_the_exact_answer():
    sql = "SELECT count(*), median(x), percentile_disc(0.3) WITHIN GROUP (ORDER BY x), -sum(x) - -1 FROM t"

    intervals = compute_intervals(sql, slice(10), np.ones(len(X)))

    assert [interval.value for interval in intervals] == pytest.approx(
        [10, np.median(X[:10]), sorted(X[:10])[2], 1 - X[:10].sum()]
    )
    assert {interval.error for interval in intervals} == {0}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM t WHERE x < 0",
        "SELECT avg(x) FROM t WHERE x < 0.3",
        "SELECT sum(CASE WHEN x < 0 THEN 1 ELSE 0 END) FROM t",
        "SELECT avg(CASE WHEN x > 0 THEN 1 ELSE 0 END) FROM t",
        "SELECT percentile(x, 0.999) FROM t",
    ],
)
def test_too_little_evidence_gives_no_bound_instead_of_a_narrow_one(sql):
    [interval] = compute_intervals(sql, slice(300))

    assert (interval.low, interval.high, interval.error) == (None, None, math.inf)
