"""A conversation with an engine's command-line client, which answers on standard output."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from airflow_dejavu.engines.process import end_process_tree
from airflow_dejavu.errors import EngineError, StatementTimeoutError

_EXIT_SECONDS = 30


@contextmanager
def open_console(command: Sequence[str], env: Mapping[str, str], deadline: float) -> Iterator[Console]:
    with tempfile.TemporaryDirectory(prefix="dejavu-") as directory:
        client = Console(command, env, Path(directory), deadline)
        try:
            yield client
        finally:
            client.close()


class Console:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], directory: Path, deadline: float) -> None:
        self.directory = directory
        self.messages: list[str] = []  # standard error during the last exchange, without stack traces
        self._name = command[0]
        self._deadline = deadline
        self._busy = False
        try:
            with (directory / "errors").open("wb") as errors:
                self._process = subprocess.Popen(
                    command,
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    encoding="utf-8",
                    errors="replace",
                    start_new_session=True,  # or its line editor would take over our terminal
                )
        except OSError as error:
            raise EngineError.with_summary(f"cannot start {self._name}: {error.strerror}") from error
        self._errors = (directory / "errors").open(encoding="utf-8", errors="replace")
        seconds = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
        self._alarm = threading.Timer(seconds, end_process_tree, [self._process])
        self._alarm.daemon = True
        self._alarm.start()

    def ask(self, commands: str, last_line: str) -> list[str]:
        """The lines printed before the one that starts with `last_line`."""
        assert self._process.stdout
        if self._busy:
            raise EngineError.with_summary(f"{self._name} was interrupted")
        self._busy = True
        # On a thread, because a client that echoes stops reading while its output is full.
        threading.Thread(target=self._send, args=[commands], daemon=True).start()
        lines: list[str] = []
        for line in self._process.stdout:
            if line.startswith(last_line):
                self._busy = False
                break
            lines.append(line.rstrip("\r\n"))
        self.messages = [line.rstrip("\n") for line in self._errors if line.strip() and not line.startswith("\t")]
        if not self._busy:
            return lines
        if time.monotonic() >= self._deadline:
            raise StatementTimeoutError("stopped at its time limit")
        raise EngineError.with_summary(f"{self._name} exited", self.get_error_text())

    def get_error_text(self) -> str:
        """The last exchange's messages, the client's own error first."""
        recent_messages = self.messages[-200:]
        return "\n".join(
            sorted(recent_messages, key=lambda line: not line.startswith(("[", "Error", "Job aborted", "Exception")))
        )

    def close(self) -> None:
        self._alarm.cancel()
        if not self._busy:
            with suppress(subprocess.TimeoutExpired, ValueError):
                self._process.communicate(timeout=_EXIT_SECONDS)
        end_process_tree(self._process)
        self._errors.close()

    def _send(self, commands: str) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # it has exited, which the reader notices
            self._process.stdin.write(commands)
            self._process.stdin.flush()
