"""Servers that speak HiveServer2's protocol, through pyhive: Hive itself and the Spark Thrift Server."""

import logging
import math
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

from pyhive import exc, hive
from TCLIService import ttypes
from thrift.Thrift import TApplicationException, TException

from airflow_dejavu.engines import Engine, Rows, find_engine_by_product
from airflow_dejavu.engines.hive.recovery import format_progress_table
from airflow_dejavu.engines.shared import SharedServer, SharedSession, log_and_suppress_errors
from airflow_dejavu.errors import EngineError, StatementTimeoutError
from airflow_dejavu.model import Progress

_STATE = ttypes.TOperationState
_UNFINISHED = (_STATE.INITIALIZED_STATE, _STATE.PENDING_STATE, _STATE.RUNNING_STATE)
_ASSIGNMENT = re.compile(r"SET [\w.-]+=")
_LOG_INTERVAL_SECONDS = 5
_DRIVER_ERRORS = (exc.Error, TException, OSError, EOFError)


class HiveServer2(SharedServer):
    def __init__(self, address: str, connect: Callable[[], hive.Connection]) -> None:
        super().__init__(address)
        self._connect = connect

    @contextmanager
    def _open(self, deadline: float) -> Iterator[SharedSession]:
        with _translate_errors(f"cannot connect to {self.address}"):
            connection = self._connect()
        try:
            yield HiveServer2Session(connection, self._connect, deadline)
        finally:
            with suppress(*_DRIVER_ERRORS):
                connection.close()


class HiveServer2Session(SharedSession):
    def __init__(
        self, connection: hive.Connection, connect: Callable[[], hive.Connection], deadline: float = math.inf
    ) -> None:
        super().__init__()
        self._connection = connection
        self._connect = connect
        self._deadline = deadline
        self._cursor: CancellableCursor | None = None  # of the latest statement of `run_with_cursor`
        self._has_own_log = False

    @cached_property
    def engine(self) -> Engine:
        return find_engine_by_product(self._get_server_info(ttypes.TGetInfoType.CLI_DBMS_NAME))

    @property
    def version(self) -> str:
        return self._get_server_info(ttypes.TGetInfoType.CLI_DBMS_VER)

    def execute(self, sql: str) -> Rows:
        with _translate_errors(), _suppress_driver_logging(), self._connection.cursor() as cursor:
            if self._deadline == math.inf and _ASSIGNMENT.match(sql):
                cursor.execute(sql)  # nothing to wait for, cancel or fetch
                return []
            CancellableCursor(cursor, self._deadline).execute(sql)
            return _fetch_rows(cursor)

    def run(self, index: int, sql: str, settings: Mapping[str, str]) -> Rows:
        def fetch_rows(cursor: Any) -> Rows:
            cursor.execute(sql)
            return _fetch_rows(cursor)

        with _translate_errors():
            return self.run_with_cursor(index, settings, fetch_rows)

    def run_with_cursor[T](self, index: int | None, settings: Mapping[str, str], send: Callable[[Any], T]) -> T:
        """`send` executes one statement on the cursor, and its errors pass unchanged. Index None is not measured."""
        self._has_own_log = self.engine.name == "hive"  # Spark's is the server's, and its error says all that is needed
        cursor = self._connection.cursor()
        self._cursor = running = CancellableCursor(cursor, self._deadline)
        try:
            with nullcontext() if index is None else self.measure_statement(index, settings, running.read_trace):
                return send(running)
        finally:
            with suppress(*_DRIVER_ERRORS):
                cursor.close()

    def get_statement_log(self) -> Sequence[str]:
        return [*self._cursor.log, *self._cursor.progress_table] if self._cursor and self._has_own_log else ()

    def get_progress(self) -> Progress | None:
        if not (self._cursor and (operation_id := self._cursor.get_operation_id())):
            return None
        return self.engine.recovery.read_progress(self.get_statement_log(), self.receipt, operation_id)

    def stop_statement(self) -> bool:
        if not (self._cursor and (operation_id := self._cursor.get_operation_id())):
            return False
        return self.engine.recovery.stop_statement(self.receipt, operation_id, self.cancel_statement)

    def cancel_statement(self) -> bool:
        """Over a connection of its own, as the cursor's is busy waiting."""
        if not (self._cursor and (handle := self._cursor._operationHandle)):
            return False
        with log_and_suppress_errors("cancel"), closing(self._connect()) as connection:
            reply = connection.client.CancelOperation(ttypes.TCancelOperationReq(handle))
            return bool(reply.status.statusCode == ttypes.TStatusCode.SUCCESS_STATUS)
        return False

    def _get_server_info(self, info_type: int) -> str:
        with _translate_errors():
            reply = self._connection.client.GetInfo(ttypes.TGetInfoReq(self._connection.sessionHandle, info_type))
        return str(reply.infoValue.stringValue)


