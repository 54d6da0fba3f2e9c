"""Positional parameters, written out so that a statement can be planned and replayed."""

from collections.abc import Sequence

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.script.splice import apply_edits
from airflow_dejavu.script.syntax import Edit
from airflow_dejavu.script.tokens import Tokens


def bind_parameters(sql: str, literals: Sequence[str], dialect: str) -> str:
    tokens = Tokens(sql, dialect)
    marks = [tokens.get_span(index, index + 1) for index, word in enumerate(tokens.words) if word == "?"]
    if len(marks) != len(literals):
        raise DejavuError(f"a statement has {len(marks)} placeholders for {len(literals)} parameters")
    # Spaces keep a literal apart from its neighbours: 1-? with -1 would start a comment.
    return apply_edits(sql, [Edit(*mark, f" {literal} ") for mark, literal in zip(marks, literals, strict=True)])
