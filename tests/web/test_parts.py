"""What can be checked without a browser."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest

from airflow_dejavu.engines import load_engine
from airflow_dejavu.model import Stage
from airflow_dejavu.store import Store, TrialRequest
from airflow_dejavu.web.graph import BOX_HEIGHT, BOX_WIDTH, draw_plans
from tests.support.offline import OfflineSpark, create_request
from tests.support.stored import TEST_KEYS
from tests.web.recorded import HIDDEN

PLANS = sorted(Path(__file__).parents[1].glob("hive/recorded/*.json"))


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request, store):
    opened = store if request.param == "sqlite" else Store(request.getfixturevalue("postgres")(), TEST_KEYS)
    yield opened
    opened.release()


@pytest.mark.parametrize("file", PLANS, ids=lambda file: file.stem)
@pytest.mark.parametrize("step", [1, -1], ids=["sources first", "root first, as on Trino"])
def test_stages_never_overlap_and_each_is_right_of_those_it_reads(file, step):
    plan = load_engine("hive").parse_plan(file.read_text())[::step]

    [graph] = draw_plans({0: plan}, {})

    boxes = {box.stage.name: box for box in graph.boxes}
    assert len(graph.edges) == sum(len(stage.upstream) for stage in plan)
    assert all(boxes[name].x + BOX_WIDTH < box.x for box in graph.boxes for name in box.stage.upstream)
    assert all(one.x != other.x or abs(one.y - other.y) > BOX_HEIGHT for one, other in combinations(graph.boxes, 2))


@pytest.mark.parametrize("during_the_trial", [False, True])
def test_a_note_on_one_dags_script_is_not_shown_to_a_dag_that_shares_its_template(either, during_the_trial):
    theirs = TrialRequest("cluster", "template", "hr", "task", create_request())
    steps = [
        lambda: either.queue.postpone(theirs, 0, f"refused: it writes to {HIDDEN}"),
        lambda: either.queue.add(replace(theirs, dag_id="sales")),
    ]
    either.queue.add(theirs)

    for step in reversed(steps) if during_the_trial else steps:
        step()

    [row] = either.open_reports(frozenset({"sales"})).queue("refused").rows
    assert row["note"] == "refused: for another DAG with the same template"


def test_the_count_of_templates_follows_changed_plans_and_exports_cross_batches(either, monkeypatch):
    monkeypatch.setattr("airflow_dejavu.store.signatures._BATCH", 2)
    _, cluster = OfflineSpark().identify()
    either.cache.register_cluster(cluster)

    for template, operators in [("one", "AB"), ("two", "AB"), ("two", "AB"), ("one", "AC")]:
        plan = tuple(Stage(name, {name: 1}, 5) for name in operators)
        either.cache.save_plans(cluster.key, template, {0: plan}, {}, (), 0)

    counts = sorted((row["signature"], row["templates"]) for row in either.signatures.iterate_all())
    assert counts == [("<0; A:1>", 2), ("<0; B:1>", 1), ("<0; C:1>", 1)]
    assert either.open_reports().list_days()[-1]["signatures"] == 3
