from dataclasses import replace

import pytest

from airflow_dejavu.engines import load_engine
from airflow_dejavu.model import Cluster, Endpoint, KnobRules, Request, Stage
from airflow_dejavu.store import Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import look_up
from tests.support.offline import DRIVER, EXECUTOR, OVERWRITE, PARTITIONS, OfflineSpark

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
ALL_KNOBS = {EXECUTOR, DRIVER, PARTITIONS}
APPEND = "INSERT INTO daily SELECT k, count(*) FROM events GROUP BY k"


def look_up_sql(store, sql=OVERWRITE, settings=(), **cluster):
    spark = OfflineSpark(**cluster)
    return look_up(store, spark.create_context(store, sql, **dict(settings)), lambda: spark)


def test_an_empty_cache_misses(store):
    assert str(look_up_sql(store)) == "dejavu miss: 2 of 2 stages have no setup; running untuned"


def test_a_borrowed_setup_keeps_a_wider_margin_and_says_why(cached):
    decision = look_up_sql(cached)

    assert decision.composition.overrides.launch == {EXECUTOR: "704m", DRIVER: "640m", PARTITIONS: "4"}
    assert str(decision).startswith(f"dejavu hit: all 2 stages are cached; set {EXECUTOR}=704m (test), ")


def test_a_known_template_is_not_planned_again_whatever_its_literals(cached):
    look_up_sql(cached, f"{OVERWRITE} HAVING k > 1")
    spark = OfflineSpark()

    decision = look_up(
        cached, spark.create_context(cached, f"-- again\n{OVERWRITE.lower()}  having k > 2027;"), lambda: spark
    )

    assert (decision.outcome, spark.executed) == ("hit", [])


@pytest.mark.parametrize(
    ("cluster", "outcome", "executor"),
    [
        ({"size": "800.0 MiB"}, "hit", "1920m"),
        ({"size": "1000.0 MiB"}, "hit", "2304m"),
        ({"size": "9.0 GiB"}, "hit", None),
        ({"size": "20.0 MiB"}, "hit", "704m"),
        ({"extra": "Filter"}, "hit", "704m"),
        ({"size": "20.0 GiB"}, "miss", None),
        ({"size": "8.0 EiB"}, "miss", None),
        ({"extra": "Sort"}, "miss", None),
        ({"properties": {"spark.executor.cores": "8"}}, "miss", None),
    ],
)
def test_setups_reach_near_signatures_rescaled_and_never_above_the_clusters_own(cached, cluster, outcome, executor):
    decision = look_up_sql(cached, **cluster)

    assert (decision.outcome, decision.composition.overrides.launch.get(EXECUTOR)) == (outcome, executor)


@pytest.mark.parametrize(
    ("sql", "settings", "knobs"),
    [
        (OVERWRITE, {EXECUTOR: "3g"}, {DRIVER, PARTITIONS}),
        (f"SET {PARTITIONS}=50; {OVERWRITE}", {}, {EXECUTOR, DRIVER}),
        (f"set mapred.reduce.tasks = 50; {OVERWRITE}", {}, {EXECUTOR, DRIVER}),
        # Rows that depend on how data is split.
        ("INSERT OVERWRITE TABLE daily SELECT k, rand(7) FROM events", {}, {EXECUTOR, DRIVER}),
        ("SELECT k FROM events TABLESAMPLE (1 PERCENT)", {}, {EXECUTOR, DRIVER}),
        ("SELECT monotonically_increasing_id() FROM events", {}, {EXECUTOR, DRIVER}),
        (f"{OVERWRITE}; BEGIN INSERT INTO picked SELECT rand(7)", {}, set()),
        # Only an aborted job shows that these have not committed, and a driver that ends shows nothing.
        (APPEND, {}, {EXECUTOR, PARTITIONS}),
        (f"{APPEND}; {OVERWRITE.replace('daily', 'weekly')}", {}, {EXECUTOR, PARTITIONS}),
        (f"DELETE FROM daily WHERE k = 1; {APPEND}", {}, {EXECUTOR, PARTITIONS}),
        (f"INSERT INTO audit VALUES (1); {OVERWRITE}; ALTER TABLE daily RENAME TO old", {}, {EXECUTOR, PARTITIONS}),
        (f"LOAD DATA INPATH '/landing' INTO TABLE events; {OVERWRITE}", {}, {EXECUTOR, PARTITIONS}),
        (f"DROP TABLE IF EXISTS old; {OVERWRITE}; ANALYZE TABLE daily COMPUTE STATISTICS", {}, ALL_KNOBS),
        # A launch setting reaches every statement, and one of these could not be resumed.
        (f"{OVERWRITE}; INSERT OVERWRITE TABLE events SELECT k FROM a_view_of_events", {}, set()),
        (f"{OVERWRITE}; CALL system.rewrite_data_files('daily')", {}, set()),
        (f"SET VAR latest = (SELECT max(k) FROM events); {OVERWRITE}", {}, set()),
        (f"SET mapreduce.fileoutputcommitter.algorithm.version=2; {APPEND}", {}, set()),
        # Rows that depend on arrival order.
        (f"{OVERWRITE} ORDER BY 2 LIMIT 5", {}, set()),
        ("INSERT OVERWRITE TABLE p95 SELECT k, percentile_approx(ms, 0.95) FROM events GROUP BY k", {}, set()),
    ],
)
def test_the_authors_keys_and_the_two_limits_hold_for_any_setup(cached, sql, settings, knobs):
    assert set(look_up_sql(cached, sql, settings).composition.overrides.launch) == knobs


