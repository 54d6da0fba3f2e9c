"""Each task's present settings, as lines to paste into its script. They need nothing of ours."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from airflow_dejavu.model import ConfigOverrides
from airflow_dejavu.model.masking import MASK
from airflow_dejavu.script import fits_in_script
from airflow_dejavu.store import Store
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.decision import look_up

_UNSAFE_IN_COMMENT = re.compile(r"[^\w .,:()/-]")  # some clients split at a semicolon even in a comment


def set_lines(store: Store, **equal: str) -> Iterator[str]:
    """For the scripts of each task's latest DAG run."""
    for name, group in groupby(
        store.open_reports().iterate_tasks(**equal), lambda row: f"{row['dag_id']}.{row['task_id']}"
    ):
        rows = sorted(group, key=lambda row: row["last_run_at"])
        current = [row for row in rows if row["dag_run_id"] == rows[-1]["dag_run_id"]]
        for number, row in enumerate(current, 1):
            yield _format_comment(name + (f", script {number} of {len(current)}" if len(current) > 1 else ""))
            if row["request"] is None:
                yield _format_comment("nothing to set: its script is not stored")
            else:
                yield from _format_script_lines(store, TuningContext.from_store(store, row["cluster"], row["request"]))
            yield ""


def _format_script_lines(store: Store, context: TuningContext) -> Iterator[str]:
    decision = look_up(store, context)
    overrides = decision.composition.overrides
    usual = context.cluster.usual
    every = [
        (key, value) for scoped in (overrides.launch, *overrides.statements.values()) for key, value in scoped.items()
    ]
    if unsafe := [key for key, value in every if not fits_in_script(f"{value} {usual.get(key)}")]:
        yield _format_comment(f"nothing to set: the value of {unsafe[0]} cannot be written in a script")
    elif masked := [key for key, value in every if MASK in value]:
        yield _format_comment(f"nothing to set: {masked[0]} would repeat JVM options of the cluster, which are masked")
    elif not overrides:
        yield _format_comment(f"nothing to set: {decision.reason}")
    else:
        yield from _format_override_lines(context, overrides, usual)


def _format_override_lines(
    context: TuningContext, overrides: ConfigOverrides, usual: Mapping[str, str]
) -> Iterator[str]:
    knobs, at_launch = context.engine.knobs, context.cluster.settings_at_launch
    # A running Spark application refuses a SET of its memory.
    fixed = {key for key in overrides.launch if at_launch and (key not in knobs or knobs[key].is_memory)}
    if fixed:
        yield "-- as conf of the operator: " + ",".join(f"{key}={overrides.launch[key]}" for key in sorted(fixed))
    if first := {key: value for key, value in overrides.launch.items() if key not in fixed}:
        yield _format_comment("at the top of the script")
        yield from _format_set_statements(context, first)
    for statement in context.script.tunable:
        if settings := overrides.statements.get(statement.index):
            yield _format_comment(f"before statement {statement.index + 1}")
            yield from _format_set_statements(context, settings)
            if statement is not context.script.statements[-1]:  # the next one may need more
                yield _format_comment(f"after statement {statement.index + 1}")
                yield from _format_set_statements(context, {key: usual[key] for key in settings})


def _format_set_statements(context: TuningContext, settings: Mapping[str, str]) -> list[str]:
    return [f"{context.engine.build_set_statement(key, value)};" for key, value in settings.items()]


def _format_comment(text: str) -> str:
    return f"-- {_UNSAFE_IN_COMMENT.sub('_', text)}"
