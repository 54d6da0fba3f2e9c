"""What must hold before anything is told from a sample: the asker may read its rows, and it is current."""

import re
from collections.abc import Collection, Iterable, Sequence

from airflow_dejavu.engines.functions import refuse_untrusted
from airflow_dejavu.errors import EngineError, ReplayNotAllowedError, StatementTimeoutError, describe_error
from airflow_dejavu.model import Request
from airflow_dejavu.samples.links import Link, Links
from airflow_dejavu.samples.shapes import Shape
from airflow_dejavu.store import Family

REBUILD = "run `dejavu samples build`"
_ASKS_WHO = re.compile(r"current_user|current_groups|logged_in_user|session_user", re.IGNORECASE)


def select_suitable_families(families: Iterable[Family], shape: Shape) -> list[Family]:
    """Those of one table that can answer, the most promising first. None of them loses groups that another keeps."""
    serving = [family for family in families if shape.is_served_by(family.strata)]
    grouped = [family for family in serving if shape.grouped and shape.grouped <= set(family.strata)]
    ranked = sorted(
        grouped or serving,
        key=lambda family: (
            -len(shape.fixed & set(family.strata)),
            not shape.covers_every_group(family.strata),
            len(family.strata),
        ),
    )
    return [family for family in ranked if family.endpoint == ranked[0].endpoint]


def check_functions(links: Links, link: Link, functions: Collection[str]) -> None:
    refuse_untrusted(link.engine, link.session, functions, links.settings.trusted)


def check_rights(links: Links, request: Request, family: Family, query: str, tables: Collection[str]) -> None:
    """Where another login reads the sample, the asker's own must be allowed the query, and must get the same plan."""
    if family.endpoint == request.endpoint and not links.site.has_shadow_login(family.endpoint):
        return
    own, shadow = links.open_own_link(request.endpoint), links.open_shadow_link(family.endpoint)
    sampling, conn_id = own.engine.sampling, request.endpoint.conn_id
    try:
        own.use_database(shadow.database)
        plan = sampling.plan(own.session, query)
        for table in sorted(tables):  # the file system has rights of its own
            own.session.execute(f"SELECT 1 FROM {sampling.quote_table_name(table)} LIMIT 1")
    except StatementTimeoutError:
        raise
    except EngineError as error:
        raise ReplayNotAllowedError(
            f"{conn_id} cannot run the query itself, so it gets no estimate: {describe_error(error)}"
        ) from error
    if _ASKS_WHO.search(plan) or plan != sampling.plan(shadow.session, query):
        raise ReplayNotAllowedError(
            f"{conn_id} sees other rows or values than the login that keeps the samples, as under a row filter "
            "or a column mask, so it gets no estimate"
        )


def select_current_families(link: Link, families: Sequence[Family]) -> list[Family]:
    """Those of one table whose files have not changed since. Refuses all if the rights to it have."""
    table = families[0].source
    if {link.describe_visibility(table)} != {family.sight for family in families}:
        raise ReplayNotAllowedError(
            f"the columns, masks or row filters of {table} have changed since it was sampled; {REBUILD}"
        )
    fingerprint = link.engine.sampling.compute_fingerprint(link.session, table)
    return [family for family in families if family.fingerprint == fingerprint]


def check_still_kept(links: Links, family: Family) -> None:
    """After reading: a table that is being dropped can seem to have fewer rows."""
    if not links.store.families.list_ready(name=family.name):
        raise ReplayNotAllowedError(f"the sample of {family.source} was replaced while it was read; ask again")
