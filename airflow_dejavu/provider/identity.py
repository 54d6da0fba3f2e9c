"""Who a task ran as, and whether this process can open a session with exactly those rights or a separate login's."""

import os
import pwd
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from airflow.providers.common.compat.sdk import conf

from airflow_dejavu.errors import IdentityError
from airflow_dejavu.model import Endpoint

_TEAM_VARIABLE = "AIRFLOW_CTX_TEAM_NAME"
_OWNER_VARIABLE = "AIRFLOW_CTX_DAG_OWNER"
_HADOOP_VARIABLES = ("HADOOP_USER_NAME", "HADOOP_PROXY_USER")
_LOCAL_CLIENTS = ("spark-sql", "hive-cli")  # they run the task's options as the OS user, whatever the login

_LOGIN_FLAGS = {"--principal": "principal", "--keytab": "keytab", "--proxy-user": "proxy_user"}
_LOGIN_KEY = re.compile(
    r"(?i)spark\.(?:kerberos|yarn)\.(?:principal|keytab)|.*(?:HADOOP_USER_NAME|HADOOP_PROXY_USER|HADOOP_TOKEN_FILE\w*)"
    r"|(?:.*\.)?(?:proxy\.user|job\.user\.name|job\.ugi)"
)
_LOGIN_JVM_OPTION = re.compile(r"-D(?:HADOOP_USER_NAME|HADOOP_PROXY_USER|user\.name)=\S*")
# The JDBC parameters that say how to reach the server. Any other may say who connects.
_TRANSPORT_PARAMETERS = frozenset(
    {
        *("ssl", "sslTrustStore", "trustStorePassword", "trustStoreType", "transportMode", "httpPath"),
        *("serviceDiscoveryMode", "zooKeeperNamespace"),
    }
)
_PASSWORD_AUTH = ("nosasl", "none", "plain", "ldap", "custom")

_environment_lock = threading.Lock()


def record_identity(endpoint: Endpoint, connection: Any) -> Endpoint:
    """Add this process's identity to `endpoint`. `connection` is needed only for Trino."""
    identity = _get_process_identity()
    if connection and _impersonates_owner(connection):
        identity["owner"] = os.environ.get(_OWNER_VARIABLE, "")
    return replace(endpoint, options={**endpoint.options, "identity": identity})


def check_team(endpoint: Endpoint) -> None:
    """Call before resolving `endpoint.conn_id`, which names another connection in another team."""
    if (identity := endpoint.options.get("identity")) is None:
        return
    if not identity["os_user"]:
        raise IdentityError("an earlier release did not record its task's OS user and team; its next run will")
    if (team := identity["team"]) != (current_team := _get_process_identity()["team"]):
        raise IdentityError(
            f"its task ran in team {team or '(none)'} and this profiler runs in team {current_team or '(none)'}; "
            "add a profiling_dag() to a DAG bundle of the task's team"
        )


def check_os_user(endpoint: Endpoint, connection: Any) -> None:
    """`connection` is the one that will log in."""
    identity, current = endpoint.options.get("identity"), _get_process_identity()
    if identity is None:
        return
    if endpoint.channel not in _LOCAL_CLIENTS and connection.login and not _uses_kerberos(endpoint, connection):
        return
    if (os_user := identity["os_user"]) != current["os_user"]:
        raise IdentityError(
            f"its task ran as OS user {os_user} and this profiler runs as {current['os_user']}; "
            f"add a profiling_dag() with default_args={{'run_as_user': {os_user!r}}}"
        )
    for name in _HADOOP_VARIABLES:
        if identity[name] != current[name]:
            raise IdentityError(f"its task ran with another {name} than this profiler; give both the same value")


