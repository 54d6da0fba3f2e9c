"""The interface through which the tuning loop uses its Airflow installation."""

from collections.abc import Callable
from typing import Protocol

from airflow_dejavu.engines import Server
from airflow_dejavu.model import Endpoint
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Store

Count = Callable[[str, float], None]  # adds to one of the host's metrics


def count_nothing(name: str, amount: float) -> None:
    """For a loop that has no host."""


class Host(Protocol):
    def load_settings(self) -> Settings: ...

    def store(self) -> Store: ...

    def connect(self, endpoint: Endpoint, shadow: bool = False) -> Server:
        """For the shadow, through the separate connection for trials if the endpoint's names one."""

    def has_shadow_login(self, endpoint: Endpoint) -> bool: ...

    def mask_in_logs(self, secret: str) -> None: ...

    def count(self, name: str, amount: float) -> None: ...
