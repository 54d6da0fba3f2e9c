"""Plans a statement on a server."""

import re
import uuid
from dataclasses import replace

from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.base import Session
from airflow_dejavu.engines.functions import find_view_functions
from airflow_dejavu.engines.hive.operators import Node
from airflow_dejavu.engines.hive.plan import build_plan, read_document
from airflow_dejavu.engines.hive.sizes import InputSizes
from airflow_dejavu.errors import ReplayNotAllowedError, translate_explain_errors
from airflow_dejavu.model import Plan
from airflow_dejavu.script import Statement

_NAME = r"(?:`[^`]+`|\w+)"
_STORAGE_HANDLER = re.compile(r"\bSTORED\s+BY\b", re.IGNORECASE)
_CREATED_NAME = re.compile(rf"(\bTABLE\s+(?:IF\s+NOT\s+EXISTS\s+)?(?:{_NAME}\.)?){_NAME}", re.IGNORECASE)


def explain_statement(session: Session, statement: Statement) -> Plan:
    sql = statement.sql
    has_handler = statement.creates_table and _STORAGE_HANDLER.search(sql, 0, statement.syntax.query_at or 0)
    if has_handler:
        sql = statement.explainable  # some releases of Iceberg's handler create the table while Hive compiles
    elif statement.creates_table:
        # Its query alone would number the vertices differently. The table may exist until the script drops it,
        # so plan the creation of another; EXPLAIN creates nothing.
        sql = _CREATED_NAME.sub(rf"\g<1>dejavu_plan_{uuid.uuid4().hex}", sql, count=1)
    partitions = re.findall(r"\bPARTITION\s*\(([^()]*)\)", sql, re.IGNORECASE)
    partly_dynamic = any(re.search(rf",\s*{_NAME}\s*$", columns) for columns in partitions)
    with translate_explain_errors():
        plan = build_plan(plan_document(session, sql), InputSizes(session, sql), partly_dynamic)
        functions = _find_permanent_functions(session, statement, plan)
    return tuple(replace(stage, user_functions=(*stage.user_functions, *functions)) for stage in plan)


def _find_permanent_functions(session: Session, statement: Statement, plan: Plan) -> list[str]:
    """Those that it calls, itself or through views. SHOW FUNCTIONS lists them with their database."""
    permanent = [row[0].lower() for row in session.execute("SHOW FUNCTIONS") if "." in row[0]]
    if not permanent:
        return []
    scanned = {table for stage in plan for table in stage.tables}
    try:
        called = statement.syntax.functions | find_view_functions(
            load_engine("hive"), session, statement.reads, scanned
        )
    except ReplayNotAllowedError:  # a view whose query is not understood may call any of them
        return sorted(permanent)
    return sorted(name for name in permanent if name in called or name.rpartition(".")[2] in called)


def plan_document(session: Session, sql: str, extended: bool = False) -> Node:
    rows = session.execute(f"EXPLAIN FORMATTED {'EXTENDED ' if extended else ''}{sql}")
    return read_document("\n".join(row[0] for row in rows))
