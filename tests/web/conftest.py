from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.recorded import copy_of, record_nights
from tests.web.server import launch_chromium, start_web_server

WAIT_MS = 60_000
DAGS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_dejavu import profiling_dag

profiling = profiling_dag("nightly")
for dag_id, task_id in [("sales", "daily"), ("hr", "salaries")]:
    with DAG(dag_id, tags=["dejavu"], is_paused_upon_creation=False):
        EmptyOperator(task_id=task_id)
"""


@pytest.fixture(scope="module")
def simple_server(tmp_path_factory):
    with start_web_server(tmp_path_factory.mktemp("airflow"), DAGS) as running:
        yield running


@pytest.fixture(scope="module")
def fab_server(tmp_path_factory):
    with start_web_server(tmp_path_factory.mktemp("airflow-fab"), DAGS, use_fab=True) as running:
        yield running


@pytest.fixture
def server(request):
    """With the simple auth manager, unless the test is parametrized with another."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'simple')}_server")


@pytest.fixture(scope="module")
def chromium():
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record_nights(tmp_path_factory.mktemp("recorded"))


@pytest.fixture
def shown(server, recorded, tmp_path):
    """The store that the server shows, to be changed at will."""
    store = copy_of(recorded, tmp_path / "shown")
    server.use_store(conn_type="sqlite", host=store.url.database)
    return store


@pytest.fixture
def browse(server, chromium):
    """Opens a page as a user. Whatever the test does, no markup may run and nothing may be asked of another host."""
    mishaps = []

    def open_page(user, path=None):
        context = stack.enter_context(chromium.new_context(base_url=f"{server.url}/dejavu/"))
        context.set_default_timeout(WAIT_MS)
        if user:
            context.add_cookies([{"name": "_token", "value": server.get_token(user), "url": f"{server.url}/"}])
        page = context.new_page()
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and mishaps.append(line.text))
        page.on("request", watch)
        if path is not None:
            page.goto(f"./{path}")
        return page

    def watch(sent):
        if sent.frame.url.startswith(f"{server.url}/dejavu/") and not sent.url.startswith(f"{server.url}/"):
            mishaps.append(sent.url)

    with ExitStack() as stack:
        yield open_page
    assert mishaps == []
