"""What the cache view takes from Airflow's API server: logins, rights and the nightly DAG."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import sqlalchemy as sa
from airflow.api.common.trigger_dag import trigger_dag
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType

from airflow_dejavu.provider.host import CommandLineHost
from airflow_dejavu.store import KeySource, Store
from airflow_dejavu.store.reports import Dags
from airflow_dejavu.web.site import Start

# No DAG can have this id, so only a right to all DAGs covers it.
_ANY_OTHER_DAG = "any other DAG"
_PROFILER = "ProfileMissesOperator"


@lru_cache(maxsize=2)
def _open_store(url: sa.URL, key_source: KeySource, keys: tuple[str, ...]) -> Store:
    """`keys` is only part of the cache key, so that a rotation reopens the store."""
    return Store(url, key_source)


class AirflowVisitor:
    def __init__(self, user: GetUserDep) -> None:
        self._user = user
        self.id, self.name = str(user.get_id()), user.get_name()

    @cached_property
    def readable(self) -> Dags:
        return self._find_allowed_dags("GET")

    @cached_property
    def editable(self) -> Dags:
        return self._find_allowed_dags("PUT")

    def may_read_dags(self) -> bool:
        """As Airflow asks before it lists DAGs."""
        return get_auth_manager().is_authorized_dag(method="GET", user=self._user)

    def may_offer_global_actions(self) -> bool:
        return self.readable is None and self.may_edit(_ANY_OTHER_DAG)

    def may_edit(self, dag_id: str) -> bool:
        return self._may("PUT", dag_id)

    def may_read_rendered_fields(self, dag_id: str) -> bool:
        return self._may("GET", dag_id, DagAccessEntity.TASK_INSTANCE)

    def start_nightly(self) -> Start:
        with create_session() as session:
            if not (dags := _find_nightly_dags(session)):
                return "absent"
            if not (dags := [dag for dag in dags if self._may("POST", dag.dag_id, DagAccessEntity.RUN)]):
                return "forbidden"
            if dags[0].is_paused:
                return "asleep"
            dag_id = dags[0].dag_id
            if session.scalar(sa.select(DagRun.id).filter_by(dag_id=dag_id, state="queued").limit(1)):
                return "started"  # that run has yet to read the queue
        try:
            trigger_dag(dag_id, triggered_by=DagRunTriggeredByType.UI, triggering_user_name=self.name)
        except ValueError:  # it allows no manual runs
            return "forbidden"
        return "started"

    def _may(self, method: Any, dag_id: str, entity: DagAccessEntity | None = None) -> bool:
        team = DagModel.get_team_name(dag_id) if conf.getboolean("core", "multi_team") else None
        details = DagDetails(id=dag_id, team_name=team)
        return get_auth_manager().is_authorized_dag(
            method=method, access_entity=entity, details=details, user=self._user
        )

    def _find_allowed_dags(self, method: Literal["GET", "PUT"]) -> Dags:
        allowed = frozenset(get_auth_manager().get_authorized_dag_ids(user=self._user, method=method))
        if not self._may(method, _ANY_OTHER_DAG):
            return allowed
        # A policy may still read "all but these".
        with create_session() as session:
            known = session.scalars(sa.select(DagModel.dag_id).where(DagModel.bundle_name.is_not(None)))
            return None if allowed.issuperset(known) else allowed


class AirflowSite:
    visitor = AirflowVisitor

    def store(self) -> Store:
        """The connection is read each time, so that mending it needs no restart."""
        host = CommandLineHost()
        url = host.store_address()
        key_source = host.get_key_source(url)
        if url.get_backend_name() != "sqlite":  # an API server often has a container and a disk of its own
            key_source = replace(key_source, may_create_file=False)
        return _open_store(url, key_source, key_source.read_keys())

    def get_secret(self) -> str:
        return conf.get_mandatory_value("api", "secret_key")

    def get_login_url(self) -> str:
        return get_auth_manager().get_url_login()


def _find_nightly_dags(session: Any) -> list[DagModel]:
    """Unpaused ones first. Anyone can use our tag, so the tasks decide."""
    tagged = DagModel.dag_id.in_(sa.select(DagTag.dag_id).filter_by(name="dejavu")) | DagModel.dag_id.contains("dejavu")
    candidates = sa.select(DagModel).where(tagged, ~DagModel.is_stale).order_by(DagModel.is_paused, DagModel.dag_id)
    credentials = []
    for candidate in session.scalars(candidates).all():
        dag = DBDagBag().get_latest_version_of_dag(candidate.dag_id, session=session)
        if dag and any(task.task_type == _PROFILER for task in dag.tasks):
            credentials.append(candidate)
    return credentials
