"""From templates to responses. Everything is escaped, and the browser is told to run no other script."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from pygments.lexers.sql import SqlLexer
from pygments.token import Comment, Keyword, Literal

from airflow_dejavu.reporting import formatting

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_COLOURED_CHARACTERS = 20_000  # colouring more would take longer than the rest of the page
_COLOURS = {"keyword": Keyword, "literal": Literal, "comment": Comment}
_LEXER = SqlLexer(stripnl=False, ensurenl=False)


def render_page(request: Request, name: str, status: int = 200, /, **values: object) -> HTMLResponse:
    query = {key: value for key, value in request.query_params.items() if key != "done"}

    def build_current_url(**changes: object) -> str:
        return f"?{urlencode(query | changes)}"

    context = {"url": partial(build_url, request), "here": build_current_url, "done": request.query_params.get("done")}
    page = _TEMPLATES.get_template(f"{name}.html").render(context | values)
    return HTMLResponse(page.encode(errors="backslashreplace"), status, HEADERS)


def build_url(request: Request, path: str, /, **query: object) -> str:
    """The root path is Airflow's base URL and our mount."""
    return f"{request.scope.get('root_path', '')}/{path}{'?' if query else ''}{urlencode(query)}"


def _get_task_parameters(row: Mapping[str, Any]) -> dict[str, str]:
    return {"dag": row["dag_id"], "task": row["task_id"], "template": row["template"], "cluster": row["cluster"]}


def _highlight_sql(sql: str) -> Iterator[tuple[str, str]]:
    def get_token_class(token: tuple[Any, str]) -> str:
        return next((name for name, kind in _COLOURS.items() if token[0] in kind), "")

    for name, tokens in groupby(_LEXER.get_tokens(sql[:_COLOURED_CHARACTERS]), get_token_class):
        yield name, "".join(text for _, text in tokens)
    yield "", sql[_COLOURED_CHARACTERS:]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["baseline"] = formatting.BASELINE
_TEMPLATES.filters |= {
    "highlight_sql": _highlight_sql,
    "task_parameters": _get_task_parameters,
    "amount": formatting.format_amount,
    "share": formatting.format_share,
    "size": formatting.format_size,
    "time": formatting.format_time,
    "task_name": formatting.format_task_name,
}
