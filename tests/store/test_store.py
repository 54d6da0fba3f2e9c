import sqlite3
import stat
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from airflow_dejavu.errors import StoreError
from airflow_dejavu.model import Cluster, Endpoint, Profile, Request, Stage
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry, Family, Run, Store, TaskRecord, Trial, TrialRequest
from airflow_dejavu.store.database import MIGRATIONS, SCHEMA, VERSION_TABLE
from airflow_dejavu.store.queue import CLAIMED
from airflow_dejavu.store.samples import QueryShapeRecord
from airflow_dejavu.store.tables import metadata
from tests.support.offline import OfflineSpark
from tests.support.stored import TEST_KEY, TEST_KEYS, list_trials

ENDPOINT = Endpoint("spark-sql", "spark", {"arguments": ["--master", "yarn"]})
MISS = TrialRequest("cluster", "template", "dag", "täsk", Request(["SELECT '; --'"], ENDPOINT, {"a": "b"}))
STAGE = Stage("Stage 1", {"Scan": 1}, 7 * 10**12, ("worker", "reduce"), held_bytes=5, tables=("db.t",))


def open_store(url):
    return Store(url, TEST_KEYS)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return sa.URL.create("sqlite", database=str(tmp_path / "new directory" / "store.db"))
    return request.getfixturevalue("postgres")()


def test_migrations_give_the_declared_schema(url):
    open_store(url)

    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}), metadata)
            == []
        )
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == SCHEMA


def test_what_is_stored_comes_back_whole(url):
    store, (_, cluster) = open_store(url), OfflineSpark().identify()
    signature = compute_signature(STAGE)
    entry = Entry(signature.key, signature.compute_family({"Scan"}), 12, "knob", 2**33, "why", STAGE.input_bytes, 5)
    run = Run("id", "dag", "task", "run", -1, 1, cluster.key, "template", [0], "hit", {}, ["s"], {"a": 1}, True, 1.5, 2)
    trial = Trial("trial", cluster.key, "template", "dag", "task", ENDPOINT, {"launch": {}}, 1, 2, executions=[])
    store.cache.register_cluster(cluster)
    store.cache.record_refused_keys(cluster.key, ["key", "key"])
    store.cache.save_plans(cluster.key, "template", {3: (STAGE,)}, {(3, STAGE.name): Profile(tasks=0)}, {"Scan"}, 9)
    store.setups.promote(cluster.key, [entry], "trial")
    store.runs.add(run)
    store.trials.start(trial)
    store.trials.record_scratch_tables("trial", ["scratch.t"])
    store.queue.add(MISS)
    store.set_option("scratch_database", "scratch")

    store = open_store(url)

    template = store.cache.get_template(cluster.key, "template")
    assert (template.plans, template.profiles) == ({3: (STAGE,)}, {(3, STAGE.name): Profile(tasks=0)})
    assert (store.cache.get_cluster(cluster.key), store.cache.register_cluster(cluster)) == (cluster, {"key"})
    assert store.setups.find_candidates(cluster.key, [], [entry.family]) == [entry]
    assert store.setups.find_candidates("another cluster", [entry.signature], [entry.family]) == []
    assert next(store.signatures.iterate_all())["setup"] == {"knob": {"value": 2**33, "reason": "why"}}
    assert store.runs.find(metrics="pending") == [run]
    assert store.trials.list_leftovers() == [(trial, ["scratch.t"])]
    assert [replace(miss, last_seen=0) for miss in store.queue.list_requests()] == [MISS]
    assert store.get_options() == {"scratch_database": "scratch"}


def test_tasks_that_start_at_once_on_an_empty_database_lose_nothing(url):
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        list(pool.map(queue_a_miss, [url] * 12))

    assert [miss.times_seen for miss in open_store(url).queue.list_requests()] == [12]


def queue_a_miss(url):
    open_store(url).queue.add(MISS)


def test_only_one_profiler_claims_a_miss(url):
    queue = open_store(url).queue
    queue.add(MISS)
    [miss] = queue.list_requests()

    assert [queue.claim(miss, time.time() + 60, 9) for _ in range(2)] == ["", CLAIMED]


