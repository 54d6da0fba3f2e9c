import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dejavu.engines.hive import knobs
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import GB, MB, Profile, Stage

CONTAINER, MASTER, MAP_JOIN = knobs.TEZ_CONTAINER.name, knobs.TEZ_MASTER.name, knobs.MAP_JOIN_SIZE.name
GENEROUS = {
    **{knob.name: 4096 for knob in knobs.JAVA_OPTIONS},
    **dict.fromkeys(knobs.JAVA_OPTIONS.values(), "-server -Xms3g -Xmx3g -XX:+UseG1GC"),
    knobs.TEZ_SORT_BUFFER: 1024,
    knobs.MR_SORT_BUFFER: 1024,
    knobs.SMALL_TABLE: 300 * MB,
    MAP_JOIN: GB,
}
SCAN = Stage("Map 1", {"TableScan": 1, "GroupBy": 1, "ReduceSink": 1}, 700 * MB, ("map",))
JOIN = Stage("Map 1", {"TableScan": 1, "MapJoin": 1}, 700 * MB, ("map",), held_bytes=20 * MB)


def test_stock_defaults(cluster_with):
    assert [cluster_with("tez").defaults[name] for name in (CONTAINER, MASTER)] == [1024, 1024]
    assert cluster_with("mr").defaults[knobs.MR_MASTER.name] == 1536
    assert CONTAINER not in cluster_with("mr").defaults
    assert cluster_with("mr").key != cluster_with("tez").key


def test_tez_inherits_the_size_and_options_of_a_map_task(engine, cluster_with):
    cluster = cluster_with("tez", {knobs.MAP_OPTIONS: "-Dzone=eu -Xmx4g"})
    assert cluster.defaults[CONTAINER] == 5120
    assert (
        engine.render_settings({CONTAINER: 512}, cluster)[knobs.TEZ_OPTIONS]
        == "-Dzone=eu -XX:+ExitOnOutOfMemoryError -Xmx384m"
    )


def test_knobs_that_cannot_be_set_are_absent(cluster_with):
    pooled = {"hive.server2.tez.initialize.default.sessions": "true", "hive.server2.tez.default.queues": "etl"}
    assert MASTER not in cluster_with("tez", pooled).defaults
    secret = cluster_with("tez", {CONTAINER: 2048, knobs.TEZ_OPTIONS: "-Djavax.net.ssl.keyStorePassword=hunter2"})
    assert CONTAINER in secret.defaults
    assert "hunter2" not in str(secret.mask())
    for option in ("-Dfs.s3a.access.key=hunter2", "-Dpwd=hunter2", "-Dproxy=http://me:hunter2@proxy"):
        assert "hunter2" not in str(cluster_with("tez", {CONTAINER: 2048, knobs.TEZ_OPTIONS: option}).mask())
    with pytest.raises(DejavuError, match="Hive on spark"):
        cluster_with("spark")


@given(st.sampled_from(["tez", "mr"]), st.sampled_from([128, 1024]), st.data())
def test_any_subset_of_knobs_fits_its_containers(engine, cluster_with, execution_engine, step, data):
    cluster = cluster_with(execution_engine, GENEROUS | {knobs.ALLOCATION_STEP: step})
    ranges = {name: st.integers(engine.knobs[name].floor, default) for name, default in cluster.defaults.items()}
    values = data.draw(st.fixed_dictionaries({}, optional=ranges))
    settings = engine.render_settings(values, cluster)

    assert set(settings) <= {key for name in values for key in (name, *engine.knobs[name].rivals)}
    for knob, options in knobs.JAVA_OPTIONS.items():
        assert (knob.name in settings) == (options in settings)
        if knob.name in settings:
            container = int(settings[knob.name])
            heap = int(
                re.fullmatch(r"-server -XX:\+UseG1GC -XX:\+ExitOnOutOfMemoryError -Xmx(\d+)m", settings[options])[1]
            )
            assert container % step == 0 and values[knob.name] <= container < 4096
            assert heap <= container - 128
            if knob in (knobs.TEZ_CONTAINER, knobs.MAP_CONTAINER):
                sort = knobs.TEZ_SORT_BUFFER if execution_engine == "tez" else knobs.MR_SORT_BUFFER
                assert int(settings[sort]) + int(settings[MAP_JOIN]) / MB < 0.6 * heap


def test_a_smaller_container_leaves_joins_alone_where_they_fit(engine, cluster_with):
    settings = engine.render_settings({CONTAINER: 330}, cluster_with("tez"))
    assert settings[CONTAINER] == "384"
    assert MAP_JOIN not in settings
    assert int(settings[knobs.AGGREGATED_KEYS]) < 100_000


@pytest.mark.parametrize("values", [{CONTAINER: 384}, {knobs.TEZ_SPLIT.name: 200 * MB}])
def test_a_setup_that_spills_more_avoids_the_broken_sorter(engine, cluster_with, values):
    assert engine.render_settings(values, cluster_with("tez"))[knobs.TEZ_SORTER] == "LEGACY"
    mended = cluster_with("tez", {"system:java.class.path": "/opt/tez/tez-api-0.10.5.jar:/opt/hive/lib/a.jar"})
    assert knobs.TEZ_SORTER not in engine.render_settings(values, mended)
    assert engine.build_unset_statement(knobs.TEZ_SORTER).endswith("=PIPELINED")


