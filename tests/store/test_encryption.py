import json
import sqlite3
import stat
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command, config

from airflow_dejavu.errors import StoreError
from airflow_dejavu.model import Cluster, Endpoint, Request
from airflow_dejavu.store import Family, KeySource, Run, Store, TaskRecord, Trial, TrialRequest, database
from airflow_dejavu.store.encryption import generate_key
from airflow_dejavu.store.samples import QueryShapeRecord
from tests.support.stored import list_trials, read_store_bytes

SECRET = "hunter2"
ENDPOINT = Endpoint("spark-sql", "spark", {"arguments": ["--conf", f"a.b={SECRET}"]})
REQUEST = Request(f"SELECT '{SECRET}'", ENDPOINT, {"k": SECRET}, {"v": SECRET})
RUN = Run("id", "dag", "task", "run", -1, 1, "cluster", "template", [0], "hit", {}, [], {"log": SECRET}, True, 1, 2)
FAMILY = Family("scratch.s", "w", "db.t", {}, [], ENDPOINT, [128], "", "", {}, 1e12)
OLD_KEY, NEW_KEY = generate_key(), generate_key()
RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    return Store.build_sqlite_url(tmp_path) if request.param == "sqlite" else request.getfixturevalue("postgres")()


def open_store(url, *keys):
    return Store(url, KeySource(keys))


def record_task(store, task_id="task", last_run_at=None):
    names = ("dag", task_id, "cluster", "template")
    store.tasks.save_record(TaskRecord(*names, REQUEST, "run", last_run_at or time.time(), "apply", "miss", "", {}))


def fill_store(store):
    """One value in each encrypted column."""
    record_task(store)
    store.queue.add(TrialRequest("cluster", "template", "dag", "task", REQUEST))
    store.runs.add(RUN)
    store.trials.start(Trial("trial", "cluster", "template", "dag", "task", ENDPOINT, {}, 1, 2))
    store.trials.record_scratch_tables("trial", ["scratch.t"])
    store.families.start(FAMILY)
    store.families.publish(FAMILY)
    store.families.record_query_shape(QueryShapeRecord("w", "db.t", ENDPOINT, {}, 1))
    store.memos.set_value("question", {"answer": SECRET})


def read_values(store):
    return [
        *(row.request for row in (*store.tasks.find(), *store.queue.list_requests())),
        *(run.receipt for run in store.runs.find()),
        *(trial.endpoint for trial, _ in store.trials.list_leftovers()),
        *(row.endpoint for row in (*store.families.list_ready(), *store.families.list_query_shapes(0))),
        store.memos.get_value("question", 60),
    ]


ALL_VALUES = [REQUEST, REQUEST, RUN.receipt, ENDPOINT, ENDPOINT, ENDPOINT, {"answer": SECRET}]
NO_VALUES = [None, None, {}, None]


def test_values_are_readable_only_with_the_key(url):
    fill_store(open_store(url, OLD_KEY))

    assert read_values(open_store(url, OLD_KEY)) == ALL_VALUES
    assert read_values(open_store(url, NEW_KEY)) == read_values(open_store(url)) == NO_VALUES
    stored = read_store_bytes(url)
    assert b"scratch.t" in stored and SECRET.encode() not in stored and OLD_KEY.encode() not in stored


def test_a_sqlite_store_creates_a_private_key_file_once(tmp_path):
    fill_store(Store.from_directory(tmp_path))

    assert stat.S_IMODE((tmp_path / "dejavu.key").stat().st_mode) == 0o600
    assert read_values(Store.from_directory(tmp_path)) == ALL_VALUES
    (tmp_path / "dejavu.key").unlink()
    assert f"restore {tmp_path}/dejavu.key" in Store.from_directory(tmp_path).cipher.problem
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dejavu.db"]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [((), "add that key to"), ((NEW_KEY,), "add that key to"), (("too short",), "32 bytes"), (("é",), "32 bytes")],
)
def test_without_the_key_runs_are_recorded_and_no_script_is_written(url, keys, problem):
    open_store(url, OLD_KEY)
    store = open_store(url, *keys)

    record_task(store)
    store.runs.add(RUN)

    assert problem in store.cipher.problem
    with pytest.raises(StoreError, match=problem):
        store.families.start(FAMILY)
    store = open_store(url, OLD_KEY, NEW_KEY)
    assert ([task.request for task in store.tasks.find()], store.open_reports().get_totals()["runs"]) == ([None], 1)
    assert SECRET.encode() not in read_store_bytes(url)


def test_after_a_rotation_only_the_new_key_decrypts(url):
    fill_store(open_store(url, OLD_KEY))
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        old_token = str(connection.scalar(sa.text("SELECT request FROM dejavu_tasks"))).strip('"')

    assert open_store(url, NEW_KEY, OLD_KEY).rotate_key() == (7, 0)

    assert read_values(open_store(url, NEW_KEY)) == ALL_VALUES
    assert read_values(open_store(url, OLD_KEY)) == NO_VALUES
    assert open_store(url, OLD_KEY).cipher.problem
    assert old_token.encode() not in read_store_bytes(url)


def test_rotating_a_key_file_keeps_the_key_of_running_tasks(tmp_path):
    running_task = Store.from_directory(tmp_path)
    [first_key] = (tmp_path / "dejavu.key").read_text().split()

    Store.from_directory(tmp_path).rotate_key()
    fill_store(running_task)

    assert read_values(Store.from_directory(tmp_path)) == ALL_VALUES
    Store.from_directory(tmp_path).rotate_key()
    assert first_key not in (tmp_path / "dejavu.key").read_text()
    assert read_values(Store.from_directory(tmp_path)) == ALL_VALUES


