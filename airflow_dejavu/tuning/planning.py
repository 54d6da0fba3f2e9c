"""Keeps a template's plans current."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from airflow_dejavu.engines import Server, Session
from airflow_dejavu.errors import DejavuError, PlanUnavailableError, describe_error
from airflow_dejavu.model import Plan, Profile
from airflow_dejavu.model.masking import MASK
from airflow_dejavu.script import Kind, Statement
from airflow_dejavu.script.disclosure import is_plan_setting, may_hold_credential, may_pass_key, remove_comments
from airflow_dejavu.store import StageId, Store, Template
from airflow_dejavu.tuning.context import TuningContext


def explain_script(
    context: TuningContext, planner: Callable[[], Server], seconds: float
) -> tuple[dict[int, Plan], str]:
    """Plans of the statements that can be planned now, and the first reason why one cannot.

    Only session state is executed, never a write.
    """
    plans: dict[int, Plan] = {}
    troubles: list[DejavuError] = []
    try:
        server = planner()
        if server.identify()[0].name != context.engine.name:
            raise DejavuError(f"the planning connection does not lead to {context.engine.name}")
        with server.open_session(time.monotonic() + seconds) as session:
            session.execute(context.engine.build_use_statement(context.script.database))
            is_own_server = not context.cluster.settings_at_launch  # the task sends it all of this anyway
            for key, value in context.request.settings.items():
                if key not in context.engine.knobs and (is_own_server or is_plan_setting(key, value)):
                    session.execute(context.engine.build_set_statement(key, value))
            for statement in context.script.statements if is_own_server else _select_disclosable(context, session):
                if statement.session_state:
                    session.execute(statement.sql)
                elif statement.tunable:
                    try:
                        plans[statement.index] = context.engine.explain_statement(session, statement)
                    except PlanUnavailableError as error:  # it may read a table that the script has yet to create
                        troubles.append(error)
    except DejavuError as error:
        troubles.append(error)
    sized_plans = {index: plan for index, plan in plans.items() if is_sized(plan)}
    return sized_plans, describe_error(troubles[0]) if troubles else ""


def _select_disclosable(context: TuningContext, session: Session) -> Iterator[Statement]:
    """For a planning connection, whose logs have other readers than the task's. Raises at a possible credential."""
    script, request = context.script, context.request
    has_known_secret = request.display_text.count(MASK) > request.text.count(MASK)
    if has_known_secret or may_pass_key(script, partial(context.engine.find_user_functions, session)):
        raise DejavuError("the script may hold a key, so it is not sent to the planning connection")
    for statement in script.statements:
        if statement.kind is Kind.SET:  # the other statements have their variables substituted
            if not is_plan_setting(statement.changed_key or "", statement.syntax.value or "0"):
                continue
        elif not (statement.session_state or statement.tunable):
            continue
        sql = remove_comments(statement.sql if statement.session_state else statement.explainable, script.dialect)
        if may_hold_credential(sql, script.dialect):  # without it, a later name could resolve to something else
            raise DejavuError(f"statement {statement.index + 1} may hold a credential, so planning stops before it")
        yield replace(statement, sql=sql, explainable=sql)


def save_plans(store: Store, context: TuningContext, template: Template) -> None:
    # With statements left unplanned, try again next time: their tables may exist by then.
    planned_at = time.time() if len(template.plans) == len(context.script.tunable) else 0
    heavy = context.engine.heavy_operators
    store.cache.save_plans(context.cluster.key, context.template, template.plans, template.profiles, heavy, planned_at)


def find_unmeasured_statements(context: TuningContext, template: Template) -> set[int]:
    """The statements that have no plan, or no profile of any of its stages."""
    profiled = {index for index, _ in template.profiles}
    jobless = {index for index, plan in template.plans.items() if not any(stage.roles for stage in plan)}
    return {statement.index for statement in context.script.tunable} - (profiled & set(template.plans)) - jobless


def is_sized(plan: Plan) -> bool:
    return all(stage.input_bytes is not None for stage in plan)


def has_same_stages(one: Plan, other: Plan) -> bool:
    return [(stage.name, stage.operators) for stage in one] == [(stage.name, stage.operators) for stage in other]


def get_scanned_bytes(plan: Plan) -> int:
    return max((stage.input_bytes or 0 for stage in plan), default=0)


def select_valid_profiles(template: Template, plans: Mapping[int, Plan]) -> dict[StageId, Profile]:
    """Select the profiles that were measured on the same stages, at about the same input size."""
    unchanged = {
        index
        for index, plan in plans.items()
        if has_same_stages(plan, known := template.plans.get(index, ()))
        and get_scanned_bytes(plan) <= 1.25 * get_scanned_bytes(known)
    }
    return {stage_id: profile for stage_id, profile in template.profiles.items() if stage_id[0] in unchanged}
