import json

import pytest

from airflow_dejavu.errors import PlanUnavailableError
from airflow_dejavu.signature import compute_signature


@pytest.fixture
def stages(engine, recorded):
    return lambda name: {stage.name: stage for stage in engine.parse_plan(recorded(f"{name}.json"))}


def test_first_job_of_q1_has_the_papers_signature(stages):
    first = next(iter(stages("mr-q1").values()))
    assert str(compute_signature(first)) == "<9; FileSink:1, Filter:1, GroupBy:2, ReduceSink:1, Select:2, TableScan:1>"
    assert first.roles == ("map", "reduce")


def test_a_later_job_is_sized_by_the_tables_behind_it(stages):
    plan = stages("mr-q1")
    assert plan["Stage-2"].input_bytes == plan["Stage-1"].input_bytes


def test_alternatives_of_a_conditional_task_are_stages_and_count_their_tables_once(stages):
    plan = stages("mr-q14")
    local, map_join, common_join, last = (plan[f"Stage-{number}"] for number in (6, 4, 1, 2))
    assert (local.roles, map_join.roles) == ((), ("map",))
    assert "HashTableSink" in local.operators and "MapJoin" in map_join.operators and "Join" in common_join.operators
    assert map_join.held_bytes == local.input_bytes > 0 == common_join.held_bytes
    assert map_join.input_bytes == common_join.input_bytes == last.input_bytes


def test_a_tez_map_join_holds_its_broadcast_input(stages):
    plan = stages("tez-q12")
    assert {name: stage.roles for name, stage in plan.items()} == {
        "Map 1": ("map",),
        "Map 4": ("map",),
        "Reducer 2": ("reduce",),
        "Reducer 3": ("reduce",),
    }
    assert plan["Map 1"].held_bytes == plan["Map 4"].input_bytes < plan["Map 1"].input_bytes
    assert plan["Reducer 2"].held_bytes == 0


def test_a_tez_union_is_no_stage_but_passes_on_both_inputs(stages):
    plan = stages("tez-union")
    assert set(plan) == {"Map 1", "Map 4", "Reducer 3"}
    assert plan["Reducer 3"].input_bytes == plan["Map 1"].input_bytes + plan["Map 4"].input_bytes


def test_what_follows_a_mapreduce_union_is_counted_once(stages):
    [job] = stages("mr-union").values()
    assert [job.operators[name] for name in ("TableScan", "Union", "ReduceSink")] == [2, 1, 1]


def test_a_multi_insert_counts_its_sinks_by_kind(stages):
    operators = stages("tez-multi-insert")["Map 1"].operators
    assert [operators[name] for name in ("FileSink", "ColumnarWriter", "DynamicPartition")] == [2, 1, 1]


def test_vertices_in_llap_have_no_say_in_containers(engine, recorded):
    plan = engine.parse_plan(recorded("tez-q12.json").replace('"vectorized"', '"vectorized, llap"'))
    assert {stage.roles for stage in plan} == {()}


def build_one_vertex_plan(scan):
    vertex = {"Map Operator Tree:": [{"TableScan": scan}]}
    return {
        "STAGE DEPENDENCIES": {"Stage-1": {"ROOT STAGE": "TRUE"}, "Stage-0": {"DEPENDENT STAGES": "Stage-1"}},
        "STAGE PLANS": {
            "Stage-1": {"Tez": {"DagName:": "", "Vertices:": {"Map 1": vertex}}},
            "Stage-0": {"Fetch Operator": {"limit:": "-1", "Processor Tree:": {"ListSink": {}}}},
        },
    }


SINK = {"File Output Operator": {"compressed:": "false", "table:": {"serde:": "LazySimpleSerDe"}}}
STATISTICS = {"Statistics:": "Num rows: 9 Data size: 4200 Basic stats: COMPLETE Column stats: NONE"}


@pytest.mark.parametrize(
    "document",
    [
        build_one_vertex_plan({"alias:": "s", **STATISTICS, "children": {"Select Operator": {"children": SINK}}}),
        build_one_vertex_plan(
            {"alias:": "s", **STATISTICS, "OperatorId:": "TS_0", "children": [{"Select Operator": {}}, SINK]}
        ),
        {
            "optimizedSQL": "SELECT `a`\nFROM `shop`.`sales`",
            **build_one_vertex_plan(
                {"alias:": "s", "database:": "shop", "table:": "sales", "columns:": ["a"], **STATISTICS}
                | {"OperatorId:": "TS_0", "children": {"Select Operator": {"OperatorId:": "SEL_1", "children": SINK}}}
            ),
        },
    ],
    ids=["without operator ids", "as Hive 2.3, with only an alias", "as Hive 3.1"],
)
def test_plans_of_older_versions(engine, document):
    assert [str(compute_signature(stage)) for stage in engine.parse_plan(json.dumps(document))] == [
        "<3; FileSink:1, Select:1, TableScan:1>"
    ]


def test_a_query_that_only_fetches_runs_on_no_worker(engine):
    fetch = {"Processor Tree:": {"TableScan": {"alias:": "s", **STATISTICS, "children": {"ListSink": {}}}}}
    [stage] = engine.parse_plan(json.dumps({"STAGE PLANS": {"Stage-0": {"Fetch Operator": fetch}}}))
    assert (stage.roles, stage.input_bytes) == ((), 4200)


@pytest.mark.parametrize(
    "saved",
    [
        lambda plan: f'INFO  : Compiling {{"x"\n+----+\n| Explain |\n+----+\n| {plan} |\n+----+\n1 row selected',
        lambda plan: 'Explain\n"' + plan.replace('"', '""') + '"\n',
        lambda plan: f"'Explain'\n'{plan}'\n",
        lambda plan: f"OK\n{json.dumps(json.loads(plan), indent=2)}\nTime taken: 1 seconds",
    ],
    ids=["table", "csv2", "csv", "indented"],
)
def test_output_as_clients_save_it(engine, recorded, saved):
    plan = recorded("tez-q12.json").strip()
    assert engine.parse_plan(saved(plan)) == engine.parse_plan(plan)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("Error: Error while compiling statement: FAILED: SemanticException Table not found 'x'", "Table not found"),
        ("STAGE DEPENDENCIES:\n  Stage-1 is a root stage", "EXPLAIN FORMATTED"),
        ('| {"STAGE PLANS":{"Stage-1":{"Tez":{"Verti |', "no complete plan"),
        ("", "no complete plan"),
        ('{"STAGE PLANS": {"Stage-1": {"Tez": 3}}}', "not shaped"),
        ('{"STAGE PLANS": {"Stage-1": {"Spark": {}}}}', "Hive on Spark"),
    ],
)
def test_output_without_a_plan(engine, output, reason):
    with pytest.raises(PlanUnavailableError, match=reason):
        engine.parse_plan(output)


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("tez-q12", {"Map 4": (), "Map 1": ("Map 4",), "Reducer 2": ("Map 1",), "Reducer 3": ("Reducer 2",)}),
        ("tez-union", {"Map 1": (), "Map 4": (), "Reducer 3": ("Map 1", "Map 4")}),
        ("mr-q14", {"Stage-6": (), "Stage-4": ("Stage-6",), "Stage-1": (), "Stage-2": ("Stage-1", "Stage-4")}),
    ],
)
def test_a_stage_names_those_it_reads_through_unions_and_conditional_tasks(stages, name, edges):
    assert {stage.name: stage.upstream for stage in stages(name).values()} == edges
