"""A real Airflow on the Celery executor, with Redis, PostgreSQL, and workers that share no directory."""

import secrets
import shutil
from contextlib import ExitStack, contextmanager

from cryptography.fernet import Fernet

from airflow_dejavu.embedded import conda
from airflow_dejavu.embedded.process import LOOPBACK, find_free_port, run_in_background, wait_for_port
from airflow_dejavu.engines.process import end_process_tree
from tests.support.airflow_site import BIN, start_airflow
from tests.support.stored import TEST_KEY


@contextmanager
def start_celery_airflow(home, env, new_database, queues):
    """One worker per queue. The store is in PostgreSQL."""
    port, metadata, store = find_free_port(), new_database(), new_database()
    redis = [
        conda.install_packages("redis", "redis-server") / "bin/redis-server",
        "--bind",
        LOOPBACK,
        "--port",
        str(port),
    ]
    settings = {
        "CORE__EXECUTOR": "CeleryExecutor",
        "CORE__FERNET_KEY": Fernet.generate_key().decode(),
        "DEJAVU__ENCRYPTION_KEY": TEST_KEY,
        "API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "DATABASE__SQL_ALCHEMY_CONN": str(metadata),
        "CELERY__BROKER_URL": f"redis://{LOOPBACK}:{port}/0",
        "CELERY__RESULT_BACKEND": f"redis://{LOOPBACK}:{port}/1",
        "CELERY__SYNC_PARALLELISM": "1",
    }
    env = env | {f"AIRFLOW__{name}": value for name, value in settings.items()}
    env["AIRFLOW_CONN_DEJAVU_DEFAULT"] = f"postgres://{store.username}@{store.host}:{store.port}/{store.database}"
    with ExitStack() as running:
        log = home / "redis.log"
        wait_for_port(port, running.enter_context(run_in_background([*redis, "--save", ""], log)), log)
        site = running.enter_context(start_airflow(home, env, triggerer=False))
        for queue in queues:
            site.workers[queue] = own = home.with_name(f"{home.name}-{queue}")
            shutil.copytree(home / "dags", own / "dags")
            worker = [BIN / "airflow", "celery", "worker", "--queues", queue, "--celery-hostname", queue]
            worker += ["--concurrency", "1", "--skip-serve-logs", "--without-mingle", "--without-gossip"]
            apart = {"AIRFLOW_HOME": str(own), "HOME": str(own)}
            process = running.enter_context(run_in_background(worker, own / "worker.log", site.env | apart))
            running.callback(end_process_tree, process, grace_seconds=0)  # its own shutdown is slow
        yield site, store
