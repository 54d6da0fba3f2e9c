"""Makes statements of a tuned script fail on a real engine, and compares the outcome with the stock operator's."""

import os
import random
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pendulum

from airflow_dejavu.engines import load_engine
from airflow_dejavu.provider.host import AirflowHost
from tests.support.channels import create_database_name
from tests.support.tasks import allow_planning, execute_operator, plan_only, promote_values

TABLES = {"a": [1, 2], "b": [3], "source": [9], "stage": [], "p": None}


class Query(NamedTuple):
    """A statement that ends in a query of `expression` over `table`, and so can be made to fail."""

    prefix: str
    table: str
    expression: str = "n"


class Outcome(NamedTuple):
    value: object  # the XCom
    error: Exception | None
    warnings: list
    runs: list


def generate_script(seed, engine_name, block_count=3):
    """Each block changes rows in a way that a second execution, or none, would show."""
    generator, steps = random.Random(seed), ["SET hivevar:step=7"]
    for number in range(block_count):
        table, other = generator.sample(["a", "b"], 2)
        helper = f"helper_{number}"
        if engine_name == "spark":
            define = f"CREATE TEMPORARY VIEW {helper} AS SELECT n + ${{step}} AS n FROM {other}"
            session_block = [define, Query(f"INSERT INTO {table}", helper)]
        else:
            define = f"CREATE TEMPORARY MACRO {helper}(x INT) x + ${{step}}"
            session_block = [define, Query(f"INSERT INTO {table}", other, f"{helper}(n)")]
        blocks = [
            [Query(f"INSERT INTO {table}", other, "n + ${step}")],
            [Query(f"INSERT OVERWRITE TABLE {table}", other, "n + 1")],
            [f"TRUNCATE TABLE {table}", Query(f"INSERT INTO {table}", "source")],
            [Query("INSERT OVERWRITE TABLE stage", table, "n + 1"), Query(f"INSERT OVERWRITE TABLE {table}", "stage")],
            [
                f"ALTER TABLE p ADD PARTITION (d = '{number}')",
                Query(f"INSERT INTO p PARTITION (d = '{number}')", table),
            ],
            [
                Query(f"CREATE TABLE new_{number} AS", table, "n + 2"),
                f"ALTER TABLE {table} RENAME TO old_{number}",
                f"ALTER TABLE new_{number} RENAME TO {table}",
            ],
            session_block,
        ]
        steps += generator.choice(blocks)
    return steps


def get_query_indexes(steps):
    return [index for index, step in enumerate(steps) if isinstance(step, Query)]


@dataclass
class TunedScript:
    """A script whose every stage has `channel.small_setup` in the cache, before each run."""

    channel: object
    steps: list
    home: Path

    def render_statements(self, database, failing_index=None):
        statements = [*self.channel.preamble, f"USE {database}"]
        for index, step in enumerate(self.steps):
            if isinstance(step, Query):
                query = self.channel.build_query(step.table, index == failing_index, step.expression)
                step = f"{step.prefix} {query}"
            statements.append(step.replace("{database}", database))
        return statements

    def get_statement_number(self, step_index):
        return len(self.channel.preamble) + step_index + 2

    def run_statements(self, statements, is_tuned=True, **options):
        """`options` are those of [dejavu]."""
        task, value, error = self.channel.create_task(statements, is_tuned), None, None
        with tempfile.TemporaryDirectory(prefix="dejavu-resume-") as directory:
            shutil.copytree(self.home, Path(directory, "home"))
            with use_home(self.channel, Path(directory, "home"), **options):
                try:
                    value = execute_operator(task, logical_date=pendulum.datetime(2027, 1, 1))
                except Exception as raised:  # noqa: BLE001 - whatever it is, the task has failed
                    error = raised
                return Outcome(
                    value, error, task.logged.get_own_lines("warning"), AirflowHost().store().runs.find()[1:]
                )


@contextmanager
def use_home(channel, home, **options):
    options = {"lookup_timeout_seconds": 120} | options  # a look-up that gives up would hide the case under test
    settings = {f"AIRFLOW__DEJAVU__{name.upper()}": str(value) for name, value in options.items()}
    with mock.patch.dict(os.environ, channel.env | settings, AIRFLOW_HOME=str(home)):
        yield


@contextmanager
def tune_script(channel, steps, tables=TABLES, setup=None, **options):
    with tempfile.TemporaryDirectory(prefix="dejavu-resume-") as home:
        script, database = TunedScript(channel, steps, Path(home)), create_database_name()
        channel.prepare_planning(database, tables)
        with use_home(channel, home, **options), plan_only(), allow_planning():
            execute_operator(
                channel.create_task(script.render_statements(database)), logical_date=pendulum.datetime(2027, 1, 1)
            )
            store = AirflowHost().store()
            promote_values(store, load_engine(channel.engine_name), store.runs.find()[0], setup or channel.small_setup)
        yield script


def find_harms(channel, steps, failing_indexes, tables=TABLES):
    """For each of `failing_indexes`, how the tuned task differed from the stock one when that step failed, or None."""
    names = [create_database_name() for _ in range(len(failing_indexes) + 1)]
    channel.create_databases(names, tables)
    with tune_script(channel, steps, tables) as script:
        stock = script.run_statements(script.render_statements(names[0]), is_tuned=False)
        assert stock.error is None, stock.error
        outcomes = []
        for name, index in zip(names[1:], failing_indexes, strict=True):
            outcomes.append(outcome := script.run_statements(script.render_statements(name, index)))
            symptom = f"statement {script.get_statement_number(index)} of the tuned run ran out of memory"
            assert outcome.error or symptom in " ".join(outcome.warnings), f"step {index} did not fail: {outcome}"
    expected, *databases = channel.read_databases(names)
    return [_describe_harm(*pair, stock.value, expected) for pair in zip(outcomes, databases, strict=True)]


def _describe_harm(outcome, tables, stock_value, stock_tables):
    if outcome.error:
        return f"it failed: {outcome.warnings} {str(outcome.error)[-1500:]}"
    if tables != stock_tables:
        return f"it left {tables}, not {stock_tables}"
    return None if outcome.value == stock_value else f"it returned {outcome.value}, not {stock_value}"
