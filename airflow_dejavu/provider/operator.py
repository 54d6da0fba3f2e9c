"""What the tuned operators share."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from airflow.providers.common.compat.sdk import AirflowException
from airflow.sdk import BaseOperator, get_current_context

if TYPE_CHECKING:
    from airflow_dejavu.clients.runner import ScriptRunner
    from airflow_dejavu.engines import Server
    from airflow_dejavu.model import Request
    from airflow_dejavu.provider.host import AirflowHost

T = TypeVar("T")


class Tuned(BaseOperator):
    """Each parameter can also be given in `default_args` or `params`, of the task or its DAG.

    :param dejavu_mode: "off", "observe" or "apply". Defaults to `[dejavu] mode`.
    :param dejavu_pin: values that these knobs have in every tuned run, such as `{"spark.executor.memory": 1536}`
    :param dejavu_exclude: knobs that are never set
    :param dejavu_release: keys that the task or its script sets, and that may be tuned all the same
    """

    def __init__(
        self,
        *,
        dejavu_mode: str | None = None,
        dejavu_pin: Mapping[str, int] | None = None,
        dejavu_exclude: Sequence[str] | str | None = None,
        dejavu_release: Sequence[str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dejavu_mode = dejavu_mode
        self.dejavu_pin = dejavu_pin
        self.dejavu_exclude = dejavu_exclude
        self.dejavu_release = dejavu_release


def execute_tuned(
    owner: Any,
    context: Any,
    describe: Callable[[AirflowHost], Request | None],
    create_runner: Callable[[Server], ScriptRunner[Any]],
    run_stock: Callable[[], Any],
    convert_output: Callable[[Any], Any] = lambda output: output,
) -> Any:
    """`owner` is the operator or hook. It sets its `_killed` when its task is killed."""
    log, owner._killed, started = owner.log, False, time.time()
    if context is None:
        with suppress(RuntimeError):  # a hook can be called from anywhere
            context = get_current_context()
    context = context or {}
    operator = owner if isinstance(owner, BaseOperator) else getattr(owner, "operator", None) or context.get("task")

    def before_start() -> None:
        until_it_runs.close()
        # Airflow only calls on_kill and carries on. Between statements there is nothing for that to stop.
        if owner._killed:
            raise AirflowException("The task was killed before its next statement started")

    def run_stock_unless_killed() -> Any:
        before_start()
        return run_stock()

    def create_task_runner(server: Server) -> ScriptRunner[Any]:
        runner = create_runner(server)
        runner.before_start, runner.is_killed = before_start, lambda: owner._killed
        return runner

    with ExitStack() as until_it_runs:
        # Our imports would set off a collection of Airflow's whole heap, which takes as long as they do.
        if gc.isenabled():
            until_it_runs.callback(gc.enable)
            gc.disable()
        # Imported here so that parsing a DAG does not pay for them, and a broken installation does not fail the task.
        try:
            from airflow_dejavu.provider.host import AirflowHost
            from airflow_dejavu.provider.task_options import TaskOptions
            from airflow_dejavu.tuning.execution.run import run_task
            from airflow_dejavu.tuning.request import TuningRequest
        except Exception as error:  # noqa: BLE001 - production fails open
            log.warning("dejavu is not tuning this run: %s", repr(error))
            return run_stock_unless_killed()
        host, task_options = AirflowHost(), TaskOptions(operator, context)

        def create_job() -> TuningRequest | None:
            if (mode := task_options.get_mode(host.load_settings())) == "off":
                log.info("dejavu skip: its mode is off; running untuned")
                return None
            if (request := describe(host)) is None:
                return None
            request = replace(request, rules=task_options.get_rules(), endpoint=host.record_identity(request.endpoint))
            request = _add_display_text(request, getattr(owner, "operator", owner), host)
            job = TuningRequest.from_host(
                host, task_options.get_task(), request, task_options.get_option("dejavu_planning_conn_id")
            )
            return replace(job, mode=mode, seconds_left=task_options.get_seconds_left(started))

        return run_task(
            host.load_settings, create_job, create_task_runner, run_stock_unless_killed, log, convert_output
        )


def _add_display_text(request: Request, operator: Any, host: AirflowHost) -> Request:
    """Only the task's process knows the secrets that Airflow masks. `operator` is None for a bare hook."""
    name = next((name for name in ("sql", "hql") if name in getattr(operator, "template_fields", ())), None)
    field_text = replace(request, sql=getattr(operator, name)).text if name else ""
    is_rendered_field = bool(field_text) and not field_text.strip().endswith((".sql", ".hql"))  # or only a path is
    text = host.redact(field_text if is_rendered_field else request.text)
    return replace(request, redacted_sql=None if text == request.text else text, is_rendered_field=is_rendered_field)
