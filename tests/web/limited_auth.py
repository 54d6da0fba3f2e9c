"""Airflow's simple auth manager has roles only. With this one, a user named after a DAG has rights to it alone."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class LimitedAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        scope, _, role = user.username.partition("-")
        if scope == "nothing" or (role == "status" and access_entity not in (None, DagAccessEntity.RUN)):
            return False
        if details and details.id and scope != "admin":
            within = details.id != "hr" if scope == "allbuthr" else details.id == scope
            if not within:
                return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
