"""Records plans that have changed."""

import difflib
from collections.abc import Mapping

from airflow_dejavu.model import Plan, Task
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Event, Store
from airflow_dejavu.tuning.planning import get_scanned_bytes, has_same_stages

Plans = Mapping[int, Plan]

_DRIFT = 2  # times the input


def record_changed_plans(
    store: Store, cluster: str, template: str, before: Plans, after: Plans, task: Task | None
) -> None:
    """A template's first plans are compared with those of the script that its task ran before."""
    names = {"cluster": cluster, "template": template}
    names |= {"dag_id": task.dag_id, "task_id": task.task_id} if task else {}
    edited = ""
    if task and not before and (earlier := store.tasks.find_replaced_template(task, cluster, template)):
        before, edited = store.cache.get_template(cluster, earlier).plans, "The script has changed.\n"
    common = sorted(set(before) & set(after))
    compared = sorted({*before, *after}) if edited and before else common
    if any(not has_same_stages(before.get(index, ()), after.get(index, ())) for index in compared):
        lines = difflib.ndiff(_format_plan_lines(before, compared), _format_plan_lines(after, compared))
        difference = "\n".join(line for line in lines if not line.startswith("?"))
        store.events.add(Event("plan changed", edited + difference, **names))  # type: ignore[arg-type]
        return
    then, now = (max((get_scanned_bytes(plans[index]) for index in common), default=0) for plans in (before, after))
    if then and now > _DRIFT * then and not edited:
        detail = f"Its input has grown {now / then:.1f} times, so its setup is looked up and sized anew."
        store.events.add(Event("stale", detail, **names))  # type: ignore[arg-type]


def _format_plan_lines(plans: Plans, indexes: list[int]) -> list[str]:
    """Without the stages' names, which are renumbered when one is added."""
    return [f"statement {index + 1}: {compute_signature(stage)}" for index in indexes for stage in plans.get(index, ())]
