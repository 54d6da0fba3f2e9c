"""The clauses that say how a table or directory is stored. Only those known to write plain files pass."""

import re

from airflow_dejavu.script.syntax import Edit, Syntax
from airflow_dejavu.script.tokens import Tokens

FILE_FORMATS = frozenset(
    {"parquet", "orc", "avro", "csv", "json", "text", "xml", "textfile", "sequencefile", "rcfile", "jsonfile"}
    | {"parquetfile", "orcfile", "avrofile"}
)
_TABLE_FORMATS = FILE_FORMATS | {"hive", "delta", "iceberg"}
_FILE_CLASS = re.compile(
    r"org\.apache\.hadoop\.(?:hive\.(?:serde2|ql\.io|contrib\.serde2)\.[\w.]+|mapred\.(?:Text|SequenceFile)\w+Format)"
    r"|org\.apache\.hive\.hcatalog\.data\.JsonSerDe"
)
# Any other property is left out of a scratch table: it might name a place or another system.
_LAYOUT_PROPERTY = re.compile(
    r"(?:orc|parquet)[._](?:compress\w*|stripe|row|block|page|bloom|create|enable)[\w.]*"
    r"|avro\.(?:output\.codec|schema\.literal)|write\.(?:format\.default|\w+\.compression-codec|\w+\.mode)"
    r"|format(?:[-_]version)?|fileformat|compression(?:_codec)?|transactional(?:_properties)?|bucketing_version"
    r"|partitioned_by|partitioning|bucketed_by|bucket_count|sorted_by"
    r"|(?:field|line|collection|colelction|mapkey|escape)\.delim|serialization\.(?:format|null\.format|encoding)"
    r"|(?:separator|quote|escape)char|input\.regex|sep|delimiter|header|quote|escape|encoding|nullvalue"
)
_LOCATION_PROPERTY = frozenset({"path", "location", "external_location", "external"})
_DELIMITERS = (
    "fields terminated by",
    "escaped by",
    "collection items terminated by",
    "map keys terminated by",
    "lines terminated by",
    "null defined as",
)


def read_storage(tokens: Tokens, syntax: Syntax) -> str | None:
    """Step over storage clauses, noting the edits that take locations out. Returns the location, if any."""
    location = None
    while True:
        first = tokens.at
        if tokens.take("location"):
            location = tokens.take_string()
            syntax.external = True
            syntax.edits.append(Edit(*tokens.get_span(first, tokens.at)))
        elif tokens.take("options", "tblproperties", "with serdeproperties", "with dbproperties") or _take_trino_with(
            tokens
        ):
            location = _parse_properties(tokens, syntax, first) or location
        elif tokens.take("row format serde", "stored as inputformat", "outputformat"):
            if not _FILE_CLASS.fullmatch(name := tokens.take_string()):
                syntax.unsafe_table = f"its storage class {name[:80]} is not known to write plain files"
        elif tokens.take("stored by"):
            handler = tokens.take_string() if tokens.is_string(tokens.at) else ".".join(tokens.take_name())
            if handler not in ("iceberg", "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler"):
                syntax.refuse(f"the storage handler {handler[:80]} writes to another system")
        elif tokens.take("using", "stored as"):
            if (name := ".".join(tokens.take_name())) not in _TABLE_FORMATS:
                syntax.refuse(f"the format {name[:80]} is not known to write plain files")
        elif tokens.take("comment", *_DELIMITERS):
            tokens.take_string()
        elif tokens.take("partitioned by", "clustered by", "sorted by", "cluster by"):
            tokens.group()
        elif tokens.take("into"):
            tokens.take_name()
            tokens.expect("buckets")
        elif not tokens.take("row format delimited"):
            return location


def _take_trino_with(tokens: Tokens) -> bool:
    return tokens.words[tokens.at + 1] == "(" and tokens.take("with")


def _parse_properties(tokens: Tokens, syntax: Syntax, clause: int) -> str | None:
    first, stop = tokens.group()
    items = tokens.split_items(first, stop)
    kept, location = [], None
    for start, end in items:
        if tokens.is_string(start):
            key, value = tokens.words[start][1:-1], start + 1
        else:
            parts, value = tokens.read_dotted_name(start)
            key = ".".join(parts)
        value += tokens.words[value] == "="
        # Strings side by side are joined, so 'sep' 'x' 'y' could be read as another key.
        simple = end == value + 1 or (tokens.words[value] == "array" and "(" not in tokens.words[value:end])
        if simple and _LAYOUT_PROPERTY.fullmatch(key):
            kept.append(tokens.sql[slice(*tokens.get_span(start, end))])
        elif key in _LOCATION_PROPERTY:
            syntax.external = True
            location = tokens.sql[slice(*tokens.get_span(end - 1, end))].strip("'\"")
        elif key == "storage_handler":
            syntax.refuse("a storage handler writes to another system")
    if not kept:
        syntax.edits.append(Edit(*tokens.get_span(clause, tokens.at)))
    elif len(kept) < len(items):
        syntax.edits.append(Edit(*tokens.get_span(first, stop), ", ".join(kept)))
    return location
