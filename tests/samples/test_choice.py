import time
from dataclasses import replace

import pytest

from airflow_dejavu import profiling_dag
from airflow_dejavu.engines.sampling import Partition
from airflow_dejavu.model import GB, MB, Request
from airflow_dejavu.samples.choice import choose_families
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.samples.survey import Table
from airflow_dejavu.samples.workload import collect_recent_demands
from airflow_dejavu.store import Family, Run, TaskRecord
from tests.support.offline import OfflineSpark
from tests.support.samples import ENDPOINT

SKEWED = [(1, 9e8), (9, 1e7), (100, 1e5), (100, 50)]
SPREADS = {(): [(1, 1e9)], ("a",): SKEWED, ("b",): SKEWED, ("even",): [(100, 1e7)]}
FAMILY = Family("scratch.one", "w", "db.t", {"a": "int"}, ["a"], ENDPOINT, [128], "", "", {}, time.time() + 86400)


def choose_by_strata(budget, **times):
    shapes = {Shape(*3 * [frozenset({column})]): count for column, count in times.items()}
    table = Table("w", "db.t", ENDPOINT, {}, "", "", {"": Partition(88 * 10**9, "")}, shapes, SPREADS)
    options = choose_families([table], [], budget)
    assert sum(option.bytes for option in options) <= budget
    return {option.strata: option for option in options}


def test_only_skewed_columns_that_queries_use_are_stratified():
    assert set(choose_by_strata(GB, a=10, even=10)) == {(), ("a",)}


def test_the_column_that_is_asked_more_often_gets_more_of_a_tight_budget():
    options = choose_by_strata(30 * MB, a=100, b=10)

    assert options["a",].cap > options["b",].cap
    assert set(choose_by_strata(30 * MB, a=1, b=100)) == {(), ("b",)}


def test_sizes_are_nested_down_to_a_small_probe():
    caps = choose_by_strata(GB, even=1)[()].caps

    assert caps[0] <= 40_000 and caps == [caps[0] * 4**level for level in range(len(caps))] and len(caps) > 3


def test_a_budget_that_holds_nothing_chooses_nothing():
    assert choose_by_strata(100, a=1) == {}


def test_the_workload_counts_recent_runs_of_each_block(store):
    _, cluster = OfflineSpark().identify()
    sql = """USE dw; INSERT INTO out WITH w AS (SELECT a, sum(x) s FROM t WHERE b = '${day}' GROUP BY 1)
        SELECT s FROM w JOIN other.d ON d.a = w.a"""
    request = Request(sql, ENDPOINT, variables={"day": "2027-01-02"})
    store.cache.register_cluster(cluster)
    store.tasks.save_record(TaskRecord("dag", "task", cluster.key, "tpl", request, "", 0, "apply", "miss", "", {}))
    for days in (1, 2, 80):
        ended = time.time() - days * 86400
        store.runs.add(
            Run(str(days), "dag", "task", "", -1, 1, cluster.key, "tpl", [1], "miss", {}, [], {}, True, ended, 1)
        )

    demands = {demand.table: demand.shapes for demand in collect_recent_demands(store)}

    assert set(demands) == {"dw.t", "other.d"}
    assert demands["dw.t"] == {Shape(frozenset("a"), frozenset("ab"), frozenset("ab")): 2}


def test_readers_get_a_family_only_once_it_is_whole(store):
    families, second = store.families, replace(FAMILY, name="scratch.two")
    families.start(FAMILY)
    assert (families.list_ready(), families.list_leftovers()) == ([], [])
    families.publish(FAMILY)
    families.start(second)
    assert [family.name for family in families.list_ready()] == ["scratch.one"]

    families.publish(second)

    assert [[family.name for family in listed] for listed in (families.list_ready(), families.list_leftovers())] == [
        ["scratch.two"],
        ["scratch.one"],
    ]


def test_a_family_whose_builder_overran_is_dropped_and_never_published(store):
    store.families.start(late := replace(FAMILY, ends_at=0))

    assert [leftover.name for leftover in store.families.list_leftovers()] == [late.name]
    assert not store.families.publish(late)


@pytest.mark.parametrize("budget", [None, "5"])
def test_the_nightly_dag_keeps_samples_only_with_a_budget(budget, monkeypatch):
    if budget:
        monkeypatch.setenv("AIRFLOW__DEJAVU__SAMPLE_BUDGET_GB", budget)

    before = profiling_dag().get_task("profile_misses").upstream_task_ids

    assert before == {"keep_samples" if budget else "collect_metrics"}
