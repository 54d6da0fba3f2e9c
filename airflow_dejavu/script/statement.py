"""A parsed script."""

from dataclasses import dataclass, field

from airflow_dejavu.script.syntax import Kind, Syntax


@dataclass(frozen=True, slots=True)
class Statement:
    index: int
    line: int
    start: int  # in Script.text; comments around the statement, and its semicolon, lie outside
    end: int
    text: str
    sql: str  # variables substituted
    kind: Kind
    tunable: bool
    template: str
    shape: str  # like the template, but the same in every database
    explainable: str  # the query alone, where EXPLAIN of the whole statement would begin its write
    creates_table: bool
    session_state: bool  # safe to execute in a planning session
    changed_key: str | None  # of the engine's, by SET or RESET
    depends_on_splits: bool
    reads: frozenset[str]  # through temporary views too
    writes: frozenset[str]
    syntax: Syntax = field(repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Script:
    dialect: str
    database: str  # current at its start
    text: str
    statements: tuple[Statement, ...]
    tunable: tuple[Statement, ...]
    pinned_keys: frozenset[str]
    template: str