def test_every_key_that_may_be_undefined_can_be_undone(engine):
    assert engine.build_unset_statement(knobs.TEZ_OPTIONS) == f"SET {knobs.TEZ_OPTIONS}="
    for key in (MASTER, knobs.TEZ_SORT_BUFFER, knobs.TEZ_BROADCAST_BUFFER, knobs.TEZ_SPLIT.name):
        assert re.fullmatch(rf"SET {key}=\d+", engine.build_unset_statement(key))


def test_a_plain_scan_needs_far_less_than_the_defaults(engine, cluster_with):
    profile = Profile(14, 30, 28, 1, shuffle_read_bytes=0, shuffle_write_bytes=1000, broadcast_bytes=0)
    setup = engine.compute_stage_setup(SCAN, profile, cluster_with("tez"))
    assert setup[CONTAINER].value <= 384 and setup[MASTER].value <= 384
    assert setup[knobs.TEZ_SPLIT.name].value == 250 * MB
    assert knobs.REDUCERS.name not in setup
    assert all(choice.reason for choice in setup.values())


def test_no_container_is_too_small_for_a_jvm(engine, cluster_with):
    settings = engine.render_settings(
        {CONTAINER: knobs.TEZ_CONTAINER.floor}, cluster_with("tez", {knobs.ALLOCATION_STEP: 1})
    )
    assert (settings[CONTAINER], settings[knobs.TEZ_OPTIONS]) == ("256", "-XX:+ExitOnOutOfMemoryError -Xmx128m")


@pytest.mark.parametrize(("rows", "row_bytes", "mb"), [(10**6, 40, 10), (10**6, 1000, 244), (1000, 1000, 10)])
def test_a_window_holds_only_so_many_rows(engine, cluster_with, rows, row_bytes, mb):
    stage = Stage("Reducer 2", {"PTF": 1}, GB, ("reduce",))
    profile = Profile(records_in=rows, shuffle_read_bytes=rows * row_bytes)
    assert f"{mb} MB for windows" in engine.compute_stage_setup(stage, profile, cluster_with("tez"))[CONTAINER].reason


@pytest.mark.parametrize(("role", "mb"), [("map", 300), ("reduce", 150)])
def test_a_container_has_room_for_the_values_that_an_aggregate_collects(engine, cluster_with, role, mb):
    stage = Stage("Vertex", {"GroupBy": 1, "CollectingAggregate": 1}, MB, (role,))
    profile = Profile(shuffle_write_bytes=20 * MB, shuffle_read_bytes=10 * MB)
    assert (
        f"{mb} MB for collected values"
        in engine.compute_stage_setup(stage, profile, cluster_with("tez"))[CONTAINER].reason
    )


def test_a_container_has_room_for_its_hash_tables(engine, cluster_with):
    setup = engine.compute_stage_setup(JOIN, Profile(cpu_seconds=9, broadcast_bytes=300 * MB), cluster_with("tez"))
    assert knobs.compute_heap_mb(knobs.TEZ_CONTAINER, setup[CONTAINER].value) * 2 / 3 > 300
    assert "hash tables" in setup[CONTAINER].reason
    assert setup[MAP_JOIN].value == 10_000_000


def test_a_hash_table_too_large_for_the_cluster_lowers_the_map_join_size(engine, cluster_with):
    setup = engine.compute_stage_setup(JOIN, Profile(cpu_seconds=9, broadcast_bytes=GB), cluster_with("tez"))
    assert setup[MAP_JOIN].value < 10_000_000


@pytest.mark.parametrize(
    ("stage", "profile"),
    [
        (SCAN, Profile(cpu_seconds=100, gc_seconds=70)),
        (Stage("Map 1", {"FileSink": 1, "ColumnarWriter": 1, "DynamicPartition": 1}, MB, ("map",)), Profile()),
        (Stage("Map 1", {"GroupBy": 1, "CollectingAggregate": 1}, MB, ("map",)), Profile()),
    ],
    ids=["thrashing", "a writer per partition", "collected values of unknown size"],
)
def test_stages_that_keep_the_clusters_container(engine, cluster_with, stage, profile):
    assert engine.compute_stage_setup(stage, profile, cluster_with("tez"))[CONTAINER].value == 1024


def test_an_alternative_that_never_ran_is_sized_from_the_plan(engine, cluster_with):
    setup = engine.compute_stage_setup(JOIN, Profile(), cluster_with("mr"))
    assert 600 < setup[knobs.MAP_CONTAINER.name].value < 1024
    assert not {knobs.MR_SPLIT.name, knobs.REDUCE_CONTAINER.name} & set(setup)


def test_reducers_follow_the_shuffle_and_local_work_gets_nothing(engine, cluster_with):
    profile = Profile(cpu_seconds=5, shuffle_read_bytes=GB)
    reducer = Stage("Reducer 2", {"GroupBy": 1}, GB, ("reduce",))
    assert engine.compute_stage_setup(reducer, profile, cluster_with("tez"))[knobs.REDUCERS.name].value == 16
    assert engine.compute_stage_setup(Stage("Stage-6", {"HashTableSink": 1}, MB, ()), profile, cluster_with("mr")) == {}
