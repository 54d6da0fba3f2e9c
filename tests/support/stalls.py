"""Stalls, and failures around a statement's commit. Each function returns the harm done, or None."""

import tempfile
import threading
from contextlib import contextmanager, suppress

import psutil

from airflow_dejavu.engines.hive.knobs import MAP_CONTAINER
from airflow_dejavu.engines.spark.knobs import DRIVER_MEMORY
from tests.support.channels import create_database_name
from tests.support.resume import tune_script

SMALL_MAPS = {MAP_CONTAINER.name: 512}
TRUSTED = {"trusted_functions": "java_method"}
# More than the old generation of the smallest heap holds, and less than the whole of it.
_LIVE_MB = {"spark": 330, "hive": 62}


def find_harm_of_stall(channel, jar, prefix="INSERT INTO"):
    return _find_harm_of_call(channel, jar, prefix, "'churn', {} + 0 * n", 1, _LIVE_MB[channel.engine_name])


def find_harm_of_hang(channel, jar, prefix="INSERT INTO"):
    """For a Thrift Server, whose heap is not ours to set."""
    with tempfile.TemporaryDirectory() as directory:
        return _find_harm_of_call(channel, jar, prefix, "'hangOnce', concat('{}', n)", "", f"{directory}/")


def _find_harm_of_call(channel, jar, prefix, arguments, usual_value, stalling_value):
    """The statement before the stalled one appends, so it shows if it is executed again."""
    tables, database = {"a": [1], "b": []}, create_database_name()
    query = f"SELECT n + cast(java_method('Faults', {arguments}) AS int) AS n FROM a WHERE n = 1"
    call = f"{prefix} b SELECT n FROM ({query}) called GROUP BY n"
    steps = [f"ADD JAR {jar}", "INSERT INTO a SELECT n + 1 FROM a", "TRUNCATE TABLE b", call.format(usual_value)]
    channel.create_databases([database], tables)
    channel.add_jar_for_planning(jar)
    with tune_script(channel, steps, tables, **TRUSTED) as script:
        statements = [*script.render_statements(database)[:-1], call.format(stalling_value)]
        outcome = script.run_statements(statements, stall_grace_seconds=channel.stall_grace_seconds, **TRUSTED)
    return _check_outcome(channel, database, outcome, "stalled", {"a": [("1",), ("2",)], "b": [("1",)]})


def find_harm_of_driver_exit(channel, jar, point):
    """`point` is before, during or after the commit of an overwrite that writes two files."""
    tables, database = {"a": [1, 2], "b": [7]}, create_database_name()
    steps = ["INSERT OVERWRITE TABLE b SELECT n + 1 FROM a"]
    channel.create_databases([database], tables)
    conf = {"fs.file.impl": "HungryFileSystem", "fs.hungry.point": point, "fs.hungry.directory": f"{database}.db/b"}
    conf = {f"spark.hadoop.{key}": value for key, value in conf.items()}
    spark_jars = f"{channel.env['SPARK_HOME']}/jars/*"
    conf |= {f"spark.{role}.extraClassPath": f"{spark_jars}:{jar}" for role in ("driver", "executor")}
    original_conf, channel.conf = channel.conf, channel.conf | conf
    try:
        with tune_script(channel, steps, tables, {DRIVER_MEMORY.name: DRIVER_MEMORY.floor}) as script:
            outcome = script.run_statements(script.render_statements(database))
    finally:
        channel.conf = original_conf
    expected = {"a": [("1",), ("2",)], "b": [("2",), ("3",)]}
    return _check_outcome(channel, database, outcome, "ran out of memory", expected)


def find_harm_of_statistics_failure(channel):
    """On MapReduce, a job gathers an append's statistics after its rows have been moved to the target."""
    tables, database = {"a": [1, 2], "b": []}, create_database_name()
    channel.create_databases([database], tables)
    directory = channel.cluster.directory / "warehouse" / f"{database}.db" / "b"
    steps = ["SET hive.execution.engine=mr", "SET mapreduce.map.maxattempts=1"]
    steps += ["INSERT INTO b SELECT n FROM a GROUP BY n", "SELECT n FROM b"]
    with tune_script(channel, steps, tables, SMALL_MAPS) as script, _kill_tasks_when(lambda: any(directory.glob("0*"))):
        outcome = script.run_statements(script.render_statements(database))
    rows = [("1",), ("2",)]
    return _check_outcome(channel, database, outcome, "its rows are in its target", {"a": rows, "b": rows})


@contextmanager
def _kill_tasks_when(condition):
    """Those of our own cluster's MapReduce tasks that run while `condition` holds."""
    finished = threading.Event()

    def watch():
        while not finished.wait(0.1):
            for process in psutil.Process().children(recursive=True) if condition() else ():
                with suppress(psutil.Error):
                    if process.name() == "java" and "org.apache.hadoop.mapred.YarnChild" in process.cmdline():
                        process.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _check_outcome(channel, database, outcome, symptom, expected):
    if outcome.error:
        return f"it failed: {outcome.warnings} {str(outcome.error)[-1500:]}"
    assert symptom in " ".join(outcome.warnings), f"the fault did not strike: {outcome}"
    [tables] = channel.read_databases([database])
    return None if tables == expected else f"it left {tables}"
