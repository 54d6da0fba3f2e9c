"""An aggregate query that samples can answer. Any other is refused, by name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.model import Request
from airflow_dejavu.samples.measures import Measure, has_aggregate, read_measure, unwrap_round
from airflow_dejavu.script import Kind, ScratchArea, Statement, build_replay, parse_script
from airflow_dejavu.script.blocks import Block, Phrase, Source, list_tables_read, parse_blocks

MAX_CHARACTERS = 100_000
_MOST_ITEMS = 100
_CLAUSES = ("select", "from", "where", "group", "order", "limit")
_OF_FILES = ("input_file_name", "input__file__name", "_metadata", "$path", "$file_size", "$file_modified_time")


@dataclass(frozen=True)
class Output:
    name: str
    content: int | Measure  # an int is the number of a key
    digits: int | None = None


@dataclass(frozen=True)
class AggregateQuery:
    statement: Statement
    block: Block
    functions: frozenset[str]

    @classmethod
    def read(cls, request: Request, engine: str, scratch: ScratchArea, trusted: Collection[str]) -> AggregateQuery:
        if sum(map(len, request.sql)) > MAX_CHARACTERS:
            raise ReplayNotAllowedError(f"the query is longer than the limit of {MAX_CHARACTERS:,} characters")
        script = parse_script(request.sql, engine, request.variables, request.database)
        statements = [statement for statement in script.statements if statement.kind is not Kind.EMPTY]
        if len(statements) != 1 or statements[0].kind not in (Kind.QUERY, Kind.UNKNOWN):
            raise ReplayNotAllowedError("only a single SELECT can be estimated")
        # It will run with the shadow's login, so it must pass all that a trial's script must.
        functions = build_replay(script, scratch, trusted, second_opinion=False).functions
        blocks = parse_blocks(statements[0], script.dialect)
        if not blocks or len(blocks[0].whole) != blocks[0].whole.tokens.count:
            raise ReplayNotAllowedError(
                "only a plain SELECT can be estimated, without WITH, UNION, INTERSECT or EXCEPT"
            )
        question = cls(statements[0], blocks[0], functions)
        question._check()
        return question

    def _check(self) -> None:
        block, selected = self.block, self.block.get_clause("select")
        if other := [name for name in block.clauses if name not in _CLAUSES]:
            raise ReplayNotAllowedError(f"{other[0].upper()} cannot be estimated")
        if selected.words[:1] == ["distinct"]:
            raise ReplayNotAllowedError(
                "SELECT DISTINCT cannot be estimated: a sample does not show the values that it missed"
            )
        if other := [word for word in block.get_clause("group").words if word in ("rollup", "cube", "grouping")]:
            raise ReplayNotAllowedError(f"GROUP BY {other[0].upper()} cannot be estimated")
        if self.statement.depends_on_splits:
            raise ReplayNotAllowedError("a query with random numbers or a TABLESAMPLE of its own cannot be estimated")
        if other := [word for word in block.whole.words if word.strip('`"') in _OF_FILES]:
            raise ReplayNotAllowedError(f"{other[0]} cannot be estimated: a sample has files of its own")
        if len(selected.split_items()) > _MOST_ITEMS:
            raise ReplayNotAllowedError(f"the query selects more than the limit of {_MOST_ITEMS} items")
        if not [item for item in selected.split_items() if has_aggregate(item)]:
            raise ReplayNotAllowedError("the query has no COUNT, SUM, AVG, MEDIAN or quantile to estimate")
        if "limit" in block.clauses and not str(block.get_clause("limit")).isdecimal():
            raise ReplayNotAllowedError("LIMIT needs a whole number")

    def find_sampled_source(self, sampled: Collection[str]) -> Source:
        read = [table for table in list_tables_read(self.statement) if table in sampled]
        if len(read) > 1:
            raise ReplayNotAllowedError(f"a join of two sampled tables ({read[0]} and {read[1]}) cannot be estimated")
        source = next((source for source in self.block.sources if source.table == read[0]), None)
        if source is None:
            raise ReplayNotAllowedError(f"{read[0]} must stand in the outermost FROM as it is, not in a subquery")
        if not scales_with(self.block, source):
            raise ReplayNotAllowedError(
                f"an outer, semi or anti join cannot be estimated unless it keeps the rows of {read[0]}"
            )
        return source

    def resolve_keys(self, columns: Collection[str]) -> list[Phrase]:
        items = [item.split_alias() for item in self.block.get_clause("select").split_items()]
        if self.block.get_clause("group").words == ["all"]:
            return [expression for expression, _ in items if not has_aggregate(expression)]
        keys = []
        for key in self.block.get_grouping_keys():
            named = [
                phrase for phrase, alias in items if (alias.lower(),) == key.name and not phrase.is_same_expression(key)
            ]
            if named and key.name[0] not in columns:  # a column goes before an alias
                if len(self.block.sources) > 1:
                    raise ReplayNotAllowedError(
                        f"GROUP BY {key} could mean a column of a joined table; repeat its expression"
                    )
                key = named[0]
            keys.append(key)
        return keys

    def resolve_outputs(self, keys: Sequence[Phrase]) -> list[Output]:
        outputs = []
        for item in self.block.get_clause("select").split_items():
            expression, alias = item.split_alias()
            inner, digits = unwrap_round(expression) if has_aggregate(expression) else (expression, None)
            name = alias or (expression.name or [" ".join(str(expression).split())])[-1]
            outputs.append(Output(name, _resolve_content(inner, keys), digits))
        return outputs

    def resolve_ordering(self, keys: Sequence[Phrase], outputs: Sequence[Output]) -> list[tuple[int | Measure, str]]:
        """What to order by, each with its direction."""
        known = {(output.name.lower(),): output.content for output in outputs}
        by_position = {str(number): output.content for number, output in enumerate(outputs, 1)}
        terms = []
        for term in self.block.get_clause("order").split_items():
            cut = next((at for at, word in term.iterate_outermost() if word in ("asc", "desc", "nulls")), len(term))
            content = by_position.get(str(term[:cut]), known.get(term[:cut].name[:2]))  # type: ignore[arg-type]
            terms.append(
                (_resolve_content(unwrap_round(term[:cut])[0], keys) if content is None else content, str(term[cut:]))
            )
        return terms


def scales_with(block: Block, source: Source) -> bool:
    """Whether each row of the join comes from one row of this source, whatever other rows that has."""
    later = block.sources[block.sources.index(source) + 1 :]
    return source.join.isdisjoint({"left", "full", "semi", "anti"}) and all(
        source.join.isdisjoint({"right", "full"}) for source in later
    )


def _resolve_content(expression: Phrase, keys: Sequence[Phrase]) -> int | Measure:
    if has_aggregate(expression):
        return read_measure(expression)
    for number, key in enumerate(keys):
        if key.is_same_expression(expression):
            return number
    raise ReplayNotAllowedError(
        f"{str(expression)[:60]!r} is neither a key of GROUP BY nor a COUNT, SUM, AVG, MEDIAN or quantile"
    )
