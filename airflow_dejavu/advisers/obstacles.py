"""Detects skew and small files, which no setting can fix."""

from collections.abc import Iterator

from airflow_dejavu.model import MB, Profile, Stage

_LEAST_TASKS = 2
_LEAST_RECORDS = 100_000
_SKEW = 0.75  # of the way from an even share to everything
_MANY_TIMES_EVEN = 5
_MANY_FILES = 100
_SMALL_FILE = MB


def is_skewed(profile: Profile) -> bool:
    share, tasks = profile.largest_task_share, profile.reduce_tasks or profile.tasks or 0
    if share is None or tasks < _LEAST_TASKS or (profile.records_in or 0) < _LEAST_RECORDS:
        return False
    return share >= min(_MANY_TIMES_EVEN / tasks, 1 / tasks + _SKEW * (1 - 1 / tasks))


def has_small_files(stage: Stage, profile: Profile) -> bool:
    files = profile.input_files or 0
    return files >= _MANY_FILES and stage.input_bytes is not None and stage.input_bytes < files * _SMALL_FILE


def find_obstacles(stage: Stage, profile: Profile) -> Iterator[str]:
    if "reduce" in stage.roles and is_skewed(profile):
        tasks, share = profile.reduce_tasks or profile.tasks, profile.largest_task_share
        yield f"skew in {stage.name}, where one of {tasks} tasks gets {share:.0%} of the rows"
    if has_small_files(stage, profile):
        yield f"the {profile.input_files} small files that {stage.name} reads"
