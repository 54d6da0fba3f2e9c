"""Sessions on a shared server, where settings are SET before a statement and undone after it."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from typing import Any, Protocol

from airflow_dejavu.engines import Engine, Rows, Session, load_engine
from airflow_dejavu.errors import EngineError, describe_error
from airflow_dejavu.model import Cluster, Progress, Receipt

log = logging.getLogger(__name__)

Trace = Callable[[], tuple[str, Sequence[str]] | None]  # gives a statement's id and log, if it was started

_IDENTIFY_SECONDS = 120
_IDENTITY_AGE_SECONDS = 3600  # the longest that an upgrade or a changed default goes unnoticed


class SharedSession(ABC):
    def __init__(
        self,
    ) -> None:
        self.receipt: Receipt = {}
        self.launch: Mapping[str, str] = {}  # set before the first measured statement, and never undone
        self.usual: Mapping[str, str] = {}  # for keys that the server has from a file which a SET does not show
        # Each saves round trips in production.
        self.blank_receipt: Receipt = {}
        self.is_as_usual = False  # no script has set a key
        self.last_index: int | None = None  # the connection closes after this statement

    @property
    @abstractmethod
    def engine(self) -> Engine: ...

    @property
    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def execute(self, sql: str) -> Rows: ...

    @abstractmethod
    def run(self, index: int, sql: str, settings: Mapping[str, str]) -> Rows: ...

    def get_statement_log(self) -> Sequence[str]:
        return ()

    def get_progress(self) -> Progress | None:
        return None

    def stop_statement(self) -> bool:
        return False

    def enter_shadow(self, shadow_queue: str) -> None:
        for key, value in self.engine.get_shadow_settings(shadow_queue).items():
            try:
                self.execute(self.engine.build_set_statement(key, value))
            except EngineError as error:
                if "does not exists" not in str(error):  # a Hive too old to have the feature
                    raise

    @contextmanager
    def measure_statement(self, index: int, settings: Mapping[str, str], trace: Trace) -> Iterator[None]:
        """Apply `settings` around one statement and record its trace. Errors are logged, as it may be production's."""
        undo: list[str] = []
        with log_and_suppress_errors("prepare"):
            if "statements" not in self.receipt:
                self.receipt.update(
                    self.engine.open_receipt(self, self.blank_receipt), statements={}, settings={}, refused=[]
                )
                launch, self.launch = self.launch, {}
                self._set_all_or_none(launch, [])
                self.launch = launch
            self.receipt["settings"][str(index)] = dict(self.launch)  # in case the server refuses `settings`
            self._set_all_or_none(settings, undo)
            self.receipt["settings"][str(index)] = {**self.launch, **settings}
        try:
            yield
            if index == self.last_index:
                undo.clear()
        finally:
            with log_and_suppress_errors("read the log of"):
                if traced := trace():
                    self.receipt["statements"][str(index)] = self.engine.summarize_statement(*traced)
            with log_and_suppress_errors("restore the settings after"):
                self._restore_settings(undo)

    def _set_all_or_none(self, settings: Mapping[str, str], undo: list[str]) -> None:
        """Settings depend on each other: a small container without its small heap is killed."""
        for key, value in settings.items():
            try:
                usual = self.usual.get(key) or None
                previous = usual if usual and self.is_as_usual else self._read_setting(key)
                previous = usual if previous is None else previous
                self.execute(self.engine.build_set_statement(key, value))
            except EngineError as error:
                if key in str(error):  # not a lost connection
                    self.receipt["refused"].append(key)
                self._restore_settings(undo)
                raise
            undo.append(
                self.engine.build_unset_statement(key)
                if previous is None
                else self.engine.build_set_statement(key, previous)
            )

    def _restore_settings(self, undo: list[str]) -> None:
        while undo:
            self.execute(undo.pop())

    def _read_setting(self, key: str) -> str | None:
        # Spark answers in two columns; Hive in one, as "key=value" or "key is undefined".
        answer = "=".join(self.execute(f"SET {key}")[0])
        value = answer.removeprefix(f"{key}=")
        return None if value in (answer, "<undefined>") else value


class TtlCache(Protocol):
    def get_value(self, question: str, max_age_seconds: float) -> Any: ...

    def set_value(self, question: str, answer: Any) -> None: ...


class SharedServer(ABC):
    def __init__(self, address: str) -> None:
        self.address = address
        self.memory: tuple[TtlCache, str] | None = None  # with the key that identifies this endpoint in the cache
        self.blank_receipt: Receipt = {}  # known after `identify`
        self._identities: dict[tuple[str, ...], tuple[Engine, Cluster]] = {}

    @abstractmethod
    def _open(self, deadline: float) -> AbstractContextManager[SharedSession]: ...

    def identify(self, after: tuple[str, ...] = ()) -> tuple[Engine, Cluster]:
        if after not in self._identities:
            memory, endpoint = self.memory or (None, "")
            question = repr((self.address, endpoint, after))
            answer = memory.get_value(question, _IDENTITY_AGE_SECONDS) if memory else None
            if answer is None:
                answer = self._describe(after)
                if memory:
                    memory.set_value(question, answer)
            cluster, self.blank_receipt = Cluster(**answer["cluster"]), answer["receipt"]
            self._identities[after] = load_engine(cluster.engine), cluster
        return self._identities[after]

    def _describe(self, after: tuple[str, ...]) -> dict[str, Any]:
        with self._open(time.monotonic() + _IDENTIFY_SECONDS) as session:
            for statement in after:
                session.execute(statement)
            cluster = session.engine.describe_server(session, self.address, session.version)
            return {"cluster": asdict(cluster), "receipt": session.engine.read_blank_receipt(session)}

    @contextmanager
    def open_session(
        self, deadline: float, launch: Mapping[str, str] | None = None, shadow_queue: str | None = None
    ) -> Iterator[Session]:
        with self._open(deadline) as session:
            session.launch = launch or {}
            session.usual = {
                key: value for _, cluster in self._identities.values() for key, value in cluster.usual.items()
            }
            if shadow_queue is not None:
                session.enter_shadow(shadow_queue)
            yield session


@contextmanager
def log_and_suppress_errors(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - production fails open
        log.warning("dejavu could not %s a statement: %s", action, describe_error(error))
