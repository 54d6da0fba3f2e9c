"""Asks for a task's trial."""

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.store import Event, Store, TaskRecord, TrialRequest
from airflow_dejavu.store.tasks import get_task_key


def profile_again(store: Store, task: TaskRecord, actor: str) -> None:
    store.cipher.require_key()
    if task.request is None:
        raise DejavuError("its script is not stored, so it cannot be profiled until it has run again")
    store.queue.add(TrialRequest(**get_task_key(task), request=task.request, forced=True))
    store.events.add(Event("profile again", "", **get_task_key(task), actor=actor))
