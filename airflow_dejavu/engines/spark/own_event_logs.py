"""The event logs that we turn on: where they go, what they leave out, and when they are deleted."""

import os
import re
import shutil
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

lazy import fsspec

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model.masking import is_number_or_switch, mask_address

MARKER_KEY = "spark.dejavu.ownEventLog"  # tells our logs from others in a remote directory
MAX_AGE_SECONDS = 14 * 86400  # a weekly nightly DAG can miss one run

_REDACTION_KEY = "spark.redaction.regex"
_DEFAULT_REDACTION = "(?i)secret|password|token|access[.]?key"
_COMMAND_LINE_KEY = "sun.java.command"
_SIZING_KEY = re.compile(r"spark\.(?:executor|driver|memory|task|cores|dynamicAllocation|sql|yarn\.am)\.")


def is_remote(location: str) -> bool:
    return urlsplit(location).scheme not in ("", "file")


def build_settings(location: str, defaults: Mapping[str, str], task_properties: Mapping[str, str]) -> dict[str, str]:
    """The settings that write an event log under `location`. Raises DejavuError if that is not writable."""
    # Spark redacts a property whose key or value matches. Metrics need only the sizes and the master.
    hidden_keys = {key for key, value in task_properties.items() if not _is_needed(key, value)}
    # Spark copies these into Hadoop's configuration, which it logs too.
    hidden_keys |= {key.removeprefix("spark.hadoop.").replace("spark.hive.", "hive.") for key in hidden_keys}
    alternatives = "|".join(map(re.escape, [_COMMAND_LINE_KEY, *sorted(hidden_keys)]))
    configured = {**defaults, **task_properties}.get(_REDACTION_KEY, _DEFAULT_REDACTION)
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": _prepare_remote(location) if is_remote(location) else _prepare_local(location),
        "spark.eventLog.compression.codec": "zstd",
        _REDACTION_KEY: f"^(?:{alternatives})$|{configured}",
        MARKER_KEY: "true",
    }


def remove_expired_local_logs(location: str) -> None:
    """Those of runs that were never recorded or collected. Cheap enough for a task, whose disk no other may see."""
    with suppress(OSError):
        expiry = time.time() - MAX_AGE_SECONDS
        for entry in _get_private_directory(location).iterdir():
            with suppress(OSError):  # another task may be deleting it
                if entry.stat().st_mtime >= expiry:
                    continue
                if not entry.is_dir():
                    entry.unlink()
                elif all(part.stat().st_mtime < expiry for part in entry.iterdir()):
                    shutil.rmtree(entry)


def _is_needed(key: str, value: str) -> bool:
    if key == "spark.master":
        return mask_address(value) == value
    return bool(_SIZING_KEY.match(key) and is_number_or_switch(value))


def _get_private_directory(location: str) -> Path:
    """Everything in it is ours."""
    address = urlsplit(location)
    return Path(address.path if address.scheme else location).absolute() / f"dejavu-{os.geteuid()}"


def _prepare_local(location: str) -> str:
    directory = _get_private_directory(location)
    directory.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    directory.mkdir(exist_ok=True, mode=0o700)
    status = directory.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise DejavuError(f"{directory} belongs to another user, so event logs would not be private; remove it")
    # Spark lets the group read its logs. The setgid bit says that an administrator chose that group.
    directory.chmod(0o2770 if directory.parent.stat().st_mode & stat.S_ISGID else 0o700)
    remove_expired_local_logs(location)
    # Hadoop takes a path as it is typed, not percent-encoded. The scheme keeps it off the default file system.
    return f"file://{directory}"


def _prepare_remote(location: str) -> str:
    files, path = fsspec.core.url_to_fs(location)
    files.touch(f"{path}/.dejavu")  # Spark does not start if it cannot write its event log
    return location
