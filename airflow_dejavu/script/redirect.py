"""Turn a script into steps that write only to the scratch area, or refuse it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.copies import Copies, Copy
from airflow_dejavu.script.session import Treatment, choose_treatment
from airflow_dejavu.script.splice import apply_edits, remove_risky_comments
from airflow_dejavu.script.statement import Script, Statement
from airflow_dejavu.script.steps import Capture, CopyTable, Execute, Replay, ScratchArea, Step
from airflow_dejavu.script.syntax import Edit, Kind, Write, WriteMode
from airflow_dejavu.script.verify import verify_step

RUNS_ANY_CODE = frozenset({"reflect", "reflect2", "try_reflect", "java_method"})


def build_replay(
    script: Script, scratch: ScratchArea, trusted_functions: Collection[str] = (), *, second_opinion: bool = True
) -> Replay:
    """Raises ReplayNotAllowedError, with the line and the reason. The check with sqlglot takes most of the time."""
    redirection = _Redirection(script, scratch, {name.lower() for name in trusted_functions})
    for statement in script.statements:
        with _attach_line(statement.line):
            redirection.add(statement)
    result = redirection.get_replay()
    allowed = frozenset(result.scratch_tables)
    for step in result.steps:
        index = None if isinstance(step, CopyTable) else step.index
        with _attach_line(None if index is None else script.statements[index].line):
            verify_step(step, script, allowed, second_opinion)
    return result


@contextmanager
def _attach_line(line: int | None) -> Iterator[None]:
    try:
        yield
    except ReplayNotAllowedError as refusal:
        raise ReplayNotAllowedError(refusal.reason, line) from None


class _Redirection:
    def __init__(self, script: Script, area: ScratchArea, trusted: set[str]) -> None:
        self._script = script
        self._scratch_database = area.database.lower()
        self._trusted = trusted
        self._steps: list[Step] = []
        self._copies = Copies(area, self._steps)
        self._captured: list[str] = []
        self._functions: set[str] = set()
        self._macros: set[str] = set()
        self._lingering_views: set[str] = set()
        self._view_sources: dict[str, dict[str, bool]] = {}  # whether each table was read from its copy
        self._called = {name for statement in script.statements for name in statement.syntax.functions}
        last_effects = {
            write.table: write.effect
            for statement in script.statements
            for write in statement.syntax.writes
            if write.effect in (WriteMode.CREATE, WriteMode.DROP)
        }
        self._gone_at_end = {table for table, effect in last_effects.items() if effect is WriteMode.DROP}
        self._check_database(script.database.lower().rpartition(".")[2])
        if script.database.lower() not in ("default", ""):
            self._steps.append(Execute(None, f"USE {script.database}", measured=False))

    def get_replay(self) -> Replay:
        copies = self._copies
        kept = {copy.scratch for copy in copies.live.values() if not copy.temporary}.union(self._captured)
        return Replay(
            steps=tuple(self._steps),
            redirects=copies.redirects,
            scratch_tables=tuple(copies.allocated),
            outputs=tuple(name for name in copies.allocated if name in kept),
            reads=frozenset(copies.production_reads),
            functions=frozenset(self._functions),
        )

    def add(self, statement: Statement) -> None:
        syntax = statement.syntax
        if syntax.refusal:
            raise ReplayNotAllowedError(syntax.refusal)
        for table in statement.reads | statement.writes | ({syntax.like.table} if syntax.like else set()):
            for database in table.split(".")[:-1]:
                self._check_database(database)
        match statement.kind:
            case Kind.QUERY | Kind.INSERT | Kind.DELETE | Kind.UPDATE:
                self._change_rows(statement)
            case Kind.CREATE_TABLE:
                self._create(statement)
            case Kind.DROP_TABLE:
                self._drop(statement)
            case Kind.RENAME_TABLE:
                self._rename(statement)
            case Kind.TEMPORARY_VIEW:
                self._define_view(statement)
            case Kind.DROP_TEMPORARY_VIEW:
                self._drop_view(statement)
            case Kind.VIEW:
                self._add_catalog_view(statement)
            case Kind.HOUSEKEEPING:
                for write in syntax.writes:
                    if write.effect is WriteMode.ATTACH:
                        self._copies.attach(write.table)
            case _:
                self._add_session_state(statement)

    def _check_database(self, database: str) -> None:
        if database == self._scratch_database:
            raise ReplayNotAllowedError(f"it uses the scratch database {database}, which only trials may use")

    def _execute(self, statement: Statement, edits: list[Edit]) -> None:
        self._steps.append(Execute(statement.index, self._render_text(statement, edits), statement.tunable))

    def _render_text(self, statement: Statement, edits: list[Edit]) -> str:
        return remove_risky_comments(apply_edits(statement.sql, edits), self._script.dialect)

    # Session state

    def _add_session_state(self, statement: Statement) -> None:
        syntax, keep = statement.syntax, False
        if syntax.kind is Kind.SET:
            if syntax.replaces and not syntax.name and any(isinstance(step, Execute) for step in self._steps):
                raise ReplayNotAllowedError("RESET with no key would also undo the trial's own settings; name the keys")
            keep = choose_treatment(syntax, self._script.dialect) is Treatment.KEEP
        elif syntax.kind is Kind.USE:
            self._check_database(syntax.name)
            keep = True
        elif syntax.kind is Kind.MACRO:
            self._check_functions(statement)
            (self._macros.discard if syntax.guarded else self._macros.add)(syntax.name)
            keep = True
        elif syntax.kind is Kind.FUNCTION:
            keep = syntax.name in self._called
            if keep and syntax.name not in self._trusted:
                raise _build_untrusted_error(syntax.name, "comes from a jar")
        elif syntax.kind is Kind.RESOURCE:
            keep = not self._called.isdisjoint(self._trusted)
        if keep:
            self._execute(statement, [])

    def _check_functions(self, statement: Statement) -> None:
        names = statement.syntax.functions - self._trusted
        for name in sorted(names):
            if name in RUNS_ANY_CODE:
                raise _build_untrusted_error(name, "can run any Java method")
            if "." in name:
                raise _build_untrusted_error(name, "is user-defined")
        self._functions |= names - self._macros

    def _define_view(self, statement: Statement) -> None:
        self._check_functions(statement)
        edits = self._read_edits(statement) + statement.syntax.edits
        if statement.syntax.name in self._lingering_views and not statement.syntax.replaces:
            edits.append(Edit(*statement.syntax.verb, "CREATE OR REPLACE"))
        self._execute(statement, edits)
        sources: dict[str, bool] = {}
        for read in statement.syntax.reads:
            sources |= self._view_sources.get(read.table, {read.table: read.table in self._copies.live})
        self._view_sources[statement.syntax.name] = sources

    def _drop_view(self, statement: Statement) -> None:
        # Sent as written, it would drop a production object of that name if the view were missing. The view ends
        # with the session anyway, so it need only make way for what later goes by its name.
        del self._view_sources[statement.syntax.name]
        self._lingering_views.add(statement.syntax.name)

    def _add_catalog_view(self, statement: Statement) -> None:
        """Left out. One that outlives the script can be read as the production run left it."""
        write = statement.syntax.writes[0]
        self._copies.remove(write.table, "a view in the catalog that the script drops; use WITH or a temporary view")
        if write.effect is WriteMode.CREATE and write.table not in self._gone_at_end:
            self._check_functions(statement)
            del self._copies.missing[write.table]
            sources = (self._view_sources.get(table, [table]) for table in statement.reads)
            self._view_sources[write.table] = {table: False for tables in sources for table in tables}

    # Reads

    def _read_edits(self, statement: Statement) -> list[Edit]:
        live, edits, aliased = self._copies.live, [], set()
        for read in statement.syntax.reads:
            if copy := live.get(read.table):
                edits.append(Edit(*read.span, copy.scratch))
                if read.alias:
                    edits.append(Edit(read.alias_at, read.alias_at, f" {read.alias}"))
                    aliased.add(read.table)
            elif "." in read.table and read.table.rpartition(".")[2] in self._lingering_views:
                edits.append(Edit(*read.span, read.table))
        aliased.update(write.table for write in statement.syntax.writes if write.alias)
        return edits + [
            Edit(*qualifier.span, qualifier.alias)
            for qualifier in statement.syntax.qualifiers
            if qualifier.table in aliased
        ]

    def _prepare_query(self, statement: Statement) -> list[Edit]:
        self._check_functions(statement)
        for name, where in dict.fromkeys((read.table, read.where) for read in statement.syntax.reads):
            sources = self._view_sources.get(name, {})
            for table, from_copy in sources.items():
                if from_copy != (table in self._copies.live):
                    raise ReplayNotAllowedError(f"the view {name} would not see what the script has done to {table}")
                self._copies.prepare_read(table)
            if "." in name:
                self._copies.prepare_read(name, where)
        return self._read_edits(statement)

    # Writes

    def _change_rows(self, statement: Statement) -> None:
        syntax, copies = statement.syntax, self._copies
        writes = syntax.writes
        if writes and writes[0].effect is WriteMode.DROP_PARTITION and writes[0].table not in copies.live:
            return
        edits = self._prepare_query(statement)
        if not writes and not statement.tunable:
            self._execute(statement, edits)
        elif not writes:
            self._add_capture(statement, self._render_text(statement, edits), None, measured=True)
        elif writes[0].effect is WriteMode.DIRECTORY and not syntax.branches:
            query = self._render_text(statement, [*edits, Edit(*writes[0].span)])
            self._add_capture(statement, query, writes[0].table, statement.tunable)
        else:
            targets = [
                self._redirect_target(statement, position, write, edits) for position, write in enumerate(writes)
            ]
            self._execute(statement, edits + targets)

    def _redirect_target(self, statement: Statement, position: int, write: Write, read_edits: list[Edit]) -> Edit:
        if write.effect is WriteMode.DIRECTORY:
            # A branch of a multi-insert cannot create its table, so its query is run first, for no rows.
            source, select, rest = statement.syntax.branches[position]
            parts = [apply_edits(statement.sql, read_edits, span) for span in ((0, source[0]), select, source, rest)]
            query = remove_risky_comments("\n".join(filter(None, [*parts, "LIMIT 0"])), self._script.dialect)
            return Edit(
                *write.span, f"INSERT OVERWRITE TABLE {self._add_capture(statement, query, write.table, False)}"
            )
        copy = self._copies.prepare_write(write.table)
        if write.effect is WriteMode.UPDATE:
            self._copies.prepare_read(write.table)
        copy.complete |= write.whole
        if write.effect in (WriteMode.OVERWRITE, WriteMode.DELETE):
            copy.replaced.add(write.where)
        return Edit(*write.span, f"{copy.scratch} {write.alias}".rstrip())

    def _add_capture(self, statement: Statement, query: str, directory: str | None, measured: bool) -> str:
        scratch = self._copies.allocate_name(directory)
        self._steps.append(Capture(statement.index, query, scratch, measured))
        self._captured.append(scratch)
        return scratch

    def _create(self, statement: Statement) -> None:
        syntax, copies = statement.syntax, self._copies
        table, span = syntax.writes[0].table, syntax.writes[0].span
        if table in copies.live and not (syntax.guarded or syntax.replaces):
            raise ReplayNotAllowedError(f"it creates {table}, which exists at that point")
        if not statement.creates_table and not syntax.temporary:
            if table in copies.live and syntax.guarded:
                return
            keeps_rows = syntax.external or (syntax.guarded and table not in copies.missing)
            if keeps_rows and table not in self._gone_at_end and table not in copies.live:
                # The production run has made this table, and only there does it have its rows.
                copies.missing.pop(table, None)
                return
        if syntax.unsafe_table:
            raise ReplayNotAllowedError(f"{table} cannot be made in the scratch area: {syntax.unsafe_table}")
        edits = self._prepare_query(statement) + syntax.edits
        scratch = copies.get_scratch_name(table)
        complete = statement.creates_table or not syntax.external
        if syntax.like and syntax.like.table not in copies.live:
            # LIKE would inherit whatever backs the source; a CopyTable has that checked in the catalog.
            copies.check_present(syntax.like.table)
            self._steps.append(CopyTable(syntax.like.table, scratch))
        else:
            if syntax.like:
                edits.append(Edit(*syntax.like.span, copies.live[syntax.like.table].scratch))
            self._execute(statement, [*edits, Edit(*span, scratch)])
        if not (syntax.guarded and table in copies.live):
            copies.add(table, Copy(scratch, complete, temporary=syntax.temporary))

    def _drop(self, statement: Statement) -> None:
        write = statement.syntax.writes[0]
        if copy := self._copies.live.get(write.table):
            self._execute(statement, [Edit(*write.span, copy.scratch)])
        self._copies.remove(write.table, "which the script has dropped")

    def _rename(self, statement: Statement) -> None:
        old, new = statement.syntax.writes
        copies = self._copies
        if new.table in copies.live:
            raise ReplayNotAllowedError(f"it renames a table to {new.table}, which exists at that point")
        if copy := copies.live.get(old.table):
            scratch = copies.get_scratch_name(new.table)
            self._execute(statement, [Edit(*old.span, copy.scratch), Edit(*new.span, scratch)])
            copy.scratch = scratch
            copies.add(new.table, copy)
        else:
            copies.remove(new.table, "which the script makes by renaming a production table")
        copies.remove(old.table, "which the script has renamed")


def _build_untrusted_error(name: str, why: str) -> ReplayNotAllowedError:
    return ReplayNotAllowedError(f"the function {name[:80]} {why}; list it as trusted if it has no side effects")