class CancellableCursor:
    """A cursor whose operation has a handle while it runs. pyhive's blocking execute gets one only at the end."""

    def __init__(self, cursor: hive.Cursor, deadline: float = math.inf) -> None:
        self._cursor = cursor
        self._deadline = deadline
        self.log: list[str] = []
        self.progress_table: list[str] = []  # from the latest poll

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def __iter__(self) -> Iterator[Any]:
        yield from self._cursor

    def close(self) -> None:
        """Left to the session, which first reads the operation's log."""

    def execute(self, sql: str, parameters: Any = None) -> None:
        self._cursor.execute(sql, parameters, async_=True)
        next_log_fetch = time.monotonic() + _LOG_INTERVAL_SECONDS
        # The server holds a request for progress until a job has started, so the first polls ask for none.
        while (status := self._poll(bool(self.log))).operationState in _UNFINISHED:
            if time.monotonic() > self._deadline:
                self._cursor.cancel()
                raise StatementTimeoutError("stopped at its time limit")
            if time.monotonic() > next_log_fetch:
                self._fetch_log()
                next_log_fetch = time.monotonic() + _LOG_INTERVAL_SECONDS
            time.sleep(0.02)  # the server itself holds each poll for a while
        if status.operationState != _STATE.FINISHED_STATE:
            self._fetch_log()
            raise exc.OperationalError(status.errorMessage or _STATE._VALUES_TO_NAMES[status.operationState])
        if status.hasResultSet:  # a server that compiles in the background did not know when it gave the handle
            self._cursor._operationHandle.hasResultSet = True

    def get_operation_id(self) -> str:
        handle = self._cursor._operationHandle
        return str(uuid.UUID(bytes=handle.operationId.guid)) if handle else ""

    def read_trace(self) -> tuple[str, Sequence[str]] | None:
        if not (operation_id := self.get_operation_id()):
            return None
        self._fetch_log()
        return operation_id, self.log

    def _poll(self, with_progress: bool) -> Any:
        status = self._cursor.poll(get_progress_update=with_progress)
        rows = status.progressUpdateResponse and status.progressUpdateResponse.rows
        self.progress_table = format_progress_table(rows) if rows else []
        return status

    def _fetch_log(self) -> None:
        with suppress(exc.Error, TApplicationException):  # operation logging is off
            self.log += self._cursor.fetch_logs()


@contextmanager
def _suppress_driver_logging() -> Iterator[None]:
    """pyhive logs every statement, and ours would bury the task's own."""
    thread = threading.get_ident()

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logging.getLogger(hive.__name__).addFilter(is_from_other_thread)
    try:
        yield
    finally:
        logging.getLogger(hive.__name__).removeFilter(is_from_other_thread)


def _fetch_rows(cursor: hive.Cursor) -> Rows:
    try:
        rows: Rows = cursor.fetchall() if cursor.description else []
    except TypeError:
        # For a command with no output, Spark 3 describes a column "Result" but sends none, which pyhive cannot read.
        if [name for name, *_ in cursor.description] != ["Result"]:
            raise
        return []
    return rows


@contextmanager
def _translate_errors(summary: str = "") -> Iterator[None]:
    try:
        yield
    except _DRIVER_ERRORS as error:
        reply: Any = error.args[0] if error.args else None
        message = getattr(getattr(reply, "status", None), "errorMessage", None)
        raise (
            EngineError.with_summary(summary, message or error) if summary else EngineError(str(message or error))
        ) from error
