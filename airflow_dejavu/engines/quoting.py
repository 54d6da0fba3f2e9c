"""Names, types and partitions as engines write them. Where Trino differs, Hive's and Spark's way is the default."""

from urllib.parse import unquote


def quote_identifier(identifier: str, quote: str = "`") -> str:
    return quote + identifier.replace(quote, 2 * quote) + quote


def quote_table_name(dotted: str, quote: str = "`") -> str:
    return ".".join(quote_identifier(part, quote) for part in dotted.split("."))


def build_use_statement(database: str) -> str:
    return f"USE {quote_identifier(database)}"


def build_set_statement(key: str, value: str) -> str:
    return f"SET {key}={value}"


def split_types(text: str, separator: str = ",") -> list[str]:
    parts, depth, start = [], 0, 0
    for position, character in enumerate(text):
        depth += (character in "<(") - (character in ">)")
        if character == separator and depth == 0:
            parts.append(text[start:position])
            start = position + 1
    return [*parts, text[start:]]


def parse_partition_path(path: str) -> list[tuple[str, str]]:
    """Each column with its value, from an escaped path such as day=2027-01-02/kind=a%2Fb."""
    parts = (part.partition("=") for part in path.split("/"))
    return [(unquote(column), unquote(value)) for column, _, value in parts]
