"""One request by someone who is logged in: what they may see and change."""

import hmac
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from airflow_dejavu.store import Store, TaskRecord
from airflow_dejavu.store.paging import MAX_PAGE, Row
from airflow_dejavu.store.reports import Reports
from airflow_dejavu.store.signatures import NotFoundError
from airflow_dejavu.web.render import build_url, render_page
from airflow_dejavu.web.site import Site, Visitor

Text = Annotated[str, Query(max_length=250, pattern=r"^[^\x00]*$")]
PageNumber = Annotated[int, Query(ge=1, le=MAX_PAGE)]


@dataclass(frozen=True)
class Visit:
    request: Request
    site: Site
    visitor: Visitor

    @cached_property
    def store(self) -> Store:
        return self.site.store()

    @cached_property
    def reports(self) -> Reports:
        return self.store.open_reports(self.visitor.readable)

    @property
    def token(self) -> str:
        return compute_form_token(self.site.get_secret(), self.visitor.id)

    def find_task(self, dag: str, task: str, template: str, cluster: str) -> tuple[Row, TaskRecord]:
        """The latest that fits. A task that the visitor may not read is no different from one that never ran."""
        filters = {"dag_id": dag, "task_id": task, "template": template, "cluster": cluster}
        if not (
            matches := self.reports.list_tasks("", 1, **{name: value for name, value in filters.items() if value}).rows
        ):
            raise NotFoundError(
                "DejaVu has no record of this task. A task appears here once it has run as a tuned one."
            )
        [record] = self.store.tasks.find(**{name: matches[0][name] for name in filters})
        return matches[0], record

    def may_change(self, signature: Row) -> bool:
        """Its setup serves every DAG that shares it."""
        editable = self.visitor.editable
        return editable is None or self.reports.is_used_only_by(signature, editable)

    def render_page(self, name: str, /, **values: object) -> HTMLResponse:
        return render_page(self.request, name, token=self.token, paused_by=self.store.get_pausing_actor(), **values)

    def redirect(self, path: str, **query: object) -> RedirectResponse:
        return RedirectResponse(build_url(self.request, path, **query), status_code=303)


def compute_form_token(secret: str, visitor_id: str) -> str:
    """Goes into every form. Another site can make a browser send its cookie, but cannot read this."""
    return hmac.new(secret.encode(), f"dejavu form {visitor_id}".encode(), "sha256").hexdigest()


def require_right(allowed: bool, right: str) -> None:
    if not allowed:
        raise HTTPException(403, f"This needs the right to {right}.")


def _get_current_visit(request: Request) -> Visit:
    visit: Visit = request.state.visit
    return visit


VisitDep = Annotated[Visit, Depends(_get_current_visit)]
