"""Every page and action, in Chromium, against one real API server under a base URL."""

import csv
import re
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from airflow_dejavu.embedded.process import LOOPBACK, find_free_port
from airflow_dejavu.model import Stage
from airflow_dejavu.web import actions, files, pages
from airflow_dejavu.web.visit import compute_form_token
from tests.advice.factories import HEALTHY, REDUCE, SCAN, SPILLING, record_task
from tests.support.stored import list_trials
from tests.tuning.test_nights import Warehouse
from tests.web import server as logins
from tests.web.recorded import FORMULA, HIDDEN, MARKUP, PASSWORD, build_script, get_first_signature

pytestmark = pytest.mark.browser
every_auth_manager = pytest.mark.parametrize("server", ["simple", "fab"], indirect=True)

TABS = ("", "cache", "queue", "advice", "try")
BEYOND_AN_EDITOR = [
    403,
    403,
    403,
    404,
    404,
    403,
    403,
]  # for `list_write_paths`: a task that cannot be read is not found


def find_section(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def press_button(page, label):
    with page.expect_navigation():
        page.get_by_role("button", name=label, exact=True).click()


def follow_link(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).first.click()


def build_signature_query(store, task_id):
    signature = get_first_signature(store, task_id)
    return urlencode({"key": signature["key"], "cluster": signature["cluster_key"]})


def build_task_query(store, task_id):
    [task] = store.tasks.find(task_id=task_id)
    return urlencode({"dag": task.dag_id, "task": task_id, "template": task.template, "cluster": task.cluster})


def list_write_paths(store, task_id):
    return [
        *(f"signature/{action}?{build_signature_query(store, task_id)}" for action in ("pin", "unpin", "evict")),
        *(f"profile/{when}?{build_task_query(store, task_id)}" for when in ("tonight", "now")),
        *("tuning/pause", "tuning/resume"),
    ]


def get_form_token(browse, user):
    return browse(user, "task?dag=sales&task=daily").locator("[name=token]").first.get_attribute("value")


def list_actions(store):
    return [(event.kind, event.actor) for event in store.events.find() if event.actor]


def download_csv(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    with started.value.path().open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@every_auth_manager
def test_an_anonymous_visitor_gets_nothing_from_any_route(browse, shown):
    page = browse(None)
    routes = [route for router in (pages.router, actions.router, files.assets, files.sheets) for route in router.routes]
    filled = {"name": "view.css", "action": "evict", "when": "now", "switch": "pause"}

    for route in routes:
        [method] = route.methods
        answer = page.request.fetch(f".{route.path.format(**filled)}?{build_task_query(shown, 'daily')}", method=method)
        assert (route.path, answer.status, "sales" in answer.text()) == (route.path, 401, False)
    assert [page.request.get(path).status for path in ("openapi.json", "docs")] == [404, 404]
    assert list_actions(shown) == []
    assert browse("nothing-viewer").goto("./cache").status == 403


def test_after_logging_in_the_view_is_in_the_menu_and_on_a_tasks_page_in_airflows_theme(browse, server, shown):
    page = browse(None, "")
    follow_link(page, "Log in")
    page.locator("[name=username]").fill("admin")
    page.locator("[name=password]").fill(logins.PASSWORD)
    page.locator("button[type=submit]").click()
    page.get_by_role("link", name="DejaVu").click()

    view = page.frame_locator("iframe")
    expect(view.get_by_role("heading", name="Costliest tasks")).to_be_visible()
    expect(view.locator("html")).to_have_css("color-scheme", "light")
    page.emulate_media(color_scheme="dark")
    expect(view.locator("html")).to_have_css("color-scheme", "dark")
    view.get_by_role("button", name="Pause tuning").click()
    expect(view.get_by_role("status")).to_contain_text("admin has paused all tuning")

    page.goto(f"{server.url}/dags/sales/tasks/daily")
    page.locator("a[href$='plugin/dejavu-task']").click()
    expect(view.locator(".sql")).to_have_text(build_script(MARKUP))


def test_the_overview_gives_the_net_saving_with_its_interval_and_baseline(browse, shown):
    page = browse("admin", "")
    runs = shown.runs.find()
    saved = sum(run.saved_gb_s or 0 for run in runs)
    trials = sum(execution["cost_gb_s"] for trial in list_trials(shown) for execution in trial.executions)
    hits = sum(run.lookup == "hit" for run in runs)

    assert saved > 0 < trials
    expect(find_section(page, "Net saving")).to_contain_text(
        re.compile(rf"{saved - trials:.0f} GB·s\s+95% interval -?\d")
    )
    expect(find_section(page, "Hit rate")).to_contain_text(f"{hits / len(runs):.0%}")
    expect(page.locator(".lead")).to_contain_text("own untuned runs")
    assert find_section(page, "The cache over time").locator("rect").count() >= 2
    assert set(find_section(page, "Needs attention").locator(".badge").all_inner_texts()) == {
        *("revoked", "refused", "plan changed")
    }
    costs = find_section(page, "Costliest tasks").locator("td:nth-child(4)").all_inner_texts()
    assert costs == sorted(costs, key=float, reverse=True) != []


def test_the_cache_is_searched_sorted_and_paged(browse, shown):
    [task] = shown.tasks.find(task_id="daily")
    plan = tuple(Stage(f"s{count}", {"Odd<b>": count}, 10 ** (count % 9)) for count in range(1, 31))
    shown.cache.save_plans(task.cluster, "other", {0: plan}, {}, (), 0)
    page = browse("admin", "")
    follow_link(page, "Cache")
    listed = page.locator("tbody code")

    page.get_by_label("Search").fill("ODD<b>")
    press_button(page, "Search")
    follow_link(page, "Input")
    first = listed.all_inner_texts()
    follow_link(page, "Next")
    both = first + listed.all_inner_texts()

    assert (len(first), len(set(both))) == (25, 30)
    assert [text[1] for text in both] == sorted((text[1] for text in both), reverse=True)
    follow_link(page, "Input ↓")
    expect(listed.first).to_contain_text("<0; Odd<b>:")
    page.get_by_label("State").select_option("tuned")
    press_button(page, "Search")
    expect(page.get_by_text("No signature matches.")).to_be_visible()
    assert len(download_csv(page, "All signatures as CSV")) == len(list(shown.signatures.iterate_all()))


def test_a_task_shows_its_plan_settings_runs_and_trial_and_leads_to_a_shared_signature(browse, shown):
    page = browse("admin", "")
    follow_link(page, "sales.daily")

    expect(page.locator(".sql")).to_have_text(build_script(MARKUP))
    expect(page.locator(".stage .mark")).to_have_text(["hit", "hit"])
    expect(page.locator(".plan path")).to_have_count(1)
    [task] = shown.tasks.find(task_id="daily")
    for knob, choice in task.setups["launch"].items():
        expect(find_section(page, "Settings for its next run").locator("tr", has_text=knob)).to_contain_text(
            choice["reason"]
        )
    expect(find_section(page, "Runs over time, GB·s").locator("rect.tuned")).to_have_count(2)
    ranked = find_section(page, "Run times ranked, seconds")
    expect(ranked.locator("rect.trial")).to_have_count(2)
    heights = [float(bar.get_attribute("height")) for bar in ranked.locator("rect").all()]
    assert heights == sorted(heights)
    expect(find_section(page, "Trials")).to_contain_text("with equal output")

    page.locator(".stage").first.click()

    expect(find_section(page, "Setup")).to_contain_text("spark.executor.memory")
    expect(find_section(page, "Evidence")).to_contain_text("hr.salaries")
    expect(find_section(page, "History")).to_contain_text("promoted")
    assert {"hr.salaries", "sales.daily"} <= set(
        find_section(page, "Tasks that share it").locator("a").all_inner_texts()
    )


def test_near_and_missed_stages_are_marked_and_a_changed_plan_is_a_difference(browse, shown):
    page = browse("admin", "task?dag=sales&task=near")
    expect(page.locator(".stage .mark")).to_have_text(["near", "near"])

    page.goto("task?dag=sales&task=sorted")
    expect(page.locator(".stage .mark")).to_have_text(["miss", "hit"])
    expect(page.locator("del")).to_contain_text("Project:1")
    expect(page.locator("ins")).to_contain_text("Sort:1")
    expect(find_section(page, "Runs over time, GB·s").locator("rect.untuned").first).to_be_visible()

    page.goto("task?dag=sales&task=secret")
    expect(page.locator(".sql")).to_have_text(f"SET fs.s3a.secret.key=***; {build_script('', 'secret')}")

    page.goto("task?dag=sales&task=pruned")
    expect(find_section(page, "SQL")).to_contain_text("is not stored")
    expect(page.get_by_role("button")).to_have_count(0)


def test_the_queue_says_what_is_due_and_why_the_rest_is_not(browse, shown):
    page = browse("admin", "")
    follow_link(page, "Queue")

    due = page.locator("#tonight a").all_inner_texts()
    assert due == [miss.label for miss in shown.queue.list_requests() if miss.label in due]
    expect(page.locator("#tonight tr", has_text="sales.sorted")).to_contain_text("1 of 2 stages have no setup")
    expect(page.locator("#resting")).to_contain_text(f"failed: {MARKUP}")
    expect(page.locator("#refused tr", has_text="sales.unsafe")).to_contain_text(re.compile("line 1: .*dfs", re.I))
    expect(page.locator("#tonight tr", has_text="sales.secret")).to_contain_text("its plan is not known yet")
    expect(page.locator("#skipped tr", has_text=f"sales.{MARKUP}")).to_contain_text(f"skipped {MARKUP}")


def test_advice_is_ranked_and_paged_takes_the_machines_shape_and_keeps_to_the_readers_dags(browse, server, store):
    server.use_store(conn_type="sqlite", host=store.url.database)
    record_task(store, "sales.crumbs", [(replace(SCAN, tables=(MARKUP,)), replace(HEALTHY, input_files=20_000))])
    for number in range(25):
        record_task(store, f"hr.salaries_{number}", [(REDUCE, SPILLING)], runs=1)
    page = browse("admin", "")
    follow_link(page, "Advice")
    findings = page.locator(".finding")

    expect(findings.first.get_by_role("heading")).to_have_text(f"1. Small files in {MARKUP}")
    expect(findings.first).to_contain_text(re.compile(r"saves \d+ GB·s.*opens 20,000 files", re.S))
    expect(findings.last.locator("pre")).to_have_text(re.compile(r"^spark.executor.memory=\d+m$"))
    expect(findings.last).to_contain_text("Not tried")
    expect(page.locator("#doubts")).to_contain_text("the machines' shape is not known")
    page.get_by_label("cores").fill("16")
    page.get_by_label("GB").fill("128")
    press_button(page, "Work it out")
    expect(findings.first).to_contain_text("yarn.nodemanager.resource.memory-mb=18432")
    follow_link(page, "Next")
    expect(findings.get_by_role("heading")).to_have_text([re.compile(r"^26\. hr"), re.compile(r"^27\. hr")])

    page = browse("sales-viewer", "advice")
    expect(page.locator(".finding")).to_have_count(1)
    expect(page.locator(".lead")).to_contain_text("whose 3 runs")
    assert "salaries" not in page.content()
    follow_link(page, "sales.crumbs")
    expect(page.locator(".sql")).to_contain_text("INSERT OVERWRITE")


def test_trying_a_query_triggers_the_nightly_dag_and_the_page_follows(browse, server, shown, monkeypatch, tmp_path):
    page = browse("admin", "")
    follow_link(page, "Try a query")
    page.get_by_label("Search").fill("SORTED")
    press_button(page, "Search")
    follow_link(page, "sales.sorted")
    expect(page.locator(".sql")).to_have_text(build_script("", "sorted"))
    expect(page.locator(".stage .mark")).to_have_text(["miss", "hit"])
    before = int(page.locator("#tuned").inner_text())

    press_button(page, "Profile it now")
    press_button(page, "Profile it now")

    expect(page.get_by_role("status")).to_contain_text("the nightly DAG has been triggered")
    runs = server.call_api("GET", "dags/~/dagRuns").json()["dag_runs"]
    assert [(run["dag_id"], run["triggering_user_name"]) for run in runs] == [("nightly", "admin")]
    assert shown.queue.list_requests()[0].label == "sales.sorted"

    Warehouse(shown, monkeypatch, tmp_path).run_trials()  # what that DAG's task does; no scheduler runs here

    expect(page.locator(".stage .mark")).to_have_text(["hit", "hit"])
    expect(find_section(page, "Its latest trial").locator(".badge")).to_have_text("promoted")
    assert int(page.locator("#tuned").inner_text()) > before


def test_each_action_takes_effect_and_is_recorded_with_who_did_it(browse, shown):
    page = browse("admin", f"signature?{build_signature_query(shown, 'daily')}")

    press_button(page, "Pin")
    assert get_first_signature(shown, "daily")["pinned"]
    expect(page.get_by_text("Evict…")).to_have_count(0)
    press_button(page, "Unpin")
    page.get_by_text("Evict…").click()
    press_button(page, "Evict this setup")
    assert get_first_signature(shown, "daily")["state"] == "seen"
    expect(find_section(page, "History").locator("tr", has_text="evicted")).to_contain_text("admin")

    follow_link(page, "sales.daily")
    press_button(page, "Profile again")
    assert (shown.queue.list_requests()[0].request.sql, shown.queue.list_requests()[0].forced) == (
        build_script(MARKUP),
        True,
    )

    follow_link(page, "Overview")
    press_button(page, "Pause tuning")
    assert shown.get_pausing_actor() == "admin"
    press_button(page, "Resume tuning")
    assert shown.get_pausing_actor() == ""

    kinds = ["pinned", "unpinned", "evicted", "profile again", "paused", "resumed"]
    assert list_actions(shown) == [(kind, "admin") for kind in kinds]
    expect(find_section(page, "Recent actions").locator(".badge")).to_have_text(kinds[::-1])


def crawl_pages(page):
    """The source of every page that links lead to. None may have turned text into elements."""
    sources, waiting = {}, [page.url]
    while waiting:
        url = waiting.pop()
        if url not in sources:
            answer = page.goto(url)
            assert (url, answer.status) == (url, 200)
            sources[url] = answer.text()
            links, foreign = page.evaluate("""() => [
                [...document.querySelectorAll("a:not([download], th a)")]
                    .map(link => new URL(link.getAttribute("href"), location).href),
                document.querySelectorAll("img, body script, td a b, h1 b").length]""")
            assert (url, foreign) == (url, 0)
            waiting += links
    return "".join(sources.values())


def test_markup_stays_text_on_every_page_and_formulas_stay_text_in_csv(browse, shown):
    shown.set_paused(True, MARKUP)
    [task] = shown.tasks.find(task_id="daily")
    shown.tasks.save_record(replace(task, task_id="formula", request=replace(task.request, sql="\t@SUM(A1); -1")))
    page = browse("admin", "")
    tasks = {row["task_id"]: row["sql"] for row in download_csv(page, "All tasks as CSV")}

    everything = crawl_pages(page)

    assert HIDDEN in everything and "&lt;script&gt;alert(2)" in everything
    assert "<script>alert" not in everything and PASSWORD not in everything + str(tasks)
    assert (tasks["daily"], tasks["formula"]) == (build_script("***"), "\t***; ***")
    assert f"'{FORMULA}" in tasks


@every_auth_manager
def test_a_viewer_of_one_dag_sees_nothing_of_the_others_and_no_button(browse, shown):
    page = browse("sales-viewer", "")
    exported = download_csv(page, "All tasks as CSV")
    saved = sum(run.saved_gb_s or 0 for run in shown.runs.find(dag_id="sales"))
    expect(find_section(page, "Saved in production")).to_contain_text(f"{saved:.0f} GB·s")

    everything = crawl_pages(page)

    assert "sales.daily" in everything and "Its trial was of a DAG that you may not read" in everything
    assert [word for word in (HIDDEN, "salaries", "hr.", "=hr", "ad-hoc", 'method="post"') if word in everything] == []
    assert {row["dag_id"] for row in exported} == {"sales"}
    for path in ("task", "try"):
        assert page.goto(f"{path}?{build_task_query(shown, 'salaries')}").status == 404
    [hidden] = shown.tasks.find(task_id="salaries")
    page.goto(f"task?template={hidden.template}")
    expect(page.locator(".sql")).to_have_text(build_script(MARKUP))


@every_auth_manager
def test_literals_are_shown_only_to_those_whom_airflow_shows_rendered_fields(browse, server, shown):
    def get_task_instances_status(user):
        headers = {"Authorization": f"Bearer {server.get_token(user)}"}
        url = f"{server.url}/api/v2/dags/sales/dagRuns/~/taskInstances"
        return browse(user).request.get(url, headers=headers).status

    assert [get_task_instances_status(user) for user in ("sales-viewer", "sales-status")] == [200, 403]
    for path in ("task", "try"):
        page = browse("sales-viewer", f"{path}?{build_task_query(shown, 'daily')}")
        expect(page.locator(".sql")).to_have_text(build_script(MARKUP))
        page = browse("sales-status", f"{path}?{build_task_query(shown, 'daily')}")
        expect(page.locator(".sql")).to_have_text(build_script("***"))
    [task] = shown.tasks.find(task_id="daily")
    shown.tasks.save_record(replace(task, request=replace(task.request, sql=build_script("a literal of sales"))))

    page = browse("sales-status", "")
    everything = str(download_csv(page, "All tasks as CSV")) + crawl_pages(page)

    assert "sales.daily" in everything
    assert [word for word in ("a literal of sales", PASSWORD, HIDDEN, "salaries") if word in everything] == []


def test_a_page_says_so_when_the_api_server_lacks_the_key(browse, shown):
    shown.cipher.source.key_file.unlink()

    page = browse("admin", f"task?{build_task_query(shown, 'daily')}")

    expect(find_section(page, "SQL")).to_contain_text("lacks the store's encryption key")
    assert [page.goto(f"./{path}").status for path in TABS] == [200] * len(TABS)


@every_auth_manager
def test_a_right_to_all_dags_but_one_does_not_reach_that_one(browse, shown):
    page = browse("allbuthr-editor", "")

    expect(find_section(page, "Costliest tasks")).to_contain_text("sales.daily")
    expect(page.get_by_text("hr.")).to_have_count(0)
    expect(page.get_by_role("button", name="Pause tuning")).to_have_count(0)
    form = {"token": get_form_token(browse, "allbuthr-editor")}
    assert [
        page.request.post(path, form=form).status for path in list_write_paths(shown, "salaries")
    ] == BEYOND_AN_EDITOR


@every_auth_manager
def test_a_viewer_changes_nothing_even_with_a_valid_form(browse, server, shown):
    page = browse("sales-viewer", "")
    token = compute_form_token(logins.SECRET, server.get_user_id("sales-viewer"))  # no page gives a viewer one

    answers = [page.request.post(path, form={"token": token}) for path in list_write_paths(shown, "large")]

    assert {(answer.status, "needs the right to edit" in answer.text()) for answer in answers} == {(403, True)}
    assert list_actions(shown) == []


@every_auth_manager
def test_an_editor_of_one_dag_changes_only_what_no_other_dag_shares(browse, shown):
    page = browse("sales-editor", f"signature?{build_signature_query(shown, 'large')}")
    form = {"token": get_form_token(browse, "sales-editor")}

    press_button(page, "Pin")
    page.goto(f"try?{build_task_query(shown, 'large')}")
    press_button(page, "Profile it now")

    expect(page.get_by_role("status")).to_contain_text("You may not trigger the nightly DAG")
    statuses = [page.request.post(path, form=form).status for path in list_write_paths(shown, "salaries")]
    assert statuses == BEYOND_AN_EDITOR
    assert list_actions(shown) == [("pinned", "sales-editor"), ("profile again", "sales-editor")]


@every_auth_manager
def test_a_write_that_does_not_come_from_the_view_is_refused(browse, shown):
    page = browse("admin")
    own, anothers = get_form_token(browse, "admin"), get_form_token(browse, "sales-editor")

    for path in list_write_paths(shown, "daily"):
        answers = [
            page.request.post(path),
            page.request.post(path, form={"token": anothers}),
            page.request.post(path, form={"token": own}, headers={"Sec-Fetch-Site": "cross-site"}),
            page.request.get(path),
        ]
        assert [answer.status for answer in answers] == [403, 403, 403, 405]
    assert list_actions(shown) == []


def test_a_bad_address_or_a_stale_button_names_its_cause(browse, shown):
    page = browse("admin", f"signature?{build_signature_query(shown, 'daily')}")
    signature = get_first_signature(shown, "daily")
    shown.setups.evict(signature["cluster_key"], signature["key"], "someone else")

    press_button(page, "Pin")

    expect(page.get_by_role("alert")).to_contain_text("has no setup in force")
    for path, status, cause in [
        ("cache?page=0", 400, "page: "),
        ("cache?search=%00", 400, "search: "),
        ("advice?cores=8", 400, "together"),
        ("advice?cores=8&memory_gb=nan", 400, "memory_gb: "),
        ("cache?order=words", 400, "order: "),
        (f"signature?{urlencode({'key': MARKUP})}", 404, MARKUP),
        ("task?dag=sales&task=untuned", 404, "once it has run as a tuned one"),
    ]:
        assert page.goto(path).status == status
        expect(page.get_by_role("alert")).to_contain_text(cause)


def test_a_stored_connections_encrypted_options_are_read(browse, server, shown):
    server.use_store(conn_type="generic", host=shown.url.database, extra='{"sqlalchemy_scheme": "sqlite"}')

    expect(find_section(browse("admin", ""), "Costliest tasks")).to_contain_text("sales.daily")


def test_an_empty_store_says_what_to_do_next(browse, server, store):
    server.use_store(conn_type="sqlite", host=store.url.database)
    page = browse("admin")

    for path in TABS:
        assert page.goto(f"./{path}").status == 200
        expect(page.locator("main")).to_contain_text("is queued when" if path == "queue" else "dejavu init --scratch")


def test_an_unreachable_store_shows_the_cause_and_not_the_password(browse, server):
    server.use_store(
        conn_type="postgres", host=LOOPBACK, port=find_free_port(), login="me", password=PASSWORD, schema="db"
    )
    page = browse("admin")

    for path in TABS:
        assert page.goto(f"./{path}").status == 503
        expect(page.get_by_role("alert")).to_contain_text("Connection refused")
        assert PASSWORD not in page.content()
