"""Sessions of our own through beeline, which can log in wherever a task's beeline can."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from airflow_dejavu.engines import Engine, Rows, load_engine
from airflow_dejavu.engines.console import Console, open_console
from airflow_dejavu.engines.shared import SharedServer, SharedSession
from airflow_dejavu.errors import EngineError

# As a script, because at a terminal it would act on tabs.
_OPTIONS = ("--silent=true", "--force=true", "--outputformat=tsv2", "--showHeader=false", "--nullemptystring=true")
_ECHO = re.compile(r"\d+: jdbc:hive2:|[. ]{6,}[\w']*> ")
_OVER = "dejavu.over"


class Beeline(SharedServer):
    def __init__(self, address: str, command: Sequence[str], env: Mapping[str, str] = os.environ) -> None:
        super().__init__(address)
        self._command = [*command, *_OPTIONS, "-f", "/dev/stdin"]
        self._env = env

    @contextmanager
    def _open(self, deadline: float) -> Iterator[SharedSession]:
        with open_console(self._command, self._env, deadline) as client:
            yield _BeelineSession(client)


class _BeelineSession(SharedSession):
    def __init__(self, client: Console) -> None:
        super().__init__()
        self._client = client
        self._statement_log: Sequence[str] = ()

    @property
    def engine(self) -> Engine:
        return load_engine("hive")

    @property
    def version(self) -> str:
        return str(self.execute("SELECT version()")[0][0]).split()[0]

    def execute(self, sql: str) -> Rows:
        return self._fetch_rows(f"{sql}\n;\n")

    def run(self, index: int, sql: str, settings: Mapping[str, str]) -> Rows:
        with self.measure_statement(index, settings, lambda: ("", self._statement_log)):
            try:
                return self._fetch_rows(f"!set silent false\n{sql}\n;\n!set silent true\n")  # silence hides the log
            finally:
                self._statement_log = self._client.messages

    def get_statement_log(self) -> Sequence[str]:
        return self._statement_log

    def _fetch_rows(self, commands: str) -> Rows:
        printed = self._client.ask(f"{commands}SET {_OVER};\n", _OVER)
        if any(line.startswith("Error: ") for line in self._client.messages):
            raise EngineError(self._client.get_error_text())
        return [line.replace("\0", "").split("\t") for line in printed if line and not _ECHO.match(line)]