def get_knob_names(context, template=None, index=0):
    return {knob.name for knob in context.get_allowed_knobs(template or Template())[index]}


def create_hive_context(store, sql, channel="hiveserver2", rules=None, **cluster):
    hive, server = load_engine("hive"), OfflineSpark()
    server.identify = lambda: (hive, Cluster("hive", "4", "offline", dict.fromkeys(hive.knobs, 1024), **cluster))
    return TuningContext.from_server(Request(sql, Endpoint(channel, "hive"), rules=rules or KnobRules()), server, store)


def test_an_append_gets_nothing_where_its_tasks_run_in_the_driver(store):
    spark = OfflineSpark(properties={"spark.master": "local[2]"})

    assert [get_knob_names(spark.create_context(store, sql)) for sql in (APPEND, OVERWRITE)] == [
        set(),
        {DRIVER, PARTITIONS},
    ]


@pytest.mark.parametrize(
    "committer",
    [
        {"spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "2"},
        {"spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version.emr_internal_use_only.EmrFileSystem": "2"},
        {"spark.sql.parquet.fs.optimized.committer.optimization-enabled": "true"},
    ],
)
def test_an_append_gets_nothing_where_a_failed_job_can_leave_rows(store, committer):
    spark = OfflineSpark(properties=committer)

    assert [get_knob_names(spark.create_context(store, sql)) for sql in (APPEND, OVERWRITE)] == [set(), ALL_KNOBS]


@pytest.mark.parametrize(
    ("prefix", "properties", "knobs"),
    [
        ("", {}, set()),
        (f"SET {OVERWRITE_MODE}=DYNAMIC;", {}, {EXECUTOR, PARTITIONS}),
        ("", {OVERWRITE_MODE: "dynamic"}, {EXECUTOR, PARTITIONS}),
        (f"SET {OVERWRITE_MODE}=static;", {OVERWRITE_MODE: "dynamic"}, set()),
    ],
)
def test_an_overwrite_that_reads_its_target_is_tuned_only_where_a_failure_keeps_the_target(
    store, prefix, properties, knobs
):
    context = OfflineSpark(properties=properties).create_context(
        store, f"{prefix} INSERT OVERWRITE t SELECT k + 1, d FROM t"
    )

    assert get_knob_names(context, index=len(context.script.statements) - 1) == knobs


def test_a_plan_of_an_earlier_release_gets_nothing_until_it_is_planned_again(cached):
    spark = OfflineSpark()
    context = spark.create_context(cached)
    plans = look_up(cached, context, lambda: spark).template.plans
    outdated = {0: tuple(replace(stage, sink=None) for stage in plans[0])}
    cached.cache.save_plans(context.cluster.key, context.template, outdated, {}, (), 1e10)

    assert "its next run plans it again; running untuned" in str(look_up(cached, context))
    assert set(look_up(cached, context, lambda: spark).overrides.launch) == ALL_KNOBS


@pytest.mark.parametrize(("source", "expected"), [("events", False), ("a_view", True)])
def test_a_view_can_hide_that_rows_depend_on_arrival_order(store, source, expected):
    plan = (Stage("Stage 1", {"Scan": 1}, 1, tables=("default.events",), order_dependent=True),)

    assert (
        OfflineSpark().create_context(store, f"SELECT k FROM {source}").needs_own_trial(Template({0: plan})) is expected
    )


@pytest.mark.parametrize(
    ("sql", "template"),
    [
        ("SELECT rand(7) FROM events", Template()),
        ("SELECT k FROM events", Template(memory_only=True, output_differed=True)),
    ],
)
def test_a_hive_container_is_left_alone_where_it_could_change_rows(store, sql, template):
    allowed = get_knob_names(create_hive_context(store, sql), template)

    assert allowed == {"tez.am.resource.memory.mb", "yarn.app.mapreduce.am.resource.mb", "mapreduce.reduce.memory.mb"}


@pytest.mark.parametrize(("channel", "has_container"), [("hiveserver2", True), ("hive-cli", False)])
def test_a_session_that_survives_need_not_be_rebuildable(store, channel, has_container):
    sql = "CREATE TEMPORARY TABLE c AS SELECT k FROM t; TRUNCATE TABLE t; INSERT INTO t SELECT k FROM c"

    allowed = get_knob_names(create_hive_context(store, sql, channel), index=2)

    assert ("hive.tez.container.size" in allowed, "tez.am.resource.memory.mb" in allowed) == (has_container, False)


@pytest.mark.parametrize("has_yarn_url", [True, False])
def test_mapreduce_gets_less_memory_only_if_yarn_can_be_asked_about_kills(store, has_yarn_url):
    context = create_hive_context(store, OVERWRITE, rules=KnobRules(has_yarn_url=has_yarn_url), reports_kills=False)

    assert ("mapreduce.map.memory.mb" in get_knob_names(context)) is has_yarn_url
    assert ("yarn_url" in context.find_resume_obstacle(Template())) is not has_yarn_url


def test_planning_executes_session_state_and_never_a_write(store):
    spark = OfflineSpark()
    sql = "USE sales; SET spark.sql.cbo.enabled=true; DROP TABLE old; CREATE TEMPORARY VIEW v AS SELECT 1; "
    sql += f"{APPEND}; MSCK REPAIR TABLE daily"

    look_up(store, spark.create_context(store, sql), lambda: spark)

    state = ["USE `default`", "USE sales", "SET spark.sql.cbo.enabled=true", "CREATE TEMPORARY VIEW v AS SELECT 1"]
    assert spark.executed == [*state, f"EXPLAIN COST {APPEND}"]
