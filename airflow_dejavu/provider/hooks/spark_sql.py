"""Runs the stock SparkSqlHook with another script, further arguments and a reader of its output."""

import copy
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any


class SparkSqlHookClient:
    def __init__(self, hook: Any, log: Any) -> None:
        self.log = log
        self._stock_hook = self._running_hook = hook

    @property
    def process(self) -> subprocess.Popen[Any] | None:
        process: subprocess.Popen[Any] | None = self._running_hook._sp
        return process

    def get_arguments(self) -> list[str]:
        """The task's options for spark-sql, without its script."""
        hook = copy.copy(self._stock_hook)
        hook._sql, hook._verbose = "", False
        return list(hook._prepare_command([])[1:])

    def read_script(self) -> str:
        sql: str = self._stock_hook._sql.strip()
        return Path(sql).read_text(encoding="utf-8") if self._has_script_file() else sql

    def run_command(self, sql: str | None, arguments: Sequence[str], read_line: Callable[[str], bool]) -> None:
        with ExitStack() as cleanup:
            command_hook = copy.copy(self._stock_hook)
            if sql is not None and self._has_script_file():  # spark-sql reads comments differently under -e
                path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dejavu-")), "script.sql")
                path.write_text(sql, encoding="utf-8")
                command_hook._sql = str(path)
            elif sql is not None:
                command_hook._sql = sql
            # This copy keeps the task's own script for its error. The hook's `conf` would be split at commas.
            self._running_hook = hook = copy.copy(self._stock_hook)
            hook._prepare_command = lambda extra: [*command_hook._prepare_command(extra), *arguments]
            hook._log = _OutputReader(self._stock_hook.log, read_line)
            hook.run_query()

    def kill(self) -> None:
        self._running_hook.kill()

    def _has_script_file(self) -> bool:
        return bool(self._stock_hook._sql.strip().endswith((".sql", ".hql")))


class _OutputReader:
    """The hook hands spark-sql's output to its log and to nothing else."""

    def __init__(self, log: Any, read_line: Callable[[str], bool]) -> None:
        self._log, self._read_line = log, read_line

    def info(self, line: str, *values: object) -> None:
        if self._read_line(line):
            self._log.info(line, *values)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)
