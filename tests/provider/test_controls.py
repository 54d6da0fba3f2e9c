"""Modes, rules, the cluster policy and notifiers, as a DAG's author meets them."""

import gc
import textwrap

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.providers.apache.spark.hooks.spark_sql import SparkSqlHook
from airflow.sdk import DAG, BaseNotifier, TaskGroup

from airflow_dejavu import TunedSparkSqlOperator, profiling_dag
from airflow_dejavu.provider import policy
from airflow_dejavu.store import Event
from tests.support.offline import EXECUTOR, OVERWRITE, PLAN, SPARK
from tests.support.tasks import execute_operator, promote_values

STOCK_DAG = f"""
    from airflow.providers.apache.hive.operators.hive import HiveOperator
    from airflow.providers.apache.spark.operators.spark_sql import SparkSqlOperator
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    from airflow.sdk import DAG

    class Own(SparkSqlOperator): ...

    with DAG("stock"):
        SparkSqlOperator(task_id="plain", sql={OVERWRITE!r})
        SparkSqlOperator.partial(task_id="mapped").expand(sql=[{OVERWRITE!r}])
        Own(task_id="subclass", sql={OVERWRITE!r})
        HiveOperator(task_id="hive", hql="SELECT 1")
        SQLExecuteQueryOperator(task_id="sql", sql="SELECT 1")
"""


def get_modes(store):
    return {record.task_id: record.mode for record in store.tasks.find()}


def make_it_a_hit(store, operator):
    execute_operator(operator)
    [run] = store.runs.find()
    plans = {0: SPARK.parse_plan(PLAN.format(size="200.0 MiB", extra="Project"))}
    store.cache.save_plans(run.cluster, run.template, plans, {}, SPARK.heavy_operators, 1e10)
    promote_values(store, SPARK, run, {EXECUTOR: 300})


def test_the_nearest_mode_wins(calls, store, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DEJAVU__MODE", "Off")
    tasks = [TunedSparkSqlOperator(task_id="global", sql=OVERWRITE)]
    with DAG("dag", default_args={"dejavu_mode": "observe"}):
        tasks.append(TunedSparkSqlOperator(task_id="dag", sql=OVERWRITE))
        tasks.append(TunedSparkSqlOperator(task_id="task", sql=OVERWRITE, dejavu_mode="apply"))
        with TaskGroup("group", default_args={"dejavu_mode": "off"}):
            tasks.append(TunedSparkSqlOperator(task_id="task", sql=OVERWRITE))
        mapped = TunedSparkSqlOperator.partial(task_id="mapped", dejavu_mode="apply").expand(sql=[OVERWRITE])

    for task in [*tasks, mapped.unmap({"sql": OVERWRITE})]:
        execute_operator(task)

    assert get_modes(store) == {"dag": "observe", "task": "apply", "mapped": "apply"}
    assert len(calls()) == 5


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"dejavu_mode": "of"}, "dejavu_mode must be one of off, observe, apply, not 'of'"),
        ({"dejavu_pin": {EXECUTOR: "2g"}}, "whole numbers, with memory in MB"),
        ({"dejavu_exclude": "spark.executor.memroy"}, f"did you mean {EXECUTOR}?"),
    ],
)
def test_a_mistake_is_named_and_the_task_runs_as_stock(calls, options, complaint):
    operator = TunedSparkSqlOperator(task_id="task", sql=OVERWRITE, **options)

    execute_operator(operator)

    assert complaint in operator.logged.get_own_lines("warning")[0]
    assert "--conf" not in calls()[0]


def test_a_released_flag_is_overridden(calls, store):
    operator = TunedSparkSqlOperator(task_id="task", sql=OVERWRITE, executor_memory="9g", dejavu_release=[EXECUTOR])
    make_it_a_hit(store, operator)

    execute_operator(operator)

    assert calls()[-1][-2:] == ["--executor-memory", "512m"]


def test_a_stalled_process_is_ended_and_started_again_untuned(calls, store, monkeypatch):
    operator = TunedSparkSqlOperator(task_id="task", sql=OVERWRITE, retries=0)
    make_it_a_hit(store, operator)
    monkeypatch.setenv("AIRFLOW__DEJAVU__STALL_GRACE_SECONDS", "2")
    monkeypatch.setenv("SLEEP_IF_TUNED", "60")

    execute_operator(operator)

    assert [f"{EXECUTOR}=512m" in arguments for arguments in calls()] == [False, True, False]
    assert "spark.executor.extraJavaOptions=-XX:+ExitOnOutOfMemoryError" in calls()[1]


def test_the_garbage_collector_is_on_again_when_the_query_runs(calls, monkeypatch):
    collecting = []
    monkeypatch.setattr(SparkSqlHook, "run_query", lambda hook: collecting.append(gc.isenabled()))

    execute_operator(TunedSparkSqlOperator(task_id="task", sql=OVERWRITE))

    assert collecting == [True]


@pytest.fixture
def stock_tasks(tmp_path, monkeypatch):
    def load_tasks(**options):
        for name, value in options.items():
            monkeypatch.setenv(f"AIRFLOW__DEJAVU__{name.upper()}", value)
        policy._create_tuned_subclass.cache_clear()
        (tmp_path / "stock.py").write_text(textwrap.dedent(STOCK_DAG))
        bag = DagBag(tmp_path / "stock.py")
        assert not bag.import_errors
        tasks = bag.dags["stock"].task_dict
        return tasks | {"mapped": tasks["mapped"].unmap({"sql": OVERWRITE})}

    yield load_tasks
    policy._create_tuned_subclass.cache_clear()


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ({}, None),
        ({"cover_stock_operators": "perhaps"}, None),
        ({"cover_stock_operators": "True"}, "observe"),
        ({"cover_stock_operators": "True", "stock_mode": "apply"}, "apply"),
        ({"cover_stock_operators": "True", "stock_mode": "apply", "mode": "off"}, None),
    ],
)
def test_the_policy_covers_stock_operators_once_asked_and_starts_by_observing(calls, store, stock_tasks, options, mode):
    tasks = stock_tasks(**options)

    for name in ("plain", "mapped", "subclass"):
        execute_operator(tasks[name])

    assert get_modes(store) == (dict.fromkeys(("plain", "mapped"), mode) if mode else {})
    assert len(calls()) == 3


def test_a_covered_task_keeps_its_type_and_takes_its_mode_from_params(calls, store, stock_tasks):
    tasks = stock_tasks(cover_stock_operators="true")

    execute_operator(tasks["plain"], params={"dejavu_mode": "apply"})

    assert get_modes(store) == {"plain": "apply"}
    assert [(tasks[name].task_type, tasks[name].dejavu_covered) for name in ("hive", "sql")] == [
        ("HiveOperator", True),
        ("SQLExecuteQueryOperator", True),
    ]


def test_a_notifier_hears_of_each_changed_plan_once(airflow_home, store):
    heard = []

    class Notifier(BaseNotifier):
        template_fields = ("text",)
        text = "{{ dejavu_message }}"

        def notify(self, context):
            heard.append(self.text)

    store.events.add(Event("plan changed", "+ {{ 1 + 1 }}", dag_id="sales", task_id="daily"))
    store.events.add(Event("paused", "all tuning"))
    dag = profiling_dag(notifiers=[Notifier()])

    for _ in range(2):
        execute_operator(dag.task_dict["announce"], dag=dag)

    assert heard == ["sales.daily: plan changed\n+ {{ 1 + 1 }}"]