def test_a_rotation_discards_unreadable_values_only_on_request(url):
    fill_store(open_store(url, OLD_KEY))

    with pytest.raises(StoreError, match="--discard-unreadable"):
        open_store(url, NEW_KEY).rotate_key()
    assert read_values(open_store(url, OLD_KEY)) == ALL_VALUES

    assert open_store(url, NEW_KEY).rotate_key(discard_unreadable=True) == (0, 7)
    record_task(store := open_store(url, NEW_KEY))
    assert (store.cipher.problem, store.count_unreadable_values(), store.tasks.find()[0].request) == ("", 0, REQUEST)


def test_old_scripts_and_the_endpoints_of_finished_trials_are_pruned(url):
    store, now = open_store(url, OLD_KEY), time.time()
    record_task(store, "old", now - 100 * 86400)
    record_task(store, "recent")
    for number, name in enumerate(["finished", "left tables", "running"]):
        ends_at = now + 60 if name == "running" else now - 1
        store.trials.start(Trial(name, "cluster", "template", "dag", "task", ENDPOINT, {}, number, ends_at))
    store.trials.record_scratch_tables("left tables", ["scratch.t"])

    store.prune(90)

    assert {task.task_id: task.request for task in store.tasks.find()} == {"old": None, "recent": REQUEST}
    assert [bool(trial.endpoint) for trial in list_trials(store)] == [False, True, True]


def test_a_cluster_is_stored_masked_under_its_own_key(url):
    options = f"-Xmx800m -XX:+UseG1GC -Dpass={SECRET}"
    cluster = Cluster("hive", "4", f"spark://etl:{SECRET}@host:7077", {}, {"hive.tez.java.opts": options})
    store = open_store(url, OLD_KEY)

    store.cache.register_cluster(cluster)
    store.runs.add(replace(RUN, settings={"statements": {"0": {"hive.tez.java.opts": options}}}))

    stored = store.cache.get_cluster(cluster.key)
    assert (stored.key, stored.address) == (cluster.key, "spark://***@host:7077")
    assert stored.shape == {"hive.tez.java.opts": "-Xmx800m -XX:+UseG1GC ***"}
    assert SECRET.encode() not in read_store_bytes(url)


def create_old_store(url, schema):
    """The released dump of `schema`, with a secret wherever that schema could hold one, and in deleted rows."""
    dump = (RELEASED / f"{schema}.sql").read_text()
    for old, new in {
        "GROUP BY k": f"WHERE note = ''{SECRET}'' GROUP BY k",
        '"options": {}': f'"options": {{"password": "{SECRET}"}}',
        '"address": "offline"': f'"address": "spark://etl:{SECRET}@host"',
    }.items():
        assert old in dump
        dump = dump.replace(old, new)
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with closing(sqlite3.connect(":memory:")) as source, engine.begin() as connection:
        source.executescript(dump)
        if engine.name == "sqlite":
            connection.exec_driver_sql("PRAGMA secure_delete = OFF")
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", str(database.MIGRATIONS))
        command.upgrade(alembic_config, schema)
        old_schema = sa.MetaData()
        old_schema.reflect(connection)
        for table in old_schema.sorted_tables:
            if table.name != database.VERSION_TABLE:
                for row in source.execute(f"SELECT {', '.join(f'[{name}]' for name in table.c.keys())} FROM {table}"):  # noqa: SIM118
                    values = [
                        json.loads(v) if isinstance(c.type, sa.JSON) else v for c, v in zip(table.c, row, strict=True)
                    ]
                    connection.execute(table.insert().values(values))
        message = f"failed: [CAST_INVALID_INPUT] The value '{SECRET}' of the type STRING"
        connection.execute(old_schema.tables["dejavu_misses"].update().values(note=message))
        memos = old_schema.tables["dejavu_memos"]
        connection.execute(memos.insert(), [{"key": str(n), "value": SECRET * 99, "noted_at": 0} for n in range(600)])
        connection.execute(memos.delete().where(memos.c.key > "2"))
    assert SECRET.encode() in read_store_bytes(url)
    with engine.connect() as connection:
        return connection.scalars(sa.select(old_schema.tables["dejavu_tasks"].c.request)).all()


@pytest.mark.parametrize("schema", ["0001", "0002"])
def test_the_migration_encrypts_everything_and_leaves_no_clear_copy(url, schema):
    old_requests = create_old_store(url, schema)

    store = open_store(url, OLD_KEY)

    assert SECRET.encode() not in read_store_bytes(url)
    tasks, [miss] = store.tasks.find(), store.queue.list_requests()
    assert sorted(task.request.sql for task in tasks) == sorted(request["sql"] for request in old_requests)
    assert {row.request.endpoint.options["password"] for row in (*tasks, miss)} == {SECRET}
    assert list_trials(store)[0].endpoint["options"] == {"password": SECRET}
    assert miss.note == "failed: the engine reported CAST_INVALID_INPUT"
    assert store.cache.get_cluster(miss.cluster).key == miss.cluster
    assert store.count_unreadable_values() == 0


def test_the_migration_waits_for_a_key(url):
    old_requests = create_old_store(url, "0002")

    with pytest.raises(StoreError, match=r"must encrypt the store.*set \[dejavu\] encryption_key"):
        open_store(url)

    assert len([task for task in open_store(url, OLD_KEY).tasks.find() if task.request]) == len(old_requests)


def test_an_interrupted_vacuum_is_repeated(tmp_path, monkeypatch):
    url = Store.build_sqlite_url(tmp_path)
    create_old_store(url, "0002")

    def fail(*_):
        raise OSError("disk full")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk full"):
        patch.setattr(database, "erase_old_values", fail)
        Store(url)
    assert SECRET.encode() in read_store_bytes(url)

    Store(url)

    assert SECRET.encode() not in read_store_bytes(url)
