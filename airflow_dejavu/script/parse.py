"""Read a script statement by statement, carrying its session's state along."""

from collections.abc import Mapping, Sequence

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.script.classify import classify_statement
from airflow_dejavu.script.query import may_depend_on_splits
from airflow_dejavu.script.scan import QUOTED
from airflow_dejavu.script.scope import Scope, View
from airflow_dejavu.script.session import get_configuration_key, is_label
from airflow_dejavu.script.split import StatementSpan, split_script
from airflow_dejavu.script.statement import Script, Statement
from airflow_dejavu.script.syntax import Kind, Syntax, WriteMode
from airflow_dejavu.script.template import compute_digest, compute_token_shape, mask_dates
from airflow_dejavu.script.tokens import Tokens
from airflow_dejavu.script.variables import Variables

_SAME_DIALECT = {"presto": "trino"}
_RUNS_QUERY = (Kind.QUERY, Kind.INSERT, Kind.CREATE_TABLE, Kind.UPDATE)
# Not the DROP of a temporary view: where the view was never made, it would drop a production object of that name.
_SESSION_STATE = (Kind.SET, Kind.USE, Kind.TEMPORARY_VIEW, Kind.MACRO)


def parse_script(
    source: str | Sequence[str], dialect: str, variables: Mapping[str, str] | None = None, database: str = "default"
) -> Script:
    """Raises ReplayNotAllowedError only past the size and nesting limits. A sequence is already split."""
    dialect = _SAME_DIALECT.get(dialect, dialect)
    if dialect not in QUOTED:
        raise DejavuError(f"unknown dialect {dialect!r}; use one of {', '.join(QUOTED)}")
    text, pieces = split_script(source, dialect)
    scope = Scope.from_database(database, dialect)
    values = Variables(dialect, variables or {})
    statements: list[Statement] = []
    line, counted = 1, 0
    for index, piece in enumerate(pieces):
        line += text.count("\n", counted, piece.start)
        counted = piece.start
        statements.append(_parse_statement(index, line, piece, text[piece.start : piece.end], scope, values))
        _update_scope(statements[-1], scope, values)
    return Script(
        dialect=dialect,
        database=database,
        text=text,
        statements=tuple(statements),
        tunable=tuple(statement for statement in statements if statement.tunable),
        pinned_keys=frozenset(statement.changed_key for statement in statements if statement.changed_key),
        template=compute_digest(dialect, *(statement.template for statement in statements)),
    )


def _parse_statement(
    index: int, line: int, piece: StatementSpan, text: str, scope: Scope, values: Variables
) -> Statement:
    tokens = Tokens(values.substitute(text, line).strip(), scope.dialect, line)
    syntax = Syntax(refusal=piece.doubt) if piece.doubt else classify_statement(tokens, scope)
    if syntax.kind is Kind.UNKNOWN:  # a launch's settings reach it all the same
        syntax.depends_on_splits = tokens.words[0] == "source" or may_depend_on_splits(tokens.sql)
    creates_table = syntax.kind is Kind.CREATE_TABLE and syntax.query_at is not None
    begins_write = scope.dialect == "trino" and syntax.kind is Kind.INSERT and syntax.query_at is not None
    reads: set[str] = set()
    for table in {read.table for read in syntax.reads}:
        reads |= scope.views[table].tables if table in scope.views else {table}
    own_shape = compute_token_shape(tokens)
    changes_key = syntax.kind is Kind.SET and (syntax.value is not None or syntax.replaces)
    return Statement(
        index=index,
        line=line,
        start=piece.start,
        end=piece.end,
        text=text,
        sql=tokens.sql,
        kind=syntax.kind,
        tunable=syntax.kind in _RUNS_QUERY and syntax.has_from,
        template=_compute_template(own_shape, syntax, scope),
        shape=own_shape,
        explainable=_extract_query(tokens, syntax) if creates_table or begins_write else tokens.sql,
        creates_table=creates_table,
        session_state=syntax.kind in _SESSION_STATE and not syntax.refusal and not syntax.runs_job,
        changed_key=get_configuration_key(syntax, scope.dialect) if changes_key else None,
        depends_on_splits=syntax.depends_on_splits,
        reads=frozenset(reads),
        writes=frozenset(write.table for write in syntax.writes if write.effect is not WriteMode.DIRECTORY),
        syntax=syntax,
    )


def _extract_query(tokens: Tokens, syntax: Syntax) -> str:
    # Trino's WITH [NO] DATA belongs to the CREATE.
    for suffix in (["with", "data"], ["with", "no", "data"]):
        if tokens.words[tokens.count - len(suffix) : tokens.count] == suffix:
            return tokens.sql[syntax.query_at : tokens.get_span(0, tokens.count - len(suffix))[1]]
    return tokens.sql[syntax.query_at :]


def _compute_template(own_shape: str, syntax: Syntax, scope: Scope) -> str:
    if syntax.kind is not Kind.SET:
        return compute_digest(own_shape, mask_dates(scope.database))
    key = get_configuration_key(syntax, scope.dialect)
    value = syntax.value if key and not is_label(key) else None
    return compute_digest("reset" if syntax.replaces else "set", key or syntax.name, (value or "").lower())


def _update_scope(statement: Statement, scope: Scope, values: Variables) -> None:
    syntax = statement.syntax
    scope.written |= statement.writes
    if syntax.kind is Kind.SET and syntax.value is not None:
        values.define(syntax.name, syntax.value)
    elif syntax.kind is Kind.USE:
        scope.database = syntax.name
    elif syntax.kind is Kind.TEMPORARY_VIEW:
        # Views are resolved when they are read, so any of them may change with one that is replaced.
        if syntax.name in scope.views and syntax.depends_on_splits and not scope.views[syntax.name].depends_on_splits:
            scope.views = {name: view._replace(depends_on_splits=True) for name, view in scope.views.items()}
        scope.views[syntax.name] = View(statement.reads, syntax.depends_on_splits)
    elif syntax.kind is Kind.DROP_TEMPORARY_VIEW:
        del scope.views[syntax.name]
    elif syntax.kind is Kind.MACRO:
        scope.macros[syntax.name] = syntax.depends_on_splits
