"""A script that is about to run in production."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from airflow_dejavu.engines import Server, check_knobs
from airflow_dejavu.model import Endpoint, Request, Task
from airflow_dejavu.settings import split_names
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.host import Count, Host, count_nothing
from airflow_dejavu.tuning.lookup.decision import Decision


@dataclass(frozen=True)
class TuningRequest:
    task: Task
    request: Request
    store: Store
    server: Server
    planner: Callable[[], Server] | None = None
    count: Count = count_nothing
    mask_in_logs: Callable[[str], None] = lambda secret: None
    mode: str = "apply"
    seconds_left: float | None = None  # until the task's own time limit
    refine: Callable[[TuningContext, Decision], Decision] | None = None  # only for ad-hoc scripts, as it takes seconds

    @classmethod
    def from_host(cls, host: Host, task: Task, request: Request, planning_conn_id: str | None = None) -> TuningRequest:
        """A shared server plans its own scripts. No application is ever started just to plan."""
        settings, server = host.load_settings(), host.connect(request.endpoint)
        planner: Callable[[], Server] | None = lambda: server  # noqa: E731
        if request.endpoint.channel == "spark-sql":
            conn_id = planning_conn_id or settings.planning_conn_id
            planner = partial(host.connect, Endpoint("hiveserver2", conn_id)) if conn_id else None
        check_knobs([*request.rules.pinned, *request.rules.excluded, *split_names(settings.excluded_knobs)])
        excluded = (*request.rules.excluded, *split_names(settings.excluded_knobs))
        rules = replace(
            request.rules,
            excluded=excluded,
            max_memory_mb=settings.max_memory_mb,
            trusted_functions=tuple(sorted(settings.trusted)),
            has_yarn_url=bool(settings.yarn_url),
        )
        request = replace(request, rules=rules)
        return cls(task, request, host.store(), server, planner, host.count, host.mask_in_logs)
