"""A store with some of everything, filled by the real loop on scripted measurements."""

import shutil
import time
from dataclasses import replace

import pytest

from airflow_dejavu.model import Task
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Event, Store, TrialRequest
from airflow_dejavu.store.tasks import get_task_key
from tests.tuning.test_nights import Warehouse

MARKUP = "</pre></title></svg><img src=x onerror=alert(1)><script>alert(2)</script>"
FORMULA = "=1+1 <b>.sql"
HIDDEN = "seen only by hr"
PASSWORD = "hunter2"


def build_script(literal, table="daily"):
    return f"INSERT OVERWRITE TABLE {table}\nSELECT k, count(*) FROM events WHERE note = '{literal}' GROUP BY k"


def record_nights(directory):
    """hr.salaries had the trial, and sales.daily shares its template. sales.large has signatures of its own."""
    store = Store.from_directory(directory)
    with pytest.MonkeyPatch.context() as patch:
        warehouse = Warehouse(store, patch, directory)

        def run_task(name, sql, **options):
            dag_id, task_id = name.split(".", 1)
            return warehouse.run_task(sql, task=Task(dag_id, task_id, f"run {MARKUP}"), **options)

        run_task("hr.salaries", build_script(HIDDEN))
        run_task("sales.large", build_script("", "large"), size="300.0 GiB")
        run_task("sales.unsafe", f"dfs -rm -r /data; {build_script('', 'unsafe')}", size="30.0 TiB")
        run_task("hr.unsafe", f"dfs -rm -r /pay; {build_script(HIDDEN, 'pay')}", size="30.0 TiB")
        warehouse.run_trials()
        run_task("hr.salaries", build_script(HIDDEN), cost=40)
        run_task("sales.daily", build_script(MARKUP), cost=40)
        run_task("sales.daily", build_script(MARKUP), cost=30)
        run_task("sales.sorted", build_script("", "sorted"))
        sorted_run = run_task("sales.sorted", build_script("", "sorted"), extra="Sort")
        for _ in range(2):
            run_task("sales.sorted", build_script("", "sorted"), extra="Sort")
        run_task("sales.near", build_script("", "near"), size="2.0 GiB")
        run_task("sales.secret", f"SET fs.s3a.secret.key={PASSWORD}; {build_script('', 'secret')}")
        run_task(f"ad-hoc.{FORMULA}", f"-- {MARKUP}\n{build_script('', 'adhoc')}", size="900.0 TiB")
    for task in store.tasks.find():
        if task.task_id != "secret":  # as if a hook had run that one
            store.tasks.save_record(replace(task, request=replace(task.request, is_rendered_field=True)))
    [near] = store.tasks.find(task_id="near")
    store.tasks.save_record(replace(near, task_id=MARKUP, lookup="skip", reason=f"skipped {MARKUP}"))
    store.tasks.save_record(replace(near, task_id="pruned", request=None))
    resting = TrialRequest(**get_task_key(near), request=near.request)
    store.queue.postpone(resting, time.time() + 86400, f"failed: {MARKUP}")
    store.events.add(Event("revoked", f"A tuned run failed: {MARKUP}", **get_task_key(sorted_run)))
    store.release()
    return store


def copy_of(store, directory):
    directory.mkdir(exist_ok=True)
    for file in (store.url.database, store.cipher.source.key_file):
        shutil.copy(file, directory)
    return Store.from_directory(directory)


def get_first_signature(store, task_id):
    """Of its first stage."""
    [task] = store.tasks.find(task_id=task_id)
    [plan] = store.cache.get_template(task.cluster, task.template).plans.values()
    return store.signatures.get_signature(compute_signature(plan[0]).key)
