"""Which columns of a table a query picks and groups its rows by, and which families can answer it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from airflow_dejavu.script.blocks import Block, Phrase, Source


@dataclass(frozen=True)
class Shape:
    grouped: frozenset[str]  # GROUP BY's plain columns
    fixed: frozenset[str]  # those, and the ones that WHERE gives one value
    touched: frozenset[str]  # all that decide whether a row counts, and in which group

    @classmethod
    def from_block(cls, block: Block, source: Source, keys: Iterable[Phrase] | None = None) -> Shape:
        """It holds keywords and other tables' columns too, until it is narrowed with `restrict_to_columns`."""
        keys = block.get_grouping_keys() if keys is None else list(keys)
        pinned = (_find_equality_column(condition) for condition in block.get_clause("where").split_conjuncts())
        phrases = [*keys, block.get_clause("where"), *(source.condition for source in block.sources)]
        grouped = resolve_columns(
            source, (key.name for key in keys if len(key.name) <= 1 + (key.words[0] == source.alias))
        )
        touched = resolve_columns(source, (name for phrase in phrases for name in phrase.iterate_names()))
        if any("natural" in source.join for source in block.sources):
            touched |= {"*"}
        return cls(grouped, grouped | resolve_columns(source, pinned), touched)

    def restrict_to_columns(self, columns: Collection[str]) -> Shape:
        known = frozenset(columns)
        return Shape(self.grouped & known, self.fixed & known, known if "*" in self.touched else self.touched & known)

    def covers_every_group(self, strata: Collection[str]) -> bool:
        return self.touched <= set(strata)

    def is_served_by(self, strata: Collection[str]) -> bool:
        """Otherwise a group could mix rows that were all kept with rows of which none was, and seem exact."""
        return set(strata) <= self.fixed or self.covers_every_group(strata)


def resolve_columns(source: Source, names: Iterable[tuple[str, ...]]) -> frozenset[str]:
    """What these names would be as columns of this source."""
    return frozenset(name[1] if len(name) > 1 and name[0] == source.alias else name[0] for name in names if name)


def _find_equality_column(condition: Phrase) -> tuple[str, ...]:
    """The column of `column = literal`."""
    words = condition.words
    if "=" not in words:
        return ()
    column, value = condition[: words.index("=")], condition[words.index("=") + 1 :]
    if value.words[:1] in (["date"], ["timestamp"], ["-"]):
        value = value[1:]
    is_literal = len(value) == 1 and (value.words[0][0] in "'0123456789" or value.tokens.is_string(value.first))
    return column.name if is_literal or value.words in (["true"], ["false"]) else ()
