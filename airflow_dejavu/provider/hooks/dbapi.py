"""Runs a stock DB-API hook one statement at a time, on a connection that outlives each call."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

from airflow.providers.common.sql.hooks.handlers import (
    fetch_all_handler,
    fetch_one_handler,
    return_single_query_results,
)
lazy from pyhive.hive import HiveParamEscaper

from airflow_dejavu.clients.session import SessionRunner
from airflow_dejavu.engines import Session
from airflow_dejavu.script import Statement, bind_parameters
lazy from airflow_dejavu.engines.hiveserver2 import HiveServer2Session
lazy from airflow_dejavu.engines.trino.session import TrinoSession, drain_rows


class StatementResult(NamedTuple):
    value: Any = None  # of the handler
    description: Any = None


class HookCall:
    """One call of `hook.run`. `arguments` has every parameter of that method."""

    def __init__(self, hook: Any, arguments: Mapping[str, Any]) -> None:
        self._hook, self._arguments = hook, arguments
        self._is_hiveserver2 = hook.conn_type == "hiveserver2"
        sql = arguments["sql"]
        if not isinstance(sql, str):
            self._statements = list(sql)
        elif arguments["split_statements"]:
            self._statements = hook.split_sql_string(sql=sql, strip_semicolon=hook.strip_semicolon)
        else:
            self._statements = [sql]

    def has_transaction(self) -> bool:
        level = None if self._is_hiveserver2 else self._hook.get_isolation_level()
        return bool(getattr(level, "value", level))

    def streams_rows(self) -> bool:
        """Trino hands rows to a handler while the query runs, and a handler of the task's own may act on them."""
        stock_handlers = (None, fetch_all_handler, fetch_one_handler)
        return not self._is_hiveserver2 and self._arguments["handler"] not in stock_handlers

    def get_bound_statements(self) -> list[str]:
        """As the hook will send them, with their parameters as literals."""
        if not (parameters := self._arguments["parameters"]):
            return self._statements
        if self._is_hiveserver2:
            return [sql % HiveParamEscaper().escape_args(parameters) for sql in self._statements]
        format_literal = self._hook.get_conn().cursor()._format_prepared_param  # neither call reaches the server
        literals = [format_literal(value) for value in parameters]
        return [bind_parameters(sql, literals, "trino") for sql in self._statements]

    def create_runner(self) -> SessionRunner[StatementResult]:
        return SessionRunner(self._open_session, self._send_statement)

    def merge_results(self, results: Mapping[int, StatementResult]) -> Any:
        """What `hook.run` returns, and leaves in `hook.descriptions`, for all the statements at once."""
        arguments, self._hook.descriptions = self._arguments, []
        if arguments["handler"] is None:
            return None
        ordered = [results.get(index, StatementResult()) for index in range(len(self._statements))]
        if return_single_query_results(arguments["sql"], arguments["return_last"], arguments["split_statements"]):
            self._hook.descriptions = [ordered[-1].description]
            return ordered[-1].value
        self._hook.descriptions = [result.description for result in ordered]
        return [result.value for result in ordered]

    @contextmanager
    def _open_session(self, launch: Mapping[str, str]) -> Iterator[Session]:
        with closing(self._hook.get_conn()) as connection:
            if self._is_hiveserver2:
                yield HiveServer2Session(connection, self._hook.get_conn)
            else:
                yield TrinoSession(self._hook.conn_type, connection)

    def _send_statement(self, session: Any, statement: Statement, settings: Mapping[str, str]) -> StatementResult:
        def run_on_cursor(cursor: Any) -> StatementResult:
            hook = copy.copy(self._hook)
            connection = SimpleNamespace(cursor=lambda: cursor, commit=lambda: None, close=lambda: None)
            hook.get_conn = lambda: connection
            overrides = {"sql": [self._statements[statement.index]], "handler": self._handle_rows}
            [value] = type(hook).run(hook, **{**self._arguments, **overrides})
            return StatementResult(value, hook.descriptions[0])

        result: StatementResult = session.run_with_cursor(
            statement.index if statement.tunable else None, settings, run_on_cursor
        )
        return result

    def _handle_rows(self, cursor: Any) -> Any:
        value = handler(cursor) if (handler := self._arguments["handler"]) else None
        if not self._is_hiveserver2:
            drain_rows(cursor)
        return value
