"""What the view needs of the installation around it."""

from collections.abc import Callable
from typing import Literal, Protocol

from airflow_dejavu.store import Store
from airflow_dejavu.store.reports import Dags

Start = Literal["started", "absent", "asleep", "forbidden"]


class Visitor(Protocol):
    id: str
    name: str

    @property
    def readable(self) -> Dags: ...

    @property
    def editable(self) -> Dags: ...

    def may_read_dags(self) -> bool: ...

    def may_offer_global_actions(self) -> bool:
        """Enough to offer a button. `editable`, which asks about every DAG, decides when it is pressed."""

    def may_edit(self, dag_id: str) -> bool: ...

    def may_read_rendered_fields(self, dag_id: str) -> bool: ...

    def start_nightly(self) -> Start:
        """Trigger the nightly DAG in this visitor's name, if they may."""


class Site(Protocol):
    @property
    def visitor(self) -> Callable[..., Visitor]:
        """A FastAPI dependency. It raises HTTPException unless the request has a login."""

    def store(self) -> Store: ...

    def get_secret(self) -> str:
        """The same on all API servers. It signs forms."""

    def get_login_url(self) -> str: ...
