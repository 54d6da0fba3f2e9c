"""Adapts Airflow's configuration, connections and secrets masker to the tuner's `Host` interface."""

import json
import logging
import os
from collections.abc import Mapping
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from airflow.providers.common.compat.sdk import AirflowNotFoundException, BaseHook, Stats, conf, redact
from airflow.sdk.log import mask_secret
lazy from airflow.configuration import get_custom_secret_backend
lazy from airflow.models.connection import Connection
lazy from airflow.models.pool import Pool
lazy from airflow.providers.apache.hive.hooks.hive import HiveCliHook, HiveServer2Hook

from airflow_dejavu.engines import Server
from airflow_dejavu.engines.shared import SharedServer
from airflow_dejavu.errors import DejavuError, StoreError
from airflow_dejavu.model import Endpoint, Request
from airflow_dejavu.provider import identity
from airflow_dejavu.settings import SHADOW_CONN_EXTRA, SHADOW_POOL, STORE_CONN_ID, Settings, split_names
from airflow_dejavu.store import KeySource, Store
from airflow_dejavu.store.encryption import KEY_FILE_NAME
lazy from airflow_dejavu.engines.hive.beeline import Beeline
lazy from airflow_dejavu.engines.hiveserver2 import HiveServer2
lazy from airflow_dejavu.engines.spark.shell import SparkSql
lazy from airflow_dejavu.engines.trino.session import Coordinator
lazy from airflow_dejavu.provider.connections import find_connection, has_only_stock_backends

_COORDINATORS = ("trino", "presto")
_HOOK_LOG = logging.Logger("dejavu.hook", logging.WARNING)  # at INFO, hooks log their connection's address


class AirflowHost:
    """The host within a task process, which has no access to the metadata database."""

    def load_settings(self) -> Settings:
        home = Path(os.path.expandvars(os.environ.get("AIRFLOW_HOME", "~/airflow"))).expanduser().absolute()
        return Settings.read(home / "dejavu", lambda name: conf.get("dejavu", name, fallback=None))

    def store(self) -> Store:
        return self._store

    @cached_property
    def _store(self) -> Store:
        url = self.store_address()
        return Store(url, self.get_key_source(url))

    def get_key_source(self, url: sa.URL) -> KeySource:
        settings = self.load_settings()
        configured_keys = tuple(split_names(settings.encryption_key))
        if default_file := KeySource.for_url(url).key_file:
            return KeySource(configured_keys, default_file)
        # Other machines could not read a key file. A pod of Kubernetes claims the local executor, and is deleted.
        is_only_machine = not self.has_remote_workers() and "KUBERNETES_SERVICE_HOST" not in os.environ
        return KeySource(configured_keys, settings.home / KEY_FILE_NAME, may_create_file=is_only_machine)

    def has_remote_workers(self) -> bool:
        return any("LocalExecutor" not in name for name in conf.get("core", "executor").split(","))

    def store_address(self) -> sa.URL:
        try:
            return store_url(self.get_connection(STORE_CONN_ID))
        except AirflowNotFoundException:
            return Store.build_sqlite_url(self.load_settings().home)

    def connect(self, endpoint: Endpoint, shadow: bool = False) -> Server:
        identity.check_team(endpoint)
        if separate := self._get_separate_connection(endpoint) if shadow else None:
            identity.check_separate_login(endpoint, separate)
        if endpoint.channel == "spark-sql":
            identity.check_os_user(endpoint, separate)
            arguments = endpoint.options["arguments"]
            return SparkSql(
                identity.replace_spark_login(arguments, separate) if separate else arguments,
                self.load_settings().own_event_logs,
            )

        connection = separate or self.require_connection(endpoint.conn_id)
        identity.check_os_user(endpoint, connection)
        address = f"{connection.host}:{connection.port or (8080 if endpoint.channel in _COORDINATORS else 10000)}"

        def create_hook(stock: Any, **options: Any) -> Any:
            """The stock hook logs in, but cannot find a stored connection from the command line."""
            members = {"get_connection": classmethod(lambda cls, conn_id: connection), "log": _HOOK_LOG}
            return type(stock.__name__, (stock,), members)(endpoint.conn_id, **options)

        server: SharedServer
        if endpoint.channel in _COORDINATORS:
            get_conn = create_hook(_import_coordinator_hook(endpoint.channel)).get_conn
            owner = "" if separate else endpoint.options.get("identity", {}).get("owner", "")
            server = Coordinator(endpoint.channel, address, partial(identity.connect_as_owner, get_conn, owner))
        elif endpoint.channel == "hive-cli":
            options = identity.remove_hive_login(endpoint.options) if separate else endpoint.options
            cli = create_hook(HiveCliHook, **options.get("login", {}))
            server = Beeline(address, cli._prepare_cli_cmd() + cli._prepare_hiveconf(options.get("conf")))
        else:
            server = HiveServer2(address, create_hook(HiveServer2Hook).get_conn)
        if not separate:
            server.memory = (
                self.store().memos,
                json.dumps([endpoint.channel, endpoint.conn_id, endpoint.options], sort_keys=True),
            )
        return server

    def record_identity(self, endpoint: Endpoint) -> Endpoint:
        connection = self.require_connection(endpoint.conn_id) if endpoint.channel == "trino" else None
        return identity.record_identity(endpoint, connection)

    def has_shadow_login(self, endpoint: Endpoint) -> bool:
        return self._get_separate_connection(endpoint) is not None

    def _get_separate_connection(self, endpoint: Endpoint) -> Any:
        # Airflow also calls a connection missing when it cannot fetch it. A trial must not then log in as production.
        optional = endpoint.channel == "spark-sql" and not endpoint.options.get("had_connection")
        if optional and not self.has_connection(endpoint.conn_id):
            return None
        named = self.require_connection(endpoint.conn_id).extra_dejson.get(SHADOW_CONN_EXTRA)
        return self.require_connection(named) if named else None

    def has_connection(self, conn_id: str) -> bool:
        try:
            return bool(self.get_connection(conn_id))
        except AirflowNotFoundException:
            return False

    def require_connection(self, conn_id: str) -> Any:
        try:
            return self.get_connection(conn_id)
        except AirflowNotFoundException as error:
            raise DejavuError(f"Airflow has no connection named {conn_id!r}") from error

    def redact(self, text: str) -> str:
        return str(redact(text))

    def mask_in_logs(self, secret: str) -> None:
        mask_secret(secret)

    def count(self, name: str, amount: float) -> None:
        Stats.incr(f"dejavu.{name}", round(amount))

    def get_connection(self, conn_id: str) -> Any:
        return BaseHook.get_connection(conn_id)


