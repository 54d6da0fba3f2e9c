"""Runs the stock HiveCliHook on another script, with a reader of its output."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


class BeelineHookClient:
    def __init__(self, hook: Any, run_stock: Callable[[str], Any]) -> None:
        self.log = hook.log
        self._hook, self._run_stock = hook, run_stock

    def run_text(self, text: str, read_line: Callable[[str], None]) -> None:
        def attach_reader(process: Any) -> None:
            stream = process.stdout

            def readline() -> bytes:
                line: bytes = stream.readline()
                read_line(line.decode(errors="replace"))
                return line

            process.stdout = SimpleNamespace(readline=readline, close=stream.close)

        self._hook.on_process_start = attach_reader
        try:
            self._run_stock(text)
        finally:
            self._hook.on_process_start = None
