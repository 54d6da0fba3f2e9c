"""What the classifier finds out about one statement. Offsets are into its text after substitution."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from airflow_dejavu.script.rows import Pairs
from airflow_dejavu.script.scan import Span


class Kind(Enum):
    EMPTY = auto()
    SET = auto()  # also RESET, and SET of a variable
    USE = auto()
    TEMPORARY_VIEW = auto()
    DROP_TEMPORARY_VIEW = auto()
    MACRO = auto()
    FUNCTION = auto()  # CREATE TEMPORARY FUNCTION
    RESOURCE = auto()  # ADD JAR, FILE or ARCHIVE
    QUERY = auto()
    INSERT = auto()
    CREATE_TABLE = auto()  # with or without a query
    DROP_TABLE = auto()
    RENAME_TABLE = auto()
    DELETE = auto()  # also TRUNCATE and DROP PARTITION
    UPDATE = auto()  # also MERGE
    VIEW = auto()  # CREATE or DROP of a view in the catalog
    HOUSEKEEPING = auto()  # changes no rows: statistics, partition discovery, SHOW
    UNKNOWN = auto()


class WriteMode(Enum):
    APPEND = auto()
    OVERWRITE = auto()
    DIRECTORY = auto()
    CREATE = auto()
    DROP = auto()
    DELETE = auto()
    DROP_PARTITION = auto()
    UPDATE = auto()
    ATTACH = auto()  # makes existing files part of the table
    MAINTAIN = auto()


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


class Read(NamedTuple):
    table: str  # db.table, or the bare name of a temporary view
    span: Span
    alias: str  # what to call it once renamed; empty if it has an alias, or can take none
    alias_at: int
    where_at: int | None = None  # the first token of a condition on this table alone
    where: Pairs | None = None  # what every row that it needs satisfies; read only for the script's targets


class Write(NamedTuple):
    effect: WriteMode
    table: str  # or a directory
    span: Span  # of the name; for a directory, of the whole clause
    whole: bool = False  # it concerns every row
    where: Pairs | None = None  # what the rows it adds satisfy, or what picks exactly the rows it removes
    alias: str = ""


class Branch(NamedTuple):
    """The parts of a FROM-first statement that make one of its branches a query of its own."""

    source: Span
    select: Span
    rest: Span  # without a LIMIT


@dataclass(slots=True)
class Syntax:
    kind: Kind = Kind.UNKNOWN
    refusal: str | None = None
    reads: list[Read] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    qualifiers: list[Read] = field(default_factory=list)  # the db.table of each db.table.column
    functions: set[str] = field(default_factory=set)
    edits: list[Edit] = field(default_factory=list)  # what a replay must change, beside names
    branches: dict[int, Branch] = field(default_factory=dict)  # by the position of their directory in `writes`
    name: str = ""  # of the key, database, view, macro or function concerned
    value: str | None = None  # of a SET
    verb: Span = (0, 0)  # where a view's definition says CREATE
    query_at: int | None = None
    has_from: bool = False
    depends_on_splits: bool = False
    runs_job: bool = False  # though it is not tunable
    guarded: bool = False  # IF EXISTS, IF NOT EXISTS, or it needs neither to run twice
    replaces: bool = False
    temporary: bool = False
    external: bool = False  # its rows are in files that outlive it
    like: Read | None = None
    unsafe_table: str | None = None  # why this definition cannot be made in the scratch area

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason
