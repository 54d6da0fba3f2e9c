"""What commands need of the Airflow installation around them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from airflow_dejavu.model import Request
    from airflow_dejavu.tuning.host import Host

    class CommandHost(Host, Protocol):
        def build_request(self, conn_id: str, sql: str, variables: Mapping[str, str]) -> Request:
            """An ad-hoc script on one of Airflow's connections."""

        def has_remote_workers(self) -> bool: ...

        def has_pool(self) -> bool: ...

        def create_pool(self) -> None: ...


# Loading it imports Airflow, which takes seconds, so offline commands do not.
LoadHost = Callable[[], "CommandHost"]
