"""What of a task may leave it: for the store, and for a planning server that the task itself does not use."""

import re
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise

from airflow_dejavu.model.masking import is_number_or_switch, mask_address
from airflow_dejavu.script.statement import Script
from airflow_dejavu.script.syntax import Kind
from airflow_dejavu.script.tokens import Tokens

_PLAN_KEY = re.compile(r"spark\.sql\.(?!catalog\.)|(?:spark\.hadoop\.)?(?:hive|mapred|mapreduce)\.")
_KEY_WITH_NAMED_VALUES = re.compile(r"(?i)(?:mode|policy|timezone|excludedrules|codec|sources\.default)$")

# A literal in a query is data, unless it reaches one of these or a user-defined function as a key, salt or password.
_FUNCTIONS_WITH_KEYS = re.compile(r".*(?:crypt|hash|hmac|secret).*|sha\d?|md5|crc32|(?:try_)?reflect|java_method")
_HARMLESS_LITERAL = re.compile(r".{0,3}|\d{4}-?\d\d-?\d\d(?:[ t][\d:.]+)?|[ymdhs :/-]+", re.DOTALL)
_PROPERTY_LISTS = ("options", "with", "tblproperties", "serdeproperties")

_REFERENCE = re.compile(r"\$\{([^}$\s]+)\}")
_COMPUTED_REFERENCE = re.compile(r"\$\{[^}$]*\$\{")


def is_plan_setting(key: str, value: str) -> bool:
    """Whether the setting can change a plan, and has a value that cannot be a credential."""
    return bool(_PLAN_KEY.match(key) and (is_number_or_switch(value) or _KEY_WITH_NAMED_VALUES.search(key)))


def remove_comments(sql: str, dialect: str) -> str:
    return Tokens(sql, dialect).scan.uncommented.strip()


def may_hold_credential(sql: str, dialect: str) -> bool:
    """Whether `sql` has options for a data source, or an address with a login or parameters."""
    words = Tokens(sql, dialect).words
    if any(word in _PROPERTY_LISTS and following == "(" for word, following in pairwise(words)):
        return True
    return any(mask_address(address) != address for address in re.findall(r"\w+://\S+", sql))


def may_pass_key(script: Script, find_user_defined: Callable[[set[str]], Collection[str]]) -> bool:
    """Whether a literal may be a function's key. It can get there through a view, so the whole script counts."""
    functions = {name for statement in script.statements for name in statement.syntax.functions}
    queries = (statement for statement in script.statements if statement.kind not in (Kind.SET, Kind.UNKNOWN))
    if not functions or all(_has_only_harmless_literals(statement.sql, script.dialect) for statement in queries):
        return False
    defined = {statement.syntax.name.lower() for statement in script.statements}
    if any(name in defined or "." in name or _FUNCTIONS_WITH_KEYS.fullmatch(name) for name in functions):
        return True
    return bool(find_user_defined(functions))


def select_used_variables(text: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Those that `text` refers to, directly or through others."""
    used: dict[str, str] = {}
    pending = [text]
    while pending:
        if _COMPUTED_REFERENCE.search(source := pending.pop()):
            return dict(variables)
        names = {name.rpartition(":")[2] for name in _REFERENCE.findall(source)}
        added = {key: value for key, value in variables.items() if key.rpartition(":")[2] in names and key not in used}
        used |= added
        pending += map(str, added.values())
    return used


def _has_only_harmless_literals(sql: str, dialect: str) -> bool:
    tokens = Tokens(sql, dialect)
    literals = (word[1:-1] for index, word in enumerate(tokens.words) if tokens.is_string(index))
    return all(map(_HARMLESS_LITERAL.fullmatch, literals))
