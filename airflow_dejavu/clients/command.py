"""Executes a script through a command-line client, which shows where it is only by what it prints."""

import re
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from airflow_dejavu.clients.runner import ExecutionTracker, ScriptRun, ScriptRunner, is_setting
from airflow_dejavu.model import Progress
from airflow_dejavu.script import Statement

_MAX_LOG_LINES = 10_000
_MAX_LINE_LENGTH = 20_000

type Surround = Callable[[Statement], tuple[Sequence[str], Sequence[str]]]  # statements before and after one


class CommandRunner[T](ScriptRunner[T]):
    """A marker follows each statement of a tuned run: a SET that only asks for a key, so the client prints its name."""

    def __init__(self) -> None:
        super().__init__()
        self.marker_prefix = f"dejavu.done.{uuid.uuid4().hex[:8]}."
        self._marker_answer = re.compile(rf"{re.escape(self.marker_prefix)}(\d+)(?:\t| is undefined)")
        self._statement_log: deque[str] = deque(maxlen=_MAX_LOG_LINES)
        self._run: ScriptRun

    def build_text(
        self, run: ScriptRun, preamble: Iterable[str] = (), surround: Surround = lambda statement: ((), ())
    ) -> str:
        """The script's own text from its first statement, with ours spliced in between."""
        script = run.script
        pieces = [f"{sql};\n" for sql in (*preamble, *run.get_preamble())]
        position = run.statements[0].start if run.first_statement else 0
        for statement in run.statements:
            before, after = surround(statement)
            # Where the end of a statement is in doubt, it runs to the end of the text.
            is_open_ended = statement is script.statements[-1] and statement.syntax.refusal
            if (run.settings or run.resume_point) and not is_setting(statement) and not is_open_ended:
                after = [f"SET {self.marker_prefix}{statement.index}", *after]
            pieces += [script.text[position : statement.start], *(f"{sql};\n" for sql in before)]
            pieces += [script.text[statement.start : statement.end], *(f";\n{sql}" for sql in after)]
            position = statement.end
        return "".join([*pieces, script.text[position:]])

    def start_reading(self, run: ScriptRun) -> None:
        self._run = run
        self._statement_log.clear()

    def read_line(self, line: str, tracker: ExecutionTracker) -> None:
        if marker := self._marker_answer.search(line):
            self._statement_log.clear()
            tracker.complete_statement(int(marker[1]))
        else:
            self._statement_log.append(line[:_MAX_LINE_LENGTH].rstrip("\r\n"))

    def get_statement_log(self) -> list[str]:
        return list(self._statement_log.copy())  # the copy is atomic, and another thread appends

    def get_failure_text(self, error: BaseException) -> tuple[str, Sequence[str]]:
        return "", self.get_statement_log()

    def get_progress(self) -> Progress | None:
        return self._run.engine.recovery.read_progress(self.get_statement_log(), {}, "")
