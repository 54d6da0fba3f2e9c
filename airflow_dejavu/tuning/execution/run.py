"""A production run: plan, execute, record, resume. Whatever goes wrong in tuning, the task runs as stock."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from airflow_dejavu.clients.runner import ScriptRunner
from airflow_dejavu.engines import Server
from airflow_dejavu.errors import describe_error
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.execution.plan import RunPlan, plan_run
from airflow_dejavu.tuning.execution.record import Log, RunRecorder
from airflow_dejavu.tuning.execution.resume import find_resume_point, prepare_resume
from airflow_dejavu.tuning.lookup.decision import Decision
from airflow_dejavu.tuning.request import TuningRequest
from airflow_dejavu.tuning.timeout import call_with_timeout


def run_task(
    read_settings: Callable[[], Settings],
    describe: Callable[[], TuningRequest | None],
    create_runner: Callable[[Server], ScriptRunner[Any]],
    run_stock: Callable[[], Any],
    log: Log,
    convert_output: Callable[[Any], Any] = lambda output: output,
) -> Any:
    """`describe` gives None for a task that is not ours to tune. `convert_output` takes the runner's output."""
    try:
        settings = read_settings()
        plan = call_with_timeout(settings.lookup_timeout_seconds, lambda: plan_run(settings, describe()))
        runner = create_runner(plan.job.server) if isinstance(plan, RunPlan) else None
    except Exception as error:  # noqa: BLE001 - production fails open
        log.warning("dejavu is not tuning this run: %s", describe_error(error))
        plan = runner = None
    if plan:
        log.info("%s", str(plan if isinstance(plan, Decision) else plan.decision))
    if not (isinstance(plan, RunPlan) and runner):
        return run_stock()
    with closing(runner):
        _execute_plan(plan, runner, log)
    return convert_output(runner.get_output())


def _execute_plan(plan: RunPlan, runner: ScriptRunner[Any], log: Log) -> None:
    recorder = RunRecorder(plan, log)
    result = runner.run_script(plan.script_run)
    recorder.record_run(result)
    if result.failure is None:
        return

    recorder.revoke_if_certain(result)
    resume_point = find_resume_point(plan, result, log)
    if resume_point is None:
        raise result.failure.error
    if resume_point.statement_index < len(plan.context.script.statements):
        resumed = runner.run_script(prepare_resume(plan, resume_point, log))
        recorder.record_run(resumed, is_resumed=True)
        if resumed.failure:
            raise resumed.failure.error
        recorder.revoke_if_confirmed(result, resumed)
    else:
        recorder.revoke_if_confirmed(result, None)
