"""A real Airflow: scheduler, API server, DAG processor and triggerer, driven through its REST API."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import requests

from airflow_dejavu.embedded.process import LOOPBACK, find_free_port, run_in_background, wait_for_port

BIN = Path(sys.executable).parent


@dataclass
class Site:
    home: Path
    env: dict
    url: str
    token: str = ""
    workers: dict = field(default_factory=dict)  # the home directory of each Celery queue's worker

    def run_command(self, program, *arguments):
        done = subprocess.run([BIN / program, *arguments], env=self.env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def run_dejavu(self, *arguments):
        return json.loads(self.run_command("dejavu", *arguments, "--json"))

    def call_api(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, f"{self.url}/api/v2/{path}", headers=headers, timeout=60, **options)

    def run(self, dag_id, day, seconds=300):
        """Run a DAG to success, and return its tasks."""
        wait_until(lambda: self.call_api("GET", f"dags/{dag_id}").ok, 120)
        self.call_api("PATCH", f"dags/{dag_id}", json={"is_paused": False}).raise_for_status()
        body = {"dag_run_id": day, "logical_date": f"{day}T00:00:00Z"}
        self.call_api("POST", f"dags/{dag_id}/dagRuns", json=body).raise_for_status()
        return self.wait(dag_id, day, seconds)

    def wait(self, dag_id, day, seconds=300):
        path = f"dags/{dag_id}/dagRuns/{day}"
        wait_until(lambda: self.call_api("GET", path).json()["state"] in ("success", "failed"), seconds)
        tasks = self.call_api("GET", f"{path}/taskInstances").json()["task_instances"]
        for task in tasks:
            assert task["state"] in ("success", "upstream_failed"), self.log(dag_id, day, task["task_id"])[-30:]
        return {task["task_id"]: task for task in tasks}

    def get_xcom(self, dag_id, day, task_id):
        path = f"dags/{dag_id}/dagRuns/{day}/taskInstances/{task_id}/xcomEntries/return_value"
        return self.call_api("GET", path, params={"deserialize": True}).json()["value"]

    def log(self, dag_id, day, task_id):
        pattern = f"logs/dag_id={dag_id}/run_id={day}/task_id={task_id}/*.log"
        files = sorted(file for home in (self.home, *self.workers.values()) for file in home.glob(pattern))
        events = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        return [f"{event['event']}{event.get('error_detail', '')}" for event in events]

    def get_decision_line(self, dag_id, day, task_id):
        [line] = [line for line in self.log(dag_id, day, task_id) if line.startswith(("dejavu ", "dejavu:"))]
        return line


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.5)


@contextmanager
def start_airflow(home, env, triggerer=True):
    """DAG files are read from home/dags."""
    port = find_free_port()
    url = f"http://{LOOPBACK}:{port}"
    settings = {
        "API__BASE_URL": url,
        "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "CORE__LOAD_EXAMPLES": "false",
        "CORE__PARALLELISM": "2",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "SCHEDULER__USE_JOB_SCHEDULE": "false",
    }
    env = env | {"AIRFLOW_HOME": str(home)} | {f"AIRFLOW__{name}": value for name, value in settings.items()}
    site = Site(home, env, url)
    site.run_command("airflow", "db", "migrate")
    # Log servers would listen on every interface.
    commands = [["api-server", "--host", LOOPBACK, "--port", str(port)], ["scheduler", "-s"], ["dag-processor"]]
    with ExitStack() as running:
        processes = [
            running.enter_context(run_in_background([BIN / "airflow", *command], home / f"{command[0]}.log", env))
            for command in commands + [["triggerer", "-s"]] * triggerer
        ]
        wait_for_port(port, processes[0], home / "api-server.log")
        site.token = requests.get(f"{url}/auth/token", timeout=120).json()["access_token"]
        yield site
