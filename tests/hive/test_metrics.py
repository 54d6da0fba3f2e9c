import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airflow_dejavu.engines.hive import knobs, yarn
from airflow_dejavu.errors import MetricsUnavailableError
from airflow_dejavu.model.metrics import compute_cached_share

MEMORY = {knobs.ALLOCATION_STEP: "128", **{knob.name: "1024" for knob in knobs.JAVA_OPTIONS}}


@pytest.fixture
def receipt(engine, recorded):
    def build_receipt(*logs, **extra):
        notes = {
            str(index): engine.summarize_statement("id", recorded(log).splitlines()) for index, log in enumerate(logs)
        }
        return json.loads(json.dumps({"memory": MEMORY, "shared_masters": False, "statements": notes, **extra}))

    return build_receipt


@pytest.fixture
def resource_manager():
    """Gives the same answer to every request."""
    answer = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(json.dumps(answer[1]).encode())

    def start_server(status, body):
        answer[:] = status, body
        return {"yarn_url": f"http://127.0.0.1:{server.server_port}"}

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield start_server
        server.shutdown()


def test_a_receipt_holds_no_sql(receipt):
    text = json.dumps(receipt("tez-q12.log", "mr-q12.log"))
    assert not any(word in text for word in ("SELECT", "l_shipmode", "MAIL"))


def test_tez_profiles_from_the_log(engine, receipt):
    statement = engine.measure_run(receipt("tez-q12.log"), {}).statements[0]
    join = statement.profiles["Map 1"]
    assert set(statement.profiles) == {"Map 1", "Map 4", "Reducer 2", "Reducer 3"}
    assert (statement.seconds, statement.resource_failures) == (12.358, 0)
    assert (join.tasks, join.cpu_seconds, join.gc_seconds, join.records_in) == (1, 3.05, 0.9, 15307)
    assert (join.input_files, statement.profiles["Reducer 2"].input_files) == (1, None)
    assert compute_cached_share(statement.profiles.values()) is None
    assert 307 * 48 < join.broadcast_bytes < 307 * 200
    assert statement.profiles["Map 4"].broadcast_bytes == 0


def test_mapreduce_profiles_from_the_log(engine, receipt):
    profiles = engine.measure_run(receipt("mr-q12.log"), {}).statements[0].profiles
    assert {name: (profile.tasks, profile.cpu_seconds) for name, profile in profiles.items()} == {
        "Stage-2": (2, 3.62),
        "Stage-3": (2, 1.75),
    }


@pytest.mark.parametrize(("log", "seconds"), [("mr-q12.log", 29.916), ("tez-q12.log", 12.26)])
def test_a_log_without_its_last_line_still_tells_the_time(engine, recorded, log, seconds):
    lines = [line for line in recorded(log).splitlines() if "Completed executing" not in line]

    assert engine.summarize_statement("id", lines)["seconds"] == seconds


@pytest.mark.parametrize("log", ["tez-q12.log", "mr-q12.log"])
def test_cost_from_the_log_follows_the_injected_memory(engine, receipt, log):
    halved = {"0": {knob.name: "512" for knob in knobs.JAVA_OPTIONS}}
    untuned, tuned = (engine.measure_run(receipt(log, settings=applied), {}).cost_gb_s for applied in ({}, halved))
    assert tuned == pytest.approx(untuned / 2) and tuned > 0


def test_statements_share_the_cost_of_their_application(engine, receipt, resource_manager):
    sources = resource_manager(200, {"app": {"state": "FINISHED", "memorySeconds": 102400}})
    metrics = engine.measure_run(receipt("tez-q12.log", "tez-q12.log"), sources)
    assert [statement.cost_gb_s for statement in metrics.statements.values()] == pytest.approx([50, 50])
    assert metrics.cost_gb_s == pytest.approx(100)


def test_the_second_resource_manager_of_a_pair_answers_for_the_first(engine, receipt, resource_manager):
    [url] = resource_manager(200, {"app": {"state": "FINISHED", "memorySeconds": 102400}}).values()

    metrics = engine.measure_run(receipt("tez-q12.log"), {"yarn_url": f"no-scheme, {url}"})

    assert metrics.cost_gb_s == pytest.approx(100)


def test_a_lent_master_or_a_forgotten_application_leaves_the_estimate(engine, receipt, resource_manager):
    estimate = pytest.approx(engine.measure_run(receipt("tez-q12.log"), {}).cost_gb_s)
    running = resource_manager(200, {"app": {"state": "RUNNING", "memorySeconds": 10**9}})
    assert engine.measure_run(receipt("tez-q12.log", shared_masters=True), running).cost_gb_s == estimate
    forgotten = resource_manager(404, {"RemoteException": {"exception": "NotFoundException"}})
    assert engine.measure_run(receipt("tez-q12.log"), forgotten).cost_gb_s == estimate


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [(200, {"app": {"state": "RUNNING"}}, "still running"), (401, {}, "401"), (404, {}, "404"), (200, [], "yarn_url")],
)
def test_metrics_that_may_turn_up_later(engine, receipt, resource_manager, monkeypatch, status, body, reason):
    monkeypatch.setattr(yarn, "_WAIT_TIMEOUT_SECONDS", 0)
    with pytest.raises(MetricsUnavailableError, match=reason):
        engine.measure_run(receipt("tez-q12.log"), resource_manager(status, body))


def test_without_an_operation_log(engine, receipt):
    with pytest.raises(MetricsUnavailableError, match="operation log"):
        engine.measure_run(receipt(statements={"0": engine.summarize_statement("id", [])}), {})
