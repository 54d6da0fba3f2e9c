"""Runs the whole loop through the operators, and searches everything that leaves a task for random markers."""

import argparse
import contextlib
import html
import io
import logging
import os
import random
import re
import string
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from airflow_dejavu import RunMetricsSensor, cli
from airflow_dejavu.provider.host import AirflowHost
from airflow_dejavu.provider.nightly import AnnounceOperator, ProfileMissesOperator
from airflow_dejavu.web import build_app
from tests.support.stored import read_store_bytes
from tests.support.tasks import execute_operator

SEED = int(os.environ.get("SEED", 1))
COMMANDS = (
    *("report", "report --json", "report --csv", "advise --json", "cache list --json"),
    *(f"cache export --format {name}" for name in ("json", "set", "csv")),
)


class StatusViewer:
    """May see every DAG, but no task instance and so no rendered field."""

    id = name = "viewer"
    readable, editable = None, frozenset()

    def may_read_dags(self):
        return True

    def may_offer_global_actions(self):
        return False

    def may_edit(self, dag_id):
        return False

    def may_read_rendered_fields(self, dag_id):
        return False


class FieldViewer(StatusViewer):
    def may_read_rendered_fields(self, dag_id):
        return True


every_store = pytest.mark.parametrize("store_kind", ["sqlite", "postgresql"])


def create_loop(request, store_kind):
    """In this process."""
    monkeypatch, _ = map(request.getfixturevalue, ["monkeypatch", "airflow_home"])
    monkeypatch.setenv("AIRFLOW__DEJAVU__SCRATCH_DATABASE", "dejavu_scratch")
    if store_kind == "postgresql":
        url = request.getfixturevalue("postgres")().set(drivername="postgres")
        monkeypatch.setenv("AIRFLOW_CONN_DEJAVU_DEFAULT", str(url))
    return Loop(request.getfixturevalue("caplog"))


@dataclass
class Loop:
    caplog: object
    generator: random.Random = field(default_factory=lambda: random.Random(SEED))
    markers: dict = field(default_factory=dict)  # the location that each was put into
    task_log: list = field(default_factory=list)  # our lines only: the stock operators log their own SQL
    nightly_output: list = field(default_factory=list)  # its whole log, and its XComs
    notifications: list = field(default_factory=list)

    @property
    def store(self):
        return AirflowHost().store()

    def create_marker(self, location):
        """16 characters, so that it is a valid AES key."""
        marker = "".join(self.generator.choices(string.ascii_lowercase, k=16))
        self.markers[marker] = location
        return marker

    def fill(self, text):
        """With a new marker for each `<>`."""
        return re.sub("<>", lambda _: self.create_marker(text), text)

    def run_task(self, operator, **context):
        """Returns our log lines."""
        self.caplog.clear()
        execute_operator(operator, **context)
        lines = [line for _, line in operator.logged.lines if line.startswith("dejavu")]
        ours = [record.getMessage() for record in self.caplog.records if record.name.startswith("airflow_dejavu")]
        self.task_log += lines + ours
        return " ".join(lines)

    def run_nightly_dag(self):
        """Returns the XCom of `profile_misses`."""
        self.caplog.clear()
        notifiers = [lambda context: self.notifications.append(str(context["dejavu_events"]))]
        operators = [
            RunMetricsSensor(task_id="collect_metrics", poke_interval=1),
            AnnounceOperator(task_id="announce", notifiers=notifiers),
            ProfileMissesOperator(task_id="profile_misses"),
        ]
        with self.caplog.at_level(logging.INFO):
            for operator in operators:
                xcom = execute_operator(operator, dag_run=SimpleNamespace(start_date=None))
                self.nightly_output += [repr(xcom), *(line for _, line in operator.logged.lines)]
        self.nightly_output.append(self.caplog.text)
        return xcom

    def read_pages(self, visitor=StatusViewer):
        """Every page and download that links lead to."""
        store = self.store
        site = SimpleNamespace(visitor=visitor, store=lambda: store, get_secret=lambda: "key", get_login_url=lambda: "")
        client, pages, pending = TestClient(build_app(site)), {}, ["/"]
        while pending:
            if (path := pending.pop()) not in pages:
                response = client.get(path)
                assert response.status_code == 200, (path, response.text)
                pages[path] = html.unescape(response.text)
                pending += map(html.unescape, re.findall(r'href="(/[^"]*)"', response.text))
        assert any(path.startswith("/task?") for path in pages) and "/tasks.csv" in pages
        return pages

    def run_command(self, command):
        parser, output = argparse.ArgumentParser(), io.TextIOWrapper(io.BytesIO(), write_through=True)
        cli.add_commands(parser)
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            assert cli.dispatch_command(parser.parse_args(command.split()), AirflowHost) == 0
        text = output.buffer.getvalue().decode()
        assert text
        return text

    def find_leaks(self):
        """Pairs of where a marker was put and where it was found."""
        store = self.store
        commands = [
            *COMMANDS,
            *(
                f"cache show {row['key']} --cluster {row['cluster_key']} --json"
                for row in store.signatures.iterate_all()
            ),
        ]
        outputs = {
            "store": read_store_bytes(store.url).decode("latin-1"),
            "task log": "\n".join(self.task_log),
            "nightly log or XCom": "\n".join(self.nightly_output),
            "notification": "\n".join(self.notifications),
            **{command: self.run_command(command) for command in commands},
            **self.read_pages(),
        }
        leaks = [
            (location, name)
            for name, text in outputs.items()
            for lower_text in [text.lower()]
            for marker, location in self.markers.items()
            if marker in lower_text
        ]
        names = {name for task in store.tasks.find() for name in (task.dag_id, task.task_id)}
        return leaks + [(name, "nightly log or XCom") for name in names if name in outputs["nightly log or XCom"]]
