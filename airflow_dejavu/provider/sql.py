"""SQLExecuteQueryOperator, tuned."""

import copy
import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from airflow_dejavu.provider.operator import Tuned, execute_tuned
lazy from airflow_dejavu.model import Endpoint, Request
lazy from airflow_dejavu.provider.hooks.dbapi import HookCall
lazy from airflow_dejavu.provider.host import AirflowHost, get_initial_database

if TYPE_CHECKING:
    from airflow_dejavu.clients.session import SessionRunner

_TUNED_CONNECTION_TYPES = ("hiveserver2", "trino", "presto")


class TunedSQLOperator(Tuned, SQLExecuteQueryOperator):
    """Takes every parameter of SQLExecuteQueryOperator, and those of Tuned.

    Connections of type `hiveserver2`, `trino` and `presto` are tuned.
    """

    _tuned_hook: Any = None  # lineage and callbacks use the hook too, so it is set only during `execute`
    _runner: SessionRunner[Any] | None = None

    def execute(self, context: Any) -> Any:
        execute_stock: Callable[[Any], Any] = super().execute
        hook = self.get_db_hook()  # a bad connection fails here, as it does in stock
        if (conn_type := getattr(hook, "conn_type", None)) not in _TUNED_CONNECTION_TYPES:
            self.log.info("dejavu skip: connections of type %s are not tuned; running untuned", conn_type)
            return execute_stock(context)
        self._tuned_hook = copy.copy(hook)
        self._tuned_hook.run = partial(self._run_tuned, self._tuned_hook, context)
        try:
            return execute_stock(context)
        finally:
            self._tuned_hook = None

    def get_db_hook(self) -> Any:
        return self._tuned_hook or super().get_db_hook()

    def on_kill(self) -> None:
        """The stock operator leaves its query running."""
        self._killed = True
        if session := self._runner and self._runner.session:
            session.cancel_statement()  # type: ignore[attr-defined]
        super().on_kill()

    def _run_tuned(self, hook: Any, context: Any, **options: Any) -> Any:
        run_stock = partial(type(hook).run, hook, **options)

        @cache
        def get_call() -> HookCall:
            arguments = inspect.signature(run_stock).bind()  # Trino's hook splits by default, unlike the others
            arguments.apply_defaults()
            return HookCall(hook, arguments.arguments)

        def describe_request(host: AirflowHost) -> Request | None:
            if not isinstance(options["sql"], str | list | tuple):
                return None  # reading an iterator would use it up
            if get_call().has_transaction():  # a property that the server refused would abort it
                self.log.info("dejavu skip: its connection has an isolation level; running untuned")
                return None
            conn_id = hook.get_conn_id()
            endpoint = Endpoint(hook.conn_type, conn_id, {"streams_rows": True} if get_call().streams_rows() else {})
            database = get_initial_database(host.get_connection(conn_id))  # the stock hooks ignore `database`
            return Request(get_call().get_bound_statements(), endpoint, database=database)

        def create_runner(server: object) -> SessionRunner[Any]:
            self._runner = get_call().create_runner()
            return self._runner

        return execute_tuned(
            self, context, describe_request, create_runner, run_stock, lambda results: get_call().merge_results(results)
        )
