"""Puts the cache view into Airflow's UI. Every worker loads this module, so it imports nothing of the view."""

from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

_MOUNT = "/dejavu"
# Airflow puts its base URL before the mount, but not before a view's address.
_ROOT = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/") + _MOUNT


class _LazyApp:
    @cached_property
    def _app(self) -> Any:
        from airflow_dejavu.provider.site import AirflowSite
        from airflow_dejavu.web import build_app

        return build_app(AirflowSite())

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)


def _describe_view(destination: str, url_route: str, page: str) -> Any:
    return {"name": "DejaVu", "destination": destination, "url_route": url_route, "href": f"{_ROOT}/{page}"}


class DejavuPlugin(AirflowPlugin):
    name = "dejavu"
    fastapi_apps = [{"name": "DejaVu", "url_prefix": _MOUNT, "app": _LazyApp()}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        _describe_view("nav", "dejavu", ""),
        _describe_view("task", "dejavu-task", "task?dag={DAG_ID}&task={TASK_ID}"),
        _describe_view("task_instance", "dejavu-task-instance", "task?dag={DAG_ID}&task={TASK_ID}"),
    ]
