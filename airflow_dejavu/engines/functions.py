"""Refuses a query that calls code of unknown effect, by itself or through the catalog's views."""

import re
from collections.abc import Collection

from airflow_dejavu.engines.base import Engine, Rows, Session
from airflow_dejavu.engines.quoting import quote_table_name
from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script import RUNS_ANY_CODE, Kind, parse_script

_BEFORE_QUERY = re.compile(r"\bAS\s+(?=\(|(?:SELECT|WITH|FROM|VALUES|TABLE)\b)", re.IGNORECASE)


def refuse_untrusted(engine: Engine, session: Session, functions: Collection[str], trusted: Collection[str]) -> None:
    doubtful = set(functions).difference(trusted)
    untrusted = {name for name in doubtful if "." in name or name in RUNS_ANY_CODE}
    if untrusted := untrusted or (doubtful and engine.find_user_functions(session, doubtful)):
        raise ReplayNotAllowedError(
            f"it calls {', '.join(sorted(untrusted))}, which is not in [dejavu] trusted_functions"
        )


def find_view_functions(engine: Engine, session: Session, names: Collection[str], tables: Collection[str]) -> set[str]:
    """By those of these names that are views, and by the views that they read. `tables` are known not to be any."""
    functions: set[str] = set()
    waiting, seen = set(names), set(tables)
    while waiting := {name for name in waiting - seen if re.fullmatch(r"\w+(\.\w+)+", name)}:
        seen.add(name := waiting.pop())
        facts = engine.describe_table(session, name)
        if facts and facts.foreign == "a view":
            definition = "\n".join("\t".join(row) for row in engine.get_view_definition(session, name))
            text = _BEFORE_QUERY.split(definition, maxsplit=1)[-1]
            [query] = parse_script([text], engine.name, database=name.rpartition(".")[0]).statements
            if query.kind is not Kind.QUERY or query.syntax.refusal:
                raise ReplayNotAllowedError(
                    f"it reads the view {name}, whose query cannot be replayed: {query.syntax.refusal}"
                )
            functions |= query.syntax.functions
            waiting |= query.reads
    return functions


def get_view_definition(session: Session, view: str) -> Rows:
    """On Hive and Spark."""
    return session.execute(f"SHOW CREATE TABLE {quote_table_name(view)}")
