"""The pages."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from airflow_dejavu.advice import wording
from airflow_dejavu.advice.checks import build_advice
from airflow_dejavu.advice.hardware import MOST_CORES, MOST_MEMORY_GB, Hardware, Machine
from airflow_dejavu.reporting.preview import preview_lookup
from airflow_dejavu.reporting.script_text import format_script
from airflow_dejavu.store import TaskRecord
from airflow_dejavu.store.paging import PAGE_SIZE, Page, Row
from airflow_dejavu.store.reports import ATTENTION_DAYS, Section, add_savings
from airflow_dejavu.store.signatures import Order, State
from airflow_dejavu.web import charts
from airflow_dejavu.web.graph import draw_plans
from airflow_dejavu.web.visit import PageNumber, Text, Visit, VisitDep

router = APIRouter()


@router.get("/")
def show_overview(visit: VisitDep) -> Response:
    reports = visit.reports
    days = reports.list_days()
    return visit.render_page(
        "overview",
        totals=reports.get_totals(),
        today=days[-1],
        filling=charts.build_cache_chart(days),
        costs=charts.build_cost_chart(days),
        costliest=reports.list_costliest_tasks(),
        attention=reports.list_attention_events(),
        attention_days=ATTENTION_DAYS,
        actions=reports.list_actions(),
        may_pause=visit.visitor.may_offer_global_actions(),
    )


@router.get("/cache")
def show_cache(
    visit: VisitDep,
    search: Text = "",
    state: State = "all",
    order: Order = "templates",
    ascending: bool = False,
    page: PageNumber = 1,
) -> Response:
    listed = visit.store.signatures.read_page(search, state, order, ascending, page)
    return visit.render_page("cache", listed=listed, search=search, state=state, order=order, ascending=ascending)


@router.get("/signature")
def show_signature(visit: VisitDep, key: Text, cluster: Text = "", page: PageNumber = 1) -> Response:
    signature = visit.store.signatures.get_signature(key, cluster)
    details = visit.reports.get_signature(signature, page)
    edits_first = any(visit.visitor.may_edit(row["dag_id"]) for row in details["tasks"].rows[:1])
    may_change = visit.visitor.may_offer_global_actions() or (edits_first and visit.may_change(signature))
    return visit.render_page("signature", signature=signature, may_change=may_change, **details)


@router.get("/task")
def show_task(visit: VisitDep, dag: Text = "", task: Text = "", template: Text = "", cluster: Text = "") -> Response:
    row, record = visit.find_task(dag, task, template, cluster)
    reports = visit.reports
    runs, trials = reports.list_runs(row), reports.list_trials(cluster=record.cluster, template=record.template)
    return visit.render_page(
        "task",
        **_describe_script(visit, row, record),
        versions=reports.list_tasks(dag_id=record.dag_id, task_id=record.task_id).rows,
        runs=runs,
        costs=charts.run_costs(runs),
        ranked=charts.build_time_chart(runs, trials),
        trials=trials,
        history=reports.list_task_events(row),
    )


@router.get("/queue")
def show_queue(visit: VisitDep, section: Section | None = None, page: PageNumber = 1) -> Response:
    shown: list[Section] = [section] if section else ["tonight", "resting", "refused", "skipped"]
    sections = {name: visit.reports.queue(name, page) for name in shown}
    return visit.render_page("queue", sections=sections, trials=[] if section else visit.reports.list_trials())


@router.get("/advice")
def show_advice(
    visit: VisitDep,
    cores: Annotated[int | None, Query(ge=1, le=MOST_CORES)] = None,
    memory_gb: Annotated[float | None, Query(ge=0.1, le=MOST_MEMORY_GB)] = None,
    page: PageNumber = 1,
) -> Response:
    hardware = Hardware.from_store(visit.store)
    if cores and memory_gb:
        hardware = replace(hardware, machine=Machine(cores, memory_gb))
    elif cores or memory_gb:
        raise HTTPException(400, "Give cores and memory_gb together.")
    advice, first = build_advice(visit.store, visit.reports, hardware), (page - 1) * PAGE_SIZE
    return visit.render_page(
        "advice",
        advice=advice,
        listed=Page(advice["findings"][first : first + PAGE_SIZE], page, len(advice["findings"]) > first + PAGE_SIZE),
        first_rank=first + 1,
        wording=wording,
        machine=hardware.machine or hardware.yarn_node,
        most_cores=MOST_CORES,
        most_memory_gb=MOST_MEMORY_GB,
    )


@router.get("/try")
def try_a_query(
    visit: VisitDep,
    dag: Text = "",
    task: Text = "",
    template: Text = "",
    cluster: Text = "",
    search: Text = "",
    page: PageNumber = 1,
) -> Response:
    if not dag:
        return visit.render_page("choose", listed=visit.reports.list_tasks(search, page), search=search)
    row, record = visit.find_task(dag, task, template, cluster)
    trials = visit.reports.list_trials(cluster=record.cluster, template=record.template)
    return visit.render_page(
        "try", **_describe_script(visit, row, record), trials=trials[:1], today=visit.reports.list_days(1)[0]
    )


def _describe_script(visit: Visit, row: Row, record: TaskRecord) -> dict[str, Any]:
    expected = preview_lookup(visit.store, record)
    may_read_literals = visit.visitor.may_read_rendered_fields(record.dag_id)
    return {
        "task": add_savings(row),
        "sql": format_script(record.request, visit.store.cache.get_cluster(record.cluster).engine, may_read_literals),
        "is_masked": not (may_read_literals and record.request and record.request.is_rendered_field),
        "key_problem": visit.store.cipher.problem,
        "preview": expected,
        "graphs": draw_plans(expected.template.plans, expected.marks),
        "miss": visit.reports.get_trial_request(row),
        "may_edit": visit.visitor.may_edit(record.dag_id),
    }