def check_separate_login(endpoint: Endpoint, connection: Any) -> None:
    """Raise IdentityError if the client would ignore the login of `connection`, the separate one for trials."""
    extra, problem = connection.extra_dejson, ""
    if endpoint.channel == "spark-sql":
        if not (extra.get("proxy_user") or (extra.get("principal") and extra.get("keytab"))):
            problem = "names no login; set its extra proxy_user, or principal and keytab"
    elif endpoint.channel == "hive-cli" and not extra.get("use_beeline"):
        problem = "runs the plain hive command, which ignores its login; set its extra use_beeline"
    elif endpoint.channel == "hive-cli" and _uses_kerberos(endpoint, connection):
        if not extra.get("proxy_user"):
            problem = "would use the worker's Kerberos ticket; set its extra proxy_user"
    elif endpoint.channel == "hiveserver2" and _uses_kerberos(endpoint, connection):
        problem = "would use the worker's Kerberos ticket, as pyhive does; set its extra auth_mechanism to LDAP"
    elif not connection.login and extra.get("auth") not in ("jwt", "certs"):
        problem = "names no login; set one"
    if problem:
        raise IdentityError(f"the connection for trials, {connection.conn_id}, {problem}")


def replace_spark_login(arguments: Sequence[str], connection: Any) -> list[str]:
    """A task's spark-sql `arguments` with the login and queue of `connection`, and nothing of the task's login."""
    pairs = []
    for flag, value in zip(arguments[::2], arguments[1::2], strict=True):
        if flag not in _LOGIN_FLAGS and not (flag == "--conf" and _is_login_key(value.partition("=")[0])):
            pairs.append((flag, _LOGIN_JVM_OPTION.sub("", value)))
    extra = connection.extra_dejson
    pairs += [(flag, extra[name]) for flag, name in (_LOGIN_FLAGS | {"--queue": "queue"}).items() if extra.get(name)]
    return [word for pair in pairs for word in pair]


def remove_hive_login(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a hive-cli endpoint without anything that says who connects."""
    login = options.get("login", {})
    kept = {"auth": login["auth"]} if str(login.get("auth") or "").lower() in _PASSWORD_AUTH else {}
    if parameters := login.get("jdbc_params"):
        kept["jdbc_params"] = {name: value for name, value in parameters.items() if name in _TRANSPORT_PARAMETERS}
    settings = {key: value for key, value in options.get("conf", {}).items() if not _is_login_key(key)}
    return {"login": kept, "conf": settings}


def connect_as_owner(connect: Callable[[], Any], owner: str) -> Any:
    """Trino's hook reads the user of `impersonate_as_owner` from the environment. With no `owner` it uses the login."""
    with _environment_lock:
        if os.environ.get(_OWNER_VARIABLE, "") == owner:  # as in a production task, whose stock hook reads it too
            return connect()
        previous = os.environ.pop(_OWNER_VARIABLE, None)
        try:
            os.environ.update({_OWNER_VARIABLE: owner} if owner else {})
            return connect()
        finally:
            os.environ.pop(_OWNER_VARIABLE, None)
            os.environ.update({} if previous is None else {_OWNER_VARIABLE: previous})


def _get_process_identity() -> dict[str, str]:
    try:
        os_user = pwd.getpwuid(os.geteuid()).pw_name  # not getpass, which trusts variables that `sudo -E` keeps
    except KeyError:
        os_user = f"#{os.geteuid()}"
    hadoop_users = {name: os.environ.get(name, "") for name in _HADOOP_VARIABLES}
    return {"os_user": os_user, "team": os.environ.get(_TEAM_VARIABLE, ""), **hadoop_users}


def _impersonates_owner(connection: Any) -> bool:
    return str(connection.extra_dejson.get("impersonate_as_owner", "")).lower() not in ("", "false", "0")


def _uses_kerberos(endpoint: Endpoint, connection: Any) -> bool:
    is_default = conf.get("core", "security", fallback="") == "kerberos"
    if endpoint.channel == "hiveserver2":
        return str(connection.extra_dejson.get("auth_mechanism", "KERBEROS" if is_default else "")) == "KERBEROS"
    return is_default if endpoint.channel == "hive-cli" else str(connection.extra_dejson.get("auth")) == "kerberos"


def _is_login_key(key: str) -> bool:
    return bool(_LOGIN_KEY.fullmatch(key.strip()))