class CommandLineHost(AirflowHost):
    """A command may use the metadata database, which a task may not."""

    def get_connection(self, conn_id: str) -> Any:
        workers = conf.get("workers", "secrets_backend", fallback="") and get_custom_secret_backend(worker_mode=True)
        return (workers and workers.get_connection(conn_id)) or Connection.get_connection_from_secrets(conn_id)

    def store_address(self) -> sa.URL:
        if not has_only_stock_backends():
            return super().store_address()
        connection = find_connection(STORE_CONN_ID)
        return store_url(connection) if connection else Store.build_sqlite_url(self.load_settings().home)

    def build_request(self, conn_id: str, sql: str, variables: Mapping[str, str]) -> Request:
        connection = self.require_connection(conn_id)
        if connection.conn_type == "spark_sql":
            master = f"{connection.host}:{connection.port}" if connection.port else connection.host
            arguments = ["--master", master, "--queue", connection.extra_dejson.get("queue", "default")]
            endpoint = identity.record_identity(Endpoint("spark-sql", conn_id, {"arguments": arguments}), connection)
            return Request(sql, endpoint, variables=variables)
        channels = {"hiveserver2": "hiveserver2", "hive_cli": "hive-cli", "trino": "trino", "presto": "presto"}
        if connection.conn_type not in channels:
            raise DejavuError(
                f"{conn_id} is of type {connection.conn_type}; use one of {', '.join(channels)} or spark_sql"
            )
        endpoint = identity.record_identity(Endpoint(channels[connection.conn_type], conn_id), connection)
        return Request(sql, endpoint, variables=variables, database=get_initial_database(connection))

    def has_pool(self) -> bool:
        try:
            return Pool.get_pool(SHADOW_POOL) is not None
        except sa.exc.SQLAlchemyError as error:
            raise DejavuError("cannot read Airflow's pools; run `airflow db migrate` first") from error

    def create_pool(self) -> None:
        Pool.create_or_update_pool(SHADOW_POOL, 1, "Trials of airflow-dejavu", include_deferred=False)


def get_initial_database(connection: Any) -> str:
    """Where its sessions start. Trino has no default schema, but every catalog has an information_schema."""
    if connection.conn_type in _COORDINATORS:
        return f"{connection.extra_dejson.get('catalog', 'hive')}.{connection.schema or 'information_schema'}"
    return str(connection.schema or "default")


def _import_coordinator_hook(product: str) -> Any:
    try:
        return getattr(import_module(f"airflow.providers.{product}.hooks.{product}"), f"{product.title()}Hook")
    except ImportError as error:
        raise DejavuError(f"Airflow's provider for {product} is missing; install airflow-dejavu[{product}]") from error


def store_url(connection: Any) -> sa.URL:
    query = {key: str(value) for key, value in connection.extra_dejson.items()}
    driver = query.pop("sqlalchemy_scheme", None) or connection.conn_type
    if driver == "sqlite":
        file = connection.host or connection.schema
        if not file:
            raise StoreError(f"the connection {STORE_CONN_ID} names no SQLite file; put its path in the host field")
        return sa.URL.create("sqlite", database=file)
    if driver in ("postgres", "postgresql"):
        driver = "postgresql+psycopg" if find_spec("psycopg") else "postgresql+psycopg2"
    login, password, host = connection.login or None, connection.password or None, connection.host or None
    return sa.URL.create(driver, login, password, host, connection.port, connection.schema, query)
