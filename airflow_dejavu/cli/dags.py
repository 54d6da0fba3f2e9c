"""The option that limits a command to some DAGs."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from airflow_dejavu.errors import DejavuError

if TYPE_CHECKING:
    from airflow_dejavu.store import Store
    from airflow_dejavu.store.reports import Reports


def add_dags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dag", action="append", metavar="ID", help="only this DAG; repeatable")


def open_reports(store: Store, dag_ids: Sequence[str] | None) -> Reports:
    reports = store.open_reports(frozenset(dag_ids) if dag_ids else None)
    for dag_id in dag_ids or ():
        if not reports.list_tasks(dag_id=dag_id).rows:
            raise DejavuError(f"no task of a DAG named {dag_id!r} has been recorded; leave out --dag to see all")
    return reports
