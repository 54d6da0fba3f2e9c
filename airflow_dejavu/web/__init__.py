"""The cache view. Logins, rights and the nightly DAG come from the Site that it is built with."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from airflow_dejavu.errors import DejavuError, StoreError
from airflow_dejavu.store.database import describe_cause
from airflow_dejavu.store.signatures import NotFoundError
from airflow_dejavu.web import actions, files, pages
from airflow_dejavu.web.render import render_page
from airflow_dejavu.web.site import Site, Visitor
from airflow_dejavu.web.visit import Visit, require_right


def build_app(site: Site) -> FastAPI:
    def identify_visitor(request: Request, visitor: Annotated[Visitor, Depends(site.visitor)]) -> None:
        request.state.visit = Visit(request, site, visitor)

    def require_read_access(request: Request) -> None:
        require_right(request.state.visit.visitor.may_read_dags(), "read DAGs")

    def render_error(request: Request, error: Exception) -> HTMLResponse:
        status, title, cause = _describe_error(error)
        login = "" if hasattr(request.state, "visit") or status not in (401, 403) else site.get_login_url()
        return render_page(request, "problem", status, title=title, cause=cause, login=login, of_store=status == 503)

    # The login is the whole app's dependency, so no route can be added without it.
    app = FastAPI(dependencies=[Depends(identify_visitor)], openapi_url=None)
    app.include_router(files.assets)
    for router in (pages.router, actions.router, files.sheets):
        app.include_router(router, dependencies=[Depends(require_read_access)])
    for kind in (HTTPException, RequestValidationError, DejavuError, SQLAlchemyError):
        app.add_exception_handler(kind, render_error)
    return app


def _describe_error(error: Exception) -> tuple[int, str, str]:
    if isinstance(error, HTTPException):
        return error.status_code, HTTPStatus(error.status_code).phrase, str(error.detail)
    if isinstance(error, RequestValidationError):
        return 400, "Bad request", "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
    if isinstance(error, StoreError | SQLAlchemyError):
        return (
            503,
            "The store cannot be reached",
            str(error) if isinstance(error, StoreError) else describe_cause(error),
        )
    if isinstance(error, NotFoundError):
        return 404, "Nothing recorded", str(error)
    return 409, "That cannot be done", str(error)
