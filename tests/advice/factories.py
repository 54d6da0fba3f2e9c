"""Tasks with made-up profiles, for what no small real run shows."""

import time
import uuid
from dataclasses import asdict, replace

from airflow_dejavu.engines.hive.configuration import _BUILT_IN
from airflow_dejavu.engines.hive.configuration import describe_cluster as describe_hive
from airflow_dejavu.engines.spark.knobs import describe_cluster as describe_spark
from airflow_dejavu.model import GB, MB, Endpoint, KnobRules, Profile, Request, Stage
from airflow_dejavu.store import Run, TaskRecord, Trial

SQL = "INSERT OVERWRITE TABLE daily SELECT k, count(*) FROM events GROUP BY k"
SCAN = Stage("Stage 1", {"Scan": 1, "Exchange": 1}, 10 * GB, ("worker",), tables=("db.events",))
REDUCE = Stage("Stage 2", {"HashAggregate": 1}, 10 * GB, ("worker", "reduce"), 0, ("db.events",), ("Stage 1",))
MAP = replace(SCAN, name="Map 1", roles=("map",))
HEALTHY = Profile(
    **{"tasks": 80, "task_seconds": 400, "cpu_seconds": 350, "records_in": 10**8, "largest_task_share": 0.02},
    **{"shuffle_read_bytes": GB, "shuffle_write_bytes": GB, "spill_bytes": 0, "peak_task_bytes": 100 * MB},
    **{"broadcast_bytes": 0, "result_bytes": 0, "input_files": 80, "slots": 8},
)
SPILLING = replace(HEALTHY, spill_bytes=80 * GB, peak_task_bytes=500 * MB, largest_task_share=1 / 80)


def create_spark_cluster(cores=4, memory="4g", **properties):
    given = {"spark.master": "yarn", "spark.executor.cores": str(cores), "spark.executor.memory": memory}
    return describe_spark(given | properties, "yarn", "4.0.0", True)


def create_tez_cluster():
    own = {"hive.execution.engine": "tez", "hive.tez.container.size": 1024, "hive.exec.reducers.max": 1009}
    own |= {"hive.auto.convert.join.noconditionaltask.size": 10**7, "yarn.scheduler.minimum-allocation-mb": 256}
    return describe_hive({key: str(value) for key, value in (_BUILT_IN | own).items()}, "hive:10000", "4.0.1")


def record_task(store, name, stages, cluster=None, sql=SQL, settings=(), released=(), tuned=None, runs=3, age_days=0):
    """`stages` pairs each with its profile. The script's last statement is the one that runs them."""
    cluster, (dag_id, task_id) = cluster or create_spark_cluster(), name.split(".", 1)
    ended, index, template = time.time() - age_days * 86400, sql.count(";"), uuid.uuid4().hex
    request = Request(sql, Endpoint("spark-sql", "spark"), dict(settings), rules=KnobRules(released=released))
    store.cache.register_cluster(cluster)
    store.tasks.save_record(
        TaskRecord(dag_id, task_id, cluster.key, template, request, "", ended, "apply", "miss", "", {})
    )
    profiles = {(index, stage.name): profile for stage, profile in stages if profile}
    store.cache.save_plans(cluster.key, template, {index: tuple(stage for stage, _ in stages)}, profiles, (), ended)
    for _ in range(runs):
        names = (uuid.uuid4().hex, dag_id, task_id, "", -1, 1, cluster.key, template)
        store.runs.add(run := Run(*names, [index], "miss", asdict(tuned) if tuned else {}, [], {}, True, ended, 120))
        store.runs.save_metrics(replace(run, metrics="collected", cost_gb_s=1200))
    return cluster.key, template


def record_trial(store, cluster, template, overrides, verdict="promoted"):
    now, endpoint = time.time(), Endpoint("spark-sql", "spark")
    store.trials.start(
        Trial(uuid.uuid4().hex, cluster, template, "dag", "task", endpoint, asdict(overrides), now, now, verdict)
    )
