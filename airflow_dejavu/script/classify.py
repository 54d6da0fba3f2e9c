"""Match a statement against the allow-list. What is not on it is of unknown kind."""

import re
from collections.abc import Callable

from airflow_dejavu.script import ddl, dml, session
from airflow_dejavu.script.query import QUERY_STARTS
from airflow_dejavu.script.rows import parse_conjuncts
from airflow_dejavu.script.scope import Scope
from airflow_dejavu.script.syntax import Kind, Syntax
from airflow_dejavu.script.tokens import Tokens, UnknownSyntaxError

_READERS: dict[str, Callable[[Tokens, Scope, Syntax], None]] = {
    **dict.fromkeys([*QUERY_STARTS, "insert"], dml.parse_query_or_insert),
    **dict.fromkeys(["analyze", "msck", "repair", "refresh", "uncache", "clear", "reload"], ddl.parse_housekeeping),
    **dict.fromkeys(["show", "describe", "desc", "explain", "list"], ddl.parse_housekeeping),
    "delete": dml.parse_delete,
    "truncate": dml.parse_truncate,
    "update": dml.parse_update,
    "merge": dml.parse_update,
    "create": ddl.parse_create,
    "cache": ddl.parse_cache,
    "drop": ddl.parse_drop,
    "alter": ddl.parse_alter,
    "set": session.set_or_reset,
    "reset": session.set_or_reset,
    "use": session.parse_use,
    "add": session.add_resource,
}
_REASONS = {
    "!": "a line that starts with ! runs a shell or client command",
    "dfs": "dfs works on files directly",
    "load": "LOAD DATA moves production files",
    "source": "SOURCE runs a file that cannot be checked",
    "call": "CALL runs a procedure, whose writes cannot be redirected",
    "{": "the script holds Jinja that has not been rendered",
}
# Dotless i and long s, which become ASCII in upper case, and so could spell a keyword.
_DISGUISED = re.compile(r"\w*[\u0131\u017f]")
# Hive ends a number where its digits end, so it finds a keyword in 1.0insert.
_GLUED_KEYWORD = re.compile(r"e?\d\w*(?:insert|using)")
_LEFT_OVER = re.compile(r"\$\{[\w:.-]{0,80}\}?")
_STRANGE = frozenset("#$\\@'\"`{}\0\ufeff")


def classify_statement(tokens: Tokens, scope: Scope) -> Syntax:
    syntax = Syntax()
    try:
        _read_syntax(tokens, scope, syntax)
    except UnknownSyntaxError as error:
        syntax = Syntax(refusal=str(error))
    # A variable's value may name one that is defined later, so only its use is checked.
    defines_variable = syntax.kind is Kind.SET and not session.get_configuration_key(syntax, tokens.dialect)
    if "${" in tokens.sql and (syntax.refusal or not defines_variable):
        _check_variables(tokens, syntax)
    return syntax


def _read_syntax(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    if tokens.scan.fault:
        raise UnknownSyntaxError(tokens.scan.fault[1])
    if tokens.scan.semicolons:
        raise UnknownSyntaxError("it holds several statements where one is expected")
    if tokens.done:
        syntax.kind = Kind.EMPTY
        return
    reader = _READERS.get(tokens.word)
    if reader is None or tokens.words[:2] == ["refresh", "materialized"]:
        first = "a string" if tokens.is_string(0) else tokens.word[:40].upper()
        raise UnknownSyntaxError(
            _REASONS.get(tokens.word, f"a statement that starts with {first} cannot be redirected")
        )
    if tokens.word not in ("set", "add"):
        _check_spelling(set(tokens.words), tokens.scan.code.isascii())
    reader(tokens, scope, syntax)
    targets = {write.table for write in syntax.writes}
    for position, read in enumerate(syntax.reads):
        if read.where_at and (read.table in targets or read.table in scope.written):
            syntax.reads[position] = read._replace(where=parse_conjuncts(tokens, read.where_at)[0])


def _check_spelling(words: set[str], is_ascii: bool) -> None:
    if strange := words & _STRANGE:
        raise UnknownSyntaxError(
            _REASONS["{"] if "{" in strange else f"the character {min(strange)!r} is not understood"
        )
    if not is_ascii and any(map(_DISGUISED.match, words)):
        raise UnknownSyntaxError("a name outside quotes holds a letter that engines read as I or S")
    if any(_GLUED_KEYWORD.fullmatch(word) for word in words if word.endswith(("insert", "using"))):
        raise UnknownSyntaxError("a keyword follows a number with no space between")


def _check_variables(tokens: Tokens, syntax: Syntax) -> None:
    if reference := _LEFT_OVER.search(tokens.scan.uncommented):
        if tokens.dialect != "trino":
            syntax.refusal = f"the variable {reference[0]} has no value"
        elif any(not word.startswith("'") and "${" in word for word in tokens.words):
            syntax.refusal = f"Trino does not substitute {reference[0]}"
