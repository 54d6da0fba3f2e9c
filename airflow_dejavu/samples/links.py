"""Sessions for building and reading samples, kept open between statements."""

import json
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import NamedTuple, Protocol

from airflow_dejavu.engines import Engine, Server, Session
from airflow_dejavu.engines.sampling import compute_version
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Cluster, Endpoint
from airflow_dejavu.model.masking import mask_address
from airflow_dejavu.script import ScratchArea
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store


class SamplingHost(Protocol):
    """What samples need of the installation around them."""

    def load_settings(self) -> Settings: ...

    def store(self) -> Store: ...

    def connect(self, endpoint: Endpoint, shadow: bool = False) -> Server: ...

    def has_shadow_login(self, endpoint: Endpoint) -> bool: ...


@dataclass
class Link:
    engine: Engine
    session: Session
    database: str = ""

    def use_database(self, database: str) -> None:
        if database != self.database:
            self.session.execute(self.engine.build_use_statement(database))
            self.database = database

    def describe_visibility(self, table: str) -> str:
        """How this login sees a table: which columns, behind which masks and row filters."""
        sampling = self.engine.sampling
        return compute_version(sampling.plan(self.session, f"SELECT * FROM {sampling.quote_table_name(table)}"))


class Identity(NamedTuple):
    engine: Engine
    cluster: Cluster


class Links(ExitStack):
    def __init__(self, site: SamplingHost, seconds: float, settings: Settings | None = None) -> None:
        super().__init__()
        self.site, self.store = site, site.store()
        self.settings = (settings or site.load_settings()).merge_stored(self.store.get_options())
        self.deadline = time.monotonic() + seconds
        self._identities: dict[str, Identity] = {}
        self._open: dict[tuple[str, bool, int], Link] = {}

    def create_scratch_area(self, prefix: str = "dejavu_sample") -> ScratchArea:
        if not self.settings.scratch_database:
            raise DejavuError("samples need a scratch database; run `dejavu init --scratch DATABASE`")
        return ScratchArea(self.settings.scratch_database, prefix)

    def identify(self, endpoint: Endpoint) -> Identity:
        if (key := _build_endpoint_key(endpoint)) not in self._identities:
            self._identities[key] = Identity(*self.site.connect(endpoint).identify())
        return self._identities[key]

    def open_shadow_link(self, endpoint: Endpoint, lane: int = 0) -> Link:
        """Each lane is a session of its own."""
        return self._link(endpoint, True, lane, self.settings.shadow_queue)

    def open_own_link(self, endpoint: Endpoint) -> Link:
        """With the connection's own login, which may have no right to the shadow's queue."""
        return self._link(endpoint, False, 0, "")

    def _link(self, endpoint: Endpoint, shadow: bool, lane: int, queue: str) -> Link:
        if (key := (_build_endpoint_key(endpoint), shadow, lane)) not in self._open:
            engine, afterwards = self.identify(endpoint).engine, self.enter_context(ExitStack())
            session = self.enter_context(self.site.connect(endpoint, shadow).open_session(self.deadline, None, queue))
            afterwards.callback(engine.discard_metrics, session.receipt)
            for name, value in engine.sampling.settings.items():
                session.execute(engine.build_set_statement(name, value))
            self._open[key] = Link(engine, session)
        return self._open[key]


def get_warehouse_key(cluster: Cluster) -> str:
    """Unlike a cluster's key, it outlasts upgrades and new defaults, as tables do."""
    return compute_version(cluster.engine, mask_address(cluster.address), cluster.shape.get("catalog"))


def _build_endpoint_key(endpoint: Endpoint) -> str:
    return json.dumps(asdict(endpoint), sort_keys=True)
