"""Sessions on a coordinator, through the DB-API client of Trino or of Presto."""

import json
import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from airflow_dejavu.engines import Engine, Rows, Session, load_engine
from airflow_dejavu.engines.shared import SharedServer, SharedSession, log_and_suppress_errors
from airflow_dejavu.errors import EngineError, StatementTimeoutError
from airflow_dejavu.model import Progress

_HTTP_SECONDS = 10
_FINAL_SECONDS = 2  # for the workers' last reports
_FINAL = re.compile(r'"finalQueryInfo"\s*:\s*true')
_CANCEL_AGAIN_SECONDS = 0.2
_USE = re.compile(r'(?i)USE\s+(?:"?([\w-]+)"?\s*\.\s*)?"?([\w-]+)"?')


class Coordinator(SharedServer):
    def __init__(self, product: str, address: str, connect: Callable[[], Any]) -> None:
        super().__init__(address)
        self._product, self._connect = product, connect
        self._functions: list[Sequence[Any]] = []

    @contextmanager
    def _open(self, deadline: float) -> Iterator[SharedSession]:
        with _translate_errors(f"cannot connect to {self.address}"):
            connection = self._connect()
        with closing(connection):
            session = TrinoSession(self._product, connection, deadline)
            session.known_functions = self._functions
            yield session


class TrinoSession(SharedSession):
    """Its state lives in the client, and is shared by the cursors of a connection."""

    def __init__(self, product: str, connection: Any, deadline: float = math.inf) -> None:
        super().__init__()
        self._cursor: Any = None  # of the latest statement of `run` or `run_with_cursor`
        self._product, self._connection, self._deadline = product, connection, deadline
        self.known_functions: list[Sequence[Any]] = []  # shared by the sessions of a trial

    @property
    def engine(self) -> Engine:
        return load_engine(self._product)

    @property
    def version(self) -> str:
        with _translate_errors():
            return str(self._get("/v1/info").json()["nodeVersion"]["version"])

    @property
    def catalog(self) -> str:
        return str(self._connection._client_session.catalog)

    def execute(self, sql: str) -> Rows:
        rows = self._fetch(self._connection.cursor(), sql)
        if self._product == "presto" and (used := _USE.fullmatch(sql)):  # its client ignores the server's answer
            state = self._connection._client_session
            state.catalog, state.schema = used[1] or state.catalog, used[2]
        return rows

    def run(self, index: int, sql: str, settings: Mapping[str, str]) -> Rows:
        return self.run_with_cursor(index, settings, lambda cursor: self._fetch(cursor, sql))

    def run_with_cursor[T](self, index: int | None, settings: Mapping[str, str], send: Callable[[Any], T]) -> T:
        """`send` executes one statement on the cursor, and its errors pass unchanged. Index None is not measured."""
        self._cursor = cursor = self._connection.cursor()
        with (
            nullcontext()
            if index is None
            else self.measure_statement(index, settings, lambda: self.read_trace(cursor)),
            cancel_on_timeout(math.inf, cursor),
        ):
            return send(cursor)

    def get_progress(self) -> Progress | None:
        stats = self._cursor and self._cursor.stats
        return self.engine.recovery.read_progress([json.dumps(stats)], self.receipt, "") if stats else None

    def stop_statement(self) -> bool:
        return self.cancel_statement()

    def cancel_statement(self) -> bool:
        return bool(self._cursor) and cancel_query(self._cursor)

    def get_column_types(self, query: str) -> list[str]:
        cursor = self._connection.cursor()
        self._fetch(cursor, f"SELECT * FROM (\n{query}\n) LIMIT 0")
        return [column[1] for column in cursor.description]

    def read_properties(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self.execute("SHOW SESSION")}

    def list_functions(self) -> Rows:
        if not self.known_functions:  # the server takes seconds to list them
            self.known_functions += self.execute("SHOW FUNCTIONS")
        return self.known_functions

    def fetch_node_status(self) -> Mapping[str, Any]:
        with _translate_errors():
            answer = self._get("/v1/status")
            return dict(answer.json()) if answer.ok and "json" in answer.headers.get("Content-Type", "") else {}

    def read_trace(self, cursor: Any) -> tuple[str, Sequence[str]] | None:
        """The id of the cursor's query, and what the coordinator knows of it."""
        if not (query_id := (cursor.stats or {}).get("queryId")):
            return None
        deadline = time.monotonic() + _FINAL_SECONDS
        while (answer := self._get(f"/v1/query/{query_id}")).ok:
            text = answer.content.decode()
            if _FINAL.search(text) or time.monotonic() > deadline:
                return query_id, [text]
            time.sleep(0.05)
        return query_id, []

    def enter_shadow(self, shadow_queue: str) -> None:
        """Resource groups select by client tags, which are no session property."""
        if shadow_queue:
            state = self._connection._client_session
            state._client_tags = []
            state.headers[f"X-{self._product.title()}-Client-Tags"] = shadow_queue

    def _read_setting(self, key: str) -> str | None:
        value = self._connection._client_session.properties.get(key)
        return None if value is None else str(value)

    def _fetch(self, cursor: Any, sql: str) -> Rows:
        try:
            with _translate_errors(), cancel_on_timeout(self._deadline, cursor):
                rows: Rows = cursor.execute(sql).fetchall()
        except EngineError as error:
            if time.monotonic() > self._deadline:
                raise StatementTimeoutError("stopped at its time limit") from error
            raise
        return rows

    def _get(self, path: str) -> Any:
        """Logged in as the connection is, but without the client's patient retries."""
        request = self._connection._create_request()
        return request._http_session.get(request.get_url(path), headers=request.http_headers, timeout=_HTTP_SECONDS)


def as_trino_session(session: Session) -> TrinoSession:
    """An engine is only ever given sessions of its own servers."""
    assert isinstance(session, TrinoSession)
    return session


def cancel_query(cursor: Any) -> bool:
    """So that whoever waits for its rows gets an error. After the clients' own cancel they would get no rows."""
    with log_and_suppress_errors("cancel"):
        if cursor._query and (address := cursor._query._request.next_uri):
            return bool(cursor._query._request.delete(address).ok)
    return False


def drain_rows(cursor: Any) -> None:
    """Closing a cursor cancels a query whose rows nobody has read, and reports no error."""
    if not cursor._query._finished:  # Presto's client cannot fetch one row after it has fetched all
        deque(iter(cursor.fetchone, None), maxlen=0)


@contextmanager
def cancel_on_timeout(deadline: float, cursor: Any) -> Iterator[None]:
    """Or when the block is left by an exception, such as an interrupt."""
    over = threading.Event()

    def watch_deadline() -> None:
        seconds = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
        while not over.wait(seconds):
            cancel_query(cursor)
            seconds = _CANCEL_AGAIN_SECONDS  # the query may not have had an address yet

    if deadline < math.inf:
        threading.Thread(target=watch_deadline, daemon=True).start()
    try:
        yield
    except BaseException:
        cancel_query(cursor)
        raise
    finally:
        over.set()


@contextmanager
def _translate_errors(summary: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the errors of the two clients and of their transport share no base
        raise (EngineError.with_summary(summary, error) if summary else EngineError(str(error))) from error
