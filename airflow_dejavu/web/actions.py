"""The buttons. Each is recorded with who pressed it, and leads back to a page."""

import hmac
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Response

from airflow_dejavu.reporting.actions import profile_again
from airflow_dejavu.web.visit import Text, VisitDep, require_right


def _verify_form_origin(visit: VisitDep, token: Annotated[str, Form()] = "") -> None:
    same_origin = visit.request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (same_origin and hmac.compare_digest(token.encode(), visit.token.encode())):
        raise HTTPException(403, "This request did not come from one of these pages. Reload the page and try again.")


router = APIRouter(dependencies=[Depends(_verify_form_origin)])


@router.post("/signature/{action}")
def change_setup(visit: VisitDep, action: Literal["pin", "unpin", "evict"], key: Text, cluster: Text) -> Response:
    signature = visit.store.signatures.get_signature(key, cluster)
    require_right(visit.may_change(signature), "edit every DAG that shares this signature")
    if action == "evict":
        visit.store.setups.evict(signature["cluster_key"], key, visit.visitor.name)
    else:
        visit.store.setups.pin(signature["cluster_key"], key, action == "pin", visit.visitor.name)
    return visit.redirect("signature", key=key, cluster=cluster, done=action)


@router.post("/profile/{when}")
def request_trial(
    visit: VisitDep, when: Literal["tonight", "now"], dag: Text, task: Text, template: Text, cluster: Text
) -> Response:
    _, record = visit.find_task(dag, task, template, cluster)
    require_right(visit.visitor.may_edit(record.dag_id), "edit this task's DAG")
    profile_again(visit.store, record, visit.visitor.name)
    page, done = ("try", visit.visitor.start_nightly()) if when == "now" else ("task", "queued")
    return visit.redirect(page, dag=dag, task=task, template=template, cluster=cluster, done=done)


@router.post("/tuning/{switch}")
def switch_tuning(visit: VisitDep, switch: Literal["pause", "resume"]) -> Response:
    require_right(visit.visitor.editable is None, "edit all DAGs")
    visit.store.set_paused(switch == "pause", visit.visitor.name)
    return visit.redirect("", done=switch)
