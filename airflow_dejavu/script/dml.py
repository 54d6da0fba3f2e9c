"""Queries, and statements that change rows."""

from airflow_dejavu.script.query import QUERY_STARTS, QueryWalker, get_alias
from airflow_dejavu.script.rows import parse_conjuncts, parse_exact_filter
from airflow_dejavu.script.scope import Scope
from airflow_dejavu.script.storage import read_storage
from airflow_dejavu.script.syntax import Branch, Kind, Syntax, Write, WriteMode
from airflow_dejavu.script.tokens import Tokens, UnknownSyntaxError

_AFTER_SELECT_LIST = {"where", "having", "limit", "lateral", "window", "qualify"}


def parse_query_or_insert(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    walker = QueryWalker(tokens, scope, syntax)
    walker.walk()
    syntax.kind = Kind.QUERY if tokens.done else Kind.INSERT
    if tokens.done:
        return
    prefix_end = tokens.at
    prefix = {tokens.words[index]: index for index in reversed(_find_outermost(tokens, 0, prefix_end))}
    if "select" in prefix:
        raise UnknownSyntaxError("INSERT follows a query; is a semicolon missing?")
    source = prefix.get("from")
    while not tokens.done:
        write = _insert_clause(tokens, scope, syntax)
        if tokens.word in ("map", "reduce"):
            syntax.refuse("MAP and REDUCE, like TRANSFORM, run a program whose writes cannot be redirected")
        elif tokens.word not in QUERY_STARTS:
            raise tokens.build_syntax_error()
        body = tokens.at
        if not prefix_end:
            syntax.query_at = tokens.get_span(body, body + 1)[0]
        walker.walk()
        if write.effect is WriteMode.DIRECTORY and source is not None:
            syntax.branches[len(syntax.writes)] = _build_branch(tokens, (source, prefix_end), body)
        syntax.writes.append(write)
    if source is None and len(syntax.writes) > 1:
        raise UnknownSyntaxError("INSERT follows another INSERT; is a semicolon missing?")


def _insert_clause(tokens: Tokens, scope: Scope, syntax: Syntax) -> Write:
    first = tokens.at
    if tokens.take("insert overwrite directory", "insert overwrite local directory"):
        path = tokens.take_string() if tokens.is_string(tokens.at) else None
        storage = Syntax()  # the whole clause is replaced, so its edits are not needed
        path = read_storage(tokens, storage) or path
        if storage.refusal:
            syntax.refuse(storage.refusal)
        if path is None:
            raise UnknownSyntaxError("the directory has no path")
        return Write(WriteMode.DIRECTORY, path, tokens.get_span(first, tokens.at))

    effect = WriteMode.OVERWRITE if tokens.words[first + 1] == "overwrite" else WriteMode.APPEND
    tokens.expect("insert overwrite", "insert into")
    tokens.take("table")
    write = scope.parse_target(tokens, syntax, effect)
    partitioned = tokens.take("partition")
    where = None
    if partitioned:
        pairs, all_static = parse_conjuncts(tokens, tokens.skip_flat_group(), ",")
        where = pairs if all_static or effect is WriteMode.APPEND else None
    if tokens.take("if not exists"):
        where = None
    if tokens.word == "(" and tokens.words[tokens.at + 1] not in QUERY_STARTS:
        tokens.skip_flat_group()
    tokens.take("by name")
    return write._replace(whole=effect is WriteMode.OVERWRITE and not partitioned, where=where)


def _find_outermost(tokens: Tokens, index: int, stop: int) -> list[int]:
    indexes = []
    while index < stop:
        indexes.append(index)
        index = tokens.find_group_end(index) if tokens.words[index] == "(" else index + 1
    return indexes


def _build_branch(tokens: Tokens, source: tuple[int, int], body: int) -> Branch:
    words, stop = tokens.words, tokens.at
    if words[stop - 2] == "limit":
        stop -= 2
    clauses = (
        index
        for index in _find_outermost(tokens, body + 1, stop)
        if (words[index] in _AFTER_SELECT_LIST or words[index + 1] == "by") and words[index - 1] != "."
    )
    rest = next(clauses, stop)
    return Branch(
        tokens.get_span(*source), tokens.get_span(body, rest), tokens.get_span(rest, stop) if rest < stop else (0, 0)
    )


def _parse_aliased_target(tokens: Tokens, scope: Scope, syntax: Syntax, effect: WriteMode, keyword: str) -> Write:
    write = scope.parse_target(tokens, syntax, effect)
    if tokens.done or tokens.word == keyword:
        name = tokens.words[tokens.at - 1]
        # Hive and Trino take no alias in DELETE or UPDATE, so add one only where it is needed.
        qualifies = any(tokens.words[index : index + 2] == [name, "."] for index in range(tokens.at, tokens.count))
        return write._replace(alias=get_alias(tokens, tokens.at - 1) if qualifies else "")
    tokens.take("as")
    tokens.take_name()
    return write


def parse_delete(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    tokens.expect("delete from")
    write = _parse_aliased_target(tokens, scope, syntax, WriteMode.DELETE, "where")
    if tokens.done:
        write = write._replace(whole=True)
    else:
        tokens.expect("where")
        write = write._replace(where=parse_exact_filter(tokens, tokens.at) if "limit" not in tokens.words else None)
        QueryWalker(tokens, scope, syntax).walk()
        tokens.expect_end()
    syntax.kind, syntax.writes, syntax.runs_job = Kind.DELETE, [write], True


def parse_truncate(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    tokens.expect("truncate table", "truncate")
    write = scope.parse_target(tokens, syntax, WriteMode.DELETE)
    if tokens.take("partition"):
        write = write._replace(where=parse_exact_filter(tokens, tokens.skip_flat_group(), ","))
    else:
        write = write._replace(whole=True)
    tokens.expect_end()
    syntax.kind, syntax.writes = Kind.DELETE, [write]


def parse_update(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    merging = tokens.word == "merge"
    keyword = "using" if merging else "set"
    tokens.expect("merge into", "update")
    syntax.writes = [_parse_aliased_target(tokens, scope, syntax, WriteMode.UPDATE, keyword)]
    tokens.expect(keyword)
    QueryWalker(tokens, scope, syntax).walk(table_first=merging, merging=merging)
    tokens.expect_end()
    syntax.kind, syntax.has_from = Kind.UPDATE, True
