"""`estimate` as a Python function."""

from collections.abc import Mapping

from airflow_dejavu.provider.host import CommandLineHost
from airflow_dejavu.samples import estimator
from airflow_dejavu.samples.bounds import Bounds
from airflow_dejavu.samples.links import Links


def estimate(
    sql: str,
    conn_id: str,
    *,
    error: float | str | None = None,
    confidence: float | str = 0.95,
    within: float | str | None = None,
    variables: Mapping[str, str] | None = None,
    allow_stale: bool = False,
) -> estimator.Answer:
    """Answer an aggregate query from samples, as `dejavu estimate` does. Raises DejavuError.

    :param error: the largest relative error, as 0.05 or "5%"; that is the default unless `within` is given
    :param within: the time that it may take, in seconds or as "500ms"
    """
    bounds, host = Bounds.read(error, confidence, within), CommandLineHost()
    with Links(host, host.load_settings().trial_limit_seconds) as links:
        return estimator.estimate_query(links, host.build_request(conn_id, sql, variables or {}), bounds, allow_stale)
