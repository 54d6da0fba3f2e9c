"""CREATE, DROP and ALTER, and housekeeping."""

from airflow_dejavu.script.query import QUERY_STARTS, QueryWalker, walk_query
from airflow_dejavu.script.scope import Scope
from airflow_dejavu.script.storage import FILE_FORMATS, read_storage
from airflow_dejavu.script.syntax import Edit, Kind, Read, Syntax, WriteMode
from airflow_dejavu.script.tokens import Tokens, UnknownSyntaxError

# In a column list these reach other tables or run expressions.
_ACTIVE_IN_COLUMNS = {"like", "references", "check", "default", "generated"}


def parse_create(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    tokens.expect("create")
    syntax.verb = tokens.get_span(0, 1)
    syntax.replaces = tokens.take("or replace")
    if tokens.take("global"):
        raise UnknownSyntaxError("a global temporary view is shared with the other sessions of a server")
    syntax.temporary = tokens.take("temporary", "temp")
    if tokens.take("external"):
        syntax.external = True
        syntax.edits.append(Edit(*tokens.get_span(tokens.at - 1, tokens.at)))
    if tokens.take("table", "transactional table", "managed table"):
        _create_table(tokens, scope, syntax)
    elif tokens.take("view"):
        _create_view(tokens, scope, syntax)
    elif syntax.temporary and tokens.take("macro"):
        syntax.name = ".".join(tokens.take_name())
        tokens.group()
        QueryWalker(tokens, scope, syntax).walk()
        tokens.expect_end()
        syntax.kind = Kind.MACRO
    elif syntax.temporary and tokens.take("function"):
        tokens.take("if not exists")
        syntax.name = ".".join(tokens.take_name())
        tokens.expect("as")
        tokens.take_string()
        while tokens.take("using", ","):
            tokens.expect("jar", "file", "archive")
            tokens.take_string()
        tokens.expect_end()
        syntax.kind = Kind.FUNCTION
    elif tokens.take("database", "schema"):
        syntax.guarded = tokens.take("if not exists")
        tokens.take_name()
        read_storage(tokens, Syntax())
        tokens.expect_end()
        syntax.kind = Kind.HOUSEKEEPING
    else:
        raise UnknownSyntaxError(f"CREATE {tokens.word[:40].upper()} cannot be redirected")


def _create_table(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    syntax.guarded = tokens.take("if not exists")
    syntax.writes = [scope.parse_target(tokens, syntax, WriteMode.CREATE)]
    if tokens.take("like"):
        first = tokens.at
        syntax.like = Read(scope.resolve(tokens.take_name()), tokens.get_span(first, tokens.at), "", 0)
    elif tokens.word == "(":
        if tokens.words[tokens.at + 1] in QUERY_STARTS:  # Spark lets a column be called select
            raise UnknownSyntaxError("this may be a query or a list of columns; put AS before a query")
        for start, end in tokens.split_items(*tokens.group()):
            if active := _ACTIVE_IN_COLUMNS.intersection(tokens.words[start + (tokens.words[start] != "like") : end]):
                syntax.unsafe_table = f"its columns use {min(active).upper()}"
    read_storage(tokens, syntax)
    if tokens.take("as") or tokens.word in QUERY_STARTS:
        walk_query(tokens, scope, syntax)
    tokens.expect_end()
    if syntax.temporary and tokens.dialect != "hive":
        raise UnknownSyntaxError("temporary tables are supported only on Hive; use a temporary view")
    syntax.kind = Kind.CREATE_TABLE


def _create_view(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    syntax.guarded = tokens.take("if not exists")
    if syntax.temporary:
        _parse_temporary_name(tokens, syntax)
    else:
        syntax.writes = [scope.parse_target(tokens, syntax, WriteMode.CREATE)]
    if tokens.word == "(":
        tokens.group()
    if syntax.temporary and tokens.take("using"):
        if (name := ".".join(tokens.take_name())) not in FILE_FORMATS:
            raise UnknownSyntaxError(f"a view over {name[:80]} reaches another system")
        if tokens.take("options"):
            tokens.group()
        tokens.expect_end()
        syntax.runs_job = True  # to infer the schema
    else:
        if tokens.take("comment"):
            tokens.take_string()
        tokens.expect("as")
        walk_query(tokens, scope, syntax)
    syntax.kind = Kind.TEMPORARY_VIEW if syntax.temporary else Kind.VIEW


def _parse_temporary_name(tokens: Tokens, syntax: Syntax) -> None:
    syntax.name = ".".join(tokens.take_name())
    if "." in syntax.name or syntax.name == "identifier" or tokens.dialect != "spark":
        raise UnknownSyntaxError("a temporary view needs Spark and a plain name")


def parse_cache(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    syntax.runs_job = True
    tokens.expect("cache table", "cache lazy table")
    name_at = tokens.at
    tokens.take_name()
    name_end = tokens.at
    if tokens.take("options"):
        tokens.group()
    if tokens.done:
        syntax.kind, syntax.guarded = Kind.HOUSEKEEPING, True
        return
    tokens.take("as")
    query, tokens.at = tokens.at, name_at
    _parse_temporary_name(tokens, syntax)
    tokens.at = query
    walk_query(tokens, scope, syntax)
    # A server's cache is shared: production, and the next trial, would be served from it.
    name = tokens.sql[slice(*tokens.get_span(name_at, name_end))]
    syntax.edits.append(Edit(0, tokens.get_span(query, query + 1)[0], f"CREATE OR REPLACE TEMPORARY VIEW {name} AS"))
    syntax.kind, syntax.replaces = Kind.TEMPORARY_VIEW, True


def parse_drop(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    tokens.expect("drop")
    what = tokens.words[tokens.at + (tokens.word == "temporary")]
    if not tokens.take("table", "view", "temporary function", "temporary macro"):
        raise UnknownSyntaxError(f"DROP {tokens.word[:40].upper()} cannot be redirected")
    syntax.guarded = tokens.take("if exists")
    if what in ("function", "macro"):
        syntax.name = ".".join(tokens.take_name())
        syntax.kind, syntax.guarded = (Kind.MACRO if what == "macro" else Kind.HOUSEKEEPING), True
    elif tokens.is_name(tokens.at) and scope.resolve(tokens.read_dotted_name(tokens.at)[0]) in scope.views:
        syntax.kind, syntax.name = Kind.DROP_TEMPORARY_VIEW, tokens.take_name()[0]
    else:
        syntax.writes = [scope.parse_target(tokens, syntax, WriteMode.DROP)]
        syntax.kind = Kind.DROP_TABLE if what == "table" else Kind.VIEW
        tokens.take("purge")
    tokens.expect_end()


def parse_alter(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    if not tokens.take("alter table"):
        raise UnknownSyntaxError(f"ALTER {tokens.words[1][:40].upper()} cannot be redirected")
    write = scope.parse_target(tokens, syntax, WriteMode.MAINTAIN)
    syntax.kind, syntax.guarded = Kind.HOUSEKEEPING, True
    if tokens.take("rename to"):
        syntax.kind = Kind.RENAME_TABLE
        syntax.writes = [write._replace(effect=WriteMode.DROP), scope.parse_target(tokens, syntax, WriteMode.CREATE)]
        tokens.expect_end()
        return
    if tokens.take("partition"):
        tokens.group()
    if tokens.word in ("add", "drop") and tokens.words[tokens.at + 1] in ("if", "partition"):
        adding = tokens.word == "add"
        tokens.at += 1
        syntax.guarded = tokens.take("if not exists", "if exists")
        while tokens.take("partition", ", partition"):
            tokens.skip_flat_group()
            if adding and tokens.take("location"):
                tokens.take_string()
                write = write._replace(effect=WriteMode.ATTACH)
        if not adding:
            tokens.take("purge")
            syntax.kind, write = Kind.DELETE, write._replace(effect=WriteMode.DROP_PARTITION)
    elif tokens.take("set location"):
        tokens.take_string()
        write = write._replace(effect=WriteMode.ATTACH)
    elif tokens.take("set tblproperties", "set serdeproperties"):
        tokens.group()
    elif tokens.take("compact"):
        tokens.take_string()
        syntax.runs_job = tokens.take("and wait")
    elif tokens.take("concatenate"):
        syntax.runs_job = True
    elif not tokens.take("recover partitions", "touch"):
        raise UnknownSyntaxError(f"ALTER TABLE … {tokens.word[:40].upper()} cannot be redirected")
    tokens.expect_end()
    syntax.writes = [write]


def parse_housekeeping(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    """Never replayed, so only the first words matter."""
    if tokens.word == "explain" and "analyze" in tokens.words[1:3]:
        raise UnknownSyntaxError("EXPLAIN ANALYZE executes its statement")
    # A missing semicolon must not make a write vanish from the script.
    if tokens.word != "explain" and "insert" in tokens.words:
        raise UnknownSyntaxError("INSERT follows another statement; is a semicolon missing?")
    syntax.runs_job = tokens.word == "analyze"
    if tokens.take("analyze table", "analyze", "msck repair table", "msck table", "repair table"):
        syntax.writes = [scope.parse_target(tokens, syntax, WriteMode.MAINTAIN)]
    syntax.kind, syntax.guarded = Kind.HOUSEKEEPING, True
