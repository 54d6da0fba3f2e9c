"""Values for a script's names. The engines substitute ${…} in each statement's raw text, after the split."""

import re
from collections.abc import Mapping

from airflow_dejavu.errors import ReplayNotAllowedError
from airflow_dejavu.script.scan import MAX_CHARACTERS

MAX_DEPTH = 40  # hive.variable.substitute.depth
_REFERENCE = re.compile(r"\$\{([^}$\s]++)\}")
_PLACEHOLDER = re.compile(r"\{\{ *+([\w.]++) *+\}\}")
_TOO_LONG = f"variables add more than the limit of {MAX_CHARACTERS:,} characters"
_NAMESPACES = ("hivevar", "hiveconf", "sparkconf", "spark")


def fill_placeholders(text: str, values: Mapping[str, str]) -> str:
    """With values for Jinja's plain names. Rendering it would run the file's code."""
    if sum(len(values.get(match[1], "")) for match in _PLACEHOLDER.finditer(text)) > MAX_CHARACTERS:
        raise ReplayNotAllowedError(_TOO_LONG)
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


class Variables:
    def __init__(self, dialect: str, supplied: Mapping[str, str]) -> None:
        self._dialect = dialect
        self._values: dict[str, str] = {}
        self._room = MAX_CHARACTERS
        for key, value in supplied.items():
            namespace, name = self._split(key)
            for space in [namespace] if namespace else ["hivevar", "hiveconf"]:
                self._values[f"{space}:{name}"] = str(value)

    def define(self, key: str, value: str) -> None:
        namespace, name = self._split(key)
        self._values[f"{namespace or 'hiveconf'}:{name}"] = value

    def substitute(self, text: str, line: int) -> str:
        """Leaves undefined variables in place. Raises ReplayNotAllowedError if values multiply past the size limit."""
        if self._dialect == "trino":
            return text

        def resolve_reference(reference: re.Match[str]) -> str:
            value = self._look_up(reference[1])
            if value is None:
                return reference[0]
            # Each replacement costs something, so that short values cannot multiply for long either.
            self._room -= len(value) + 16
            if self._room < 0:
                raise ReplayNotAllowedError(_TOO_LONG, line)
            return value

        for _ in range(MAX_DEPTH):
            if "${" not in text or (replaced := _REFERENCE.sub(resolve_reference, text)) == text:
                break
            text = replaced
        return text

    def _look_up(self, key: str) -> str | None:
        namespace, name = self._split(key)
        if namespace:
            return self._values.get(f"{namespace}:{name}")
        return self._values.get(f"hivevar:{name}", self._values.get(f"hiveconf:{name}"))

    def _split(self, key: str) -> tuple[str, str]:
        namespace, _, name = key.partition(":")
        if not name or namespace not in _NAMESPACES:
            return "", key
        # Spark keeps all of them in its one configuration.
        return (namespace if self._dialect == "hive" else ""), name