def test_claims_are_limited_and_a_dead_profilers_expires(url):
    queue = open_store(url).queue
    for template in "abc":
        queue.add(replace(MISS, template=template))
    dead, live, waiting = queue.list_requests()

    assert [queue.claim(dead, time.time() - 1, 1), queue.claim(live, time.time() + 60, 1)] == ["", ""]
    assert "max_concurrent_trials" in queue.claim(waiting, time.time() + 60, 1)
    assert queue.claim(queue.list_requests()[0], time.time() + 60, 2) == ""


def test_profilers_that_start_at_once_never_share_a_miss(url):
    open_store(url).queue.add(MISS)
    [miss] = open_store(url).queue.list_requests()

    with ThreadPoolExecutor(8) as pool:
        obstacles = list(pool.map(lambda _: open_store(url).queue.claim(miss, time.time() + 60, 99), range(8)))

    assert obstacles.count("") == 1


def test_a_family_lends_its_most_generous_setup_that_is_in_force(url):
    setups = open_store(url).setups
    small, large, pinned = (Entry(str(value), "family", 9, "knob", value, "", 1, 0) for value in (2, 3, 1))
    setups.promote("cluster", [small, large, replace(pinned, pinned=True)], "trial")

    def get_shared_values():
        return [(entry.value, entry.strikes) for entry in setups.find_candidates("cluster", [], ["family"])]

    assert get_shared_values() == [(3, 0)]
    setups.revoke("cluster", ["3"], "why", promoted_before=0)
    assert get_shared_values() == [(3, 0)], "it was promoted after the run that suffered"
    setups.revoke("cluster", ["1", "2", "3"], "why", time.time())
    setups.promote("cluster", [replace(pinned, value=99)], "trial")
    assert get_shared_values() == [(1, 1)]
    setups.promote("cluster", [small], "trial")
    assert get_shared_values() == [(2, 1)]


def test_a_lender_has_all_the_operators_asked_for_by_their_whole_names(url):
    store, stage = open_store(url), Stage("Map 1", {"MapJoin": 1, "TableScan": 2}, 10**9)
    store.cache.save_plans("cluster", "template", {0: (stage,)}, {}, (), 0)
    store.setups.promote("cluster", [Entry(compute_signature(stage).key, "family", 9, "knob", 1, "", 1, 0)], "trial")
    has_lender = store.setups.has_lender

    assert all(has_lender("cluster", "knob", [8, 9], names) for names in ([], ["MapJoin"], ["MapJoin", "TableScan"]))
    assert not any(has_lender("cluster", "knob", [9], names) for names in (["Join"], ["Table"], ["MapJoin", "PTF"]))
    assert not has_lender("cluster", "knob", [10], []) and not has_lender("cluster", "other", [9], [])
    store.setups.revoke("cluster", [compute_signature(stage).key], "why", time.time())
    assert not has_lender("cluster", "knob", [9], [])


def test_old_runs_are_pruned_and_their_totals_stay(url):
    store, now = open_store(url), time.time()
    record = TaskRecord("dag", "task", "cluster", "template", MISS.request, "run", now, "apply", "hit", "", {})
    store.tasks.save_record(record)
    for days in (100, 1):
        run = Run(str(days), "dag", "task", "run", -1, 1, "cluster", "template", [0], "hit", {}, [], {}, True, 0, 2)
        store.runs.add(run := replace(run, ended_at=now - days * 86400))
        assert [store.runs.save_metrics(replace(run, metrics="collected", saved_gb_s=5)) for _ in range(2)] == [
            True,
            False,
        ]

    store.prune(90)

    assert [run.id for run in store.runs.find()] == ["1"]
    assert (store.tasks.find(), store.open_reports().get_totals()["saved_gb_s"]) == ([record], 10)


def test_templates_that_no_task_runs_any_more_are_pruned_with_their_signatures(url):
    store = open_store(url)
    cluster = Cluster("spark", "4", "address", {})
    store.cache.register_cluster(cluster)
    for name, days in (("gone", 100), ("live", 1)):
        when, stage = time.time() - days * 86400, Stage("1", {name: 1}, 10)
        store.cache.save_plans(cluster.key, name, {0: (stage,)}, {(0, "1"): Profile(tasks=1)}, (), 0)
        store.tasks.save_record(TaskRecord("dag", name, cluster.key, name, MISS.request, "run", when, "", "", "", {}))

    store.prune(90)

    assert [bool(store.cache.get_template(cluster.key, name).plans) for name in ("gone", "live")] == [False, True]
    assert sorted(signature["templates"] for signature in store.signatures.iterate_all()) == [0, 1]
    store.prune(0)
    assert (list(store.signatures.iterate_all()), store.open_reports().list_days()[-1]["signatures"]) == ([], 0)


def test_a_stores_name_leaves_out_what_may_hold_a_password(url):
    store = open_store(url)
    store.url = sa.make_url("postgresql://me:hunter2@db/tuning?sslpassword=hunter2")

    assert str(store) == "postgresql://me:***@db/tuning"


def test_a_memo_expires(url):
    memos = open_store(url).memos
    memos.set_value("question", {"a": 1})

    assert [memos.get_value("question", 60), memos.get_value("question", -1), memos.get_value("other", 60)] == [
        {"a": 1},
        None,
        None,
    ]


def test_a_running_trials_tables_are_not_leftovers(url):
    trials = open_store(url).trials
    trial = Trial("trial", "cluster", "template", "dag", "task", ENDPOINT, {}, 0, ends_at=time.time() + 60)
    trials.start(trial)
    trials.record_scratch_tables("trial", ["scratch.t"])

    assert trials.list_leftovers() == []
    trials.finish(replace(trial, verdict="failed"))
    assert len(trials.list_leftovers()) == 1


def test_a_newer_store_is_refused_by_name(url):
    open_store(url)
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '0999'")

    with pytest.raises(StoreError, match="schema 0999, newer than"):
        open_store(url)


def test_the_default_store_is_private(store):
    assert stat.S_IMODE(Path(store.url.database).stat().st_mode) == 0o600


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "dejavu.db").write_text("someone's notes\n" * 20)

    with pytest.raises(StoreError, match=r"dejavu\.db: file is not a database"):
        Store.from_directory(tmp_path)

    assert (tmp_path / "dejavu.db").read_text() == "someone's notes\n" * 20


def test_the_error_for_an_unreachable_store_hides_its_password(postgres):
    with pytest.raises(StoreError, match="does not exist") as raised:
        Store(postgres().set(password="hunter2", database="absent"))

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("dump", sorted(Path(__file__).with_name("released").glob("*.sql")), ids=lambda path: path.stem)
def test_a_store_of_every_released_schema_opens_whole(dump, tmp_path):
    with sqlite3.connect(tmp_path / "dejavu.db") as database:
        database.executescript(dump.read_text())
    (tmp_path / "dejavu.key").write_text(TEST_KEY)

    store = Store.from_directory(tmp_path)

    [run], [miss], [trial] = store.runs.find(lookup="hit"), store.queue.list_requests(), list_trials(store)
    assert store.cache.get_template(run.cluster, run.template).profiles
    assert "tuned" in {entry["state"] for entry in store.signatures.iterate_all()}
    assert (miss.request.endpoint.channel, trial.verdict) == ("spark-sql", "promoted")
    sampled = [(family.source, family.strata, family.rows) for family in store.families.list_ready()]
    assert sampled == ([] if dump.stem == "0001" else [("default.events", ["k"], [900, 3100])])


def test_a_family_and_its_questions_come_back_whole(url):
    families = open_store(url).families
    family = Family("scratch.s", "w", "db.t", {"z": "int", "a": "int"}, ["a"], ENDPOINT, [128], "", "", {"": "v"}, 1e12)
    question = QueryShapeRecord("w", "db.t", ENDPOINT, {"grouped": ["a"]}, 1)
    families.start(family)
    families.publish(family := replace(family, rows=[5], bytes=2**40))
    for _ in range(2):
        families.record_query_shape(question)

    assert [replace(stored, ends_at=1e12, state="building") for stored in families.list_ready()] == [family]
    assert (families.list_query_shapes(0), families.list_scripts(0)) == ([question._replace(times=2)], [])
