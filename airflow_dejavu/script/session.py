"""SET, RESET, USE and ADD, and what a trial does about each key."""

import re
from enum import Enum, auto
from functools import lru_cache

from airflow_dejavu.script.scope import Scope
from airflow_dejavu.script.syntax import Kind, Syntax
from airflow_dejavu.script.tokens import END, Tokens, UnknownSyntaxError

_ASSIGNMENT = re.compile(r"\s*(`[\w:.-]+`|[\w:.${}-]+)\s*(?:=(.*))?", re.DOTALL)
_ENGINE_KEY = re.compile(
    r"(?:hive|spark|tez|mapred|mapreduce|yarn|hadoop|dfs|fs|io|orc|parquet|avro|llap|metastore|javax|datanucleus"
    r"|kyuubi|iceberg)\."
)
_LABEL = re.compile(r"(?:job|query|app|session)\.(?:name|id|tags?|description)$|\.tags$|callercontext")
_PLACEMENT = re.compile(
    r"queue|pool|priority|\buser\b|username|\bugi\b|doas|proxy|principal|node.?label|resource.?group|\.wm\."
    r"|results?\.cache|^hive\.server2\.|^spark\.master|framework\.name|jobtracker|job\.tracker|resourcemanager"
    r"|llap\..*hosts"
)
_DANGEROUS = re.compile(
    r"catalog|hook|variable\.substitut|listener|authoriz|authentic|\.security\.|\.udf\.|doublequotedidentifiers"
    r"|\.jdo\.|datanucleus|\.wap\.|\.repl\."
)
# These name places or code, which a number or a switch cannot.
_DANGEROUS_AS_TEXT = re.compile(
    r"warehouse|metastore|extension|plugin|jars?\b|classpath|\bd?fs\.|env\b|script|command|cmd"
    r"|(?:dirs?|directory|paths?|location|uris?|url|endpoint|address|files?|archives|provider|handler|manager|impl)$"
    r"|(?:class|classes|committer|factory|serde|serializer)$"
)
_NUMBER_OR_SWITCH = re.compile(r"(?i)'?(?:true|false|-?[\d.]+[a-z]{0,3})'?")
_JVM_OPTIONS = re.compile(r"opts$|javaoptions$")
_MEMORY_OPTIONS = re.compile(
    r"""(?:["'\s]|-X(?:m[xsn]|ss)\d+[kKmMgG]?|-XX:[+-]\w+|-XX:\w+=[\d.]+[kKmMgG]?|-server|-verbose:gc"""
    r"|-Djava\.net\.preferIPv4Stack=\w+|-D(?:file\.encoding|user\.timezone)=[\w/+-]+)*+"
)
_CLASS_NAME = re.compile(r"\b(?:[A-Za-z_]\w*+\.){2}[A-Za-z_]")
# Settings that the rules above would refuse, as key=value in lower case.
_HARMLESS = re.compile(
    r"[\w.]*(?:codec|input\.?format|txn\.manager)=['\"]?(?:org\.apache|com)\.hadoop\."
    r"(?:io\.compress|compression\.lzo|hive\.ql\.io|hive\.ql\.lockmgr)\.[\w.]+['\"]?"
    r"|spark\.sql\.[\w.]+\.excludedrules=[\w.,]+|spark\.serializer=org\.apache\.spark\.serializer\.\w+"
    r"|(?:hive|spark\.sql)\.variable\.substitute=true"
)
_FORMAT_KEY = re.compile(r"spark\.sql\.sources\.default|hive\.default\.fileformat.*")
_FILE_FORMAT = re.compile(r"(?i)parquet|orc|avro|csv|json|textfile|sequencefile|rcfile|delta|iceberg|none")


class Treatment(Enum):
    KEEP = auto()
    LEAVE_OUT = auto()
    REFUSE = auto()


def get_configuration_key(syntax: Syntax, dialect: str) -> str | None:
    """The key of a SET or RESET, unless it only names one of the script's variables."""
    key = syntax.name.removeprefix("hiveconf:")
    return key if key and (dialect == "trino" or _ENGINE_KEY.match(key.lower())) else None


def is_label(key: str) -> bool:
    """Whether the key only names the job, often after the day."""
    return bool(_LABEL.search(key.lower()))


def choose_treatment(syntax: Syntax, dialect: str) -> Treatment:
    if syntax.name.startswith(("system:", "env:", "metaconf:")):
        treatment = Treatment.REFUSE
    else:
        treatment = _choose_key_treatment((get_configuration_key(syntax, dialect) or "").lower(), syntax.value or "")
    return Treatment.LEAVE_OUT if treatment is Treatment.REFUSE and syntax.value is None else treatment


@lru_cache(maxsize=1024)
def _choose_key_treatment(key: str, value: str) -> Treatment:
    if not key or _PLACEMENT.search(key) or is_label(key):
        return Treatment.LEAVE_OUT
    if _HARMLESS.fullmatch(f"{key}={value.lower()}"):
        return Treatment.KEEP
    dangerous = (
        _DANGEROUS.search(key)
        or (_DANGEROUS_AS_TEXT.search(key) and not _JVM_OPTIONS.search(key) and not _NUMBER_OR_SWITCH.fullmatch(value))
        or (_JVM_OPTIONS.search(key) and not _MEMORY_OPTIONS.fullmatch(value))
        or (not _JVM_OPTIONS.search(key) and (_CLASS_NAME.search(value) or re.search(r"://|^['\"]?/", value)))
        or (_FORMAT_KEY.fullmatch(key) and not _FILE_FORMAT.fullmatch(value))
        or (key == "hive.support.quoted.identifiers" and value.lower() not in ("none", "column"))
    )
    return Treatment.REFUSE if dangerous else Treatment.KEEP


def set_or_reset(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    resetting = tokens.word == "reset"
    tokens.at += 1
    syntax.kind, syntax.replaces = Kind.SET, resetting
    if tokens.dialect == "trino":
        tokens.expect("session")
    if tokens.take("time zone"):
        syntax.name, syntax.value = "spark.sql.session.timeZone", tokens.take_string()
        tokens.expect_end()
        return
    if tokens.done or tokens.words[1:4] == ["-", "v", END]:
        return
    assignment = _ASSIGNMENT.fullmatch(tokens.scan.code, tokens.get_span(tokens.at - 1, tokens.at)[1])
    if not assignment or (resetting and assignment[2] is not None):
        raise UnknownSyntaxError(f"{' '.join(tokens.words[:2])[:40].upper()} is not a plain setting")
    syntax.name = assignment[1].strip("`")
    if assignment[2] is not None:
        syntax.value = tokens.scan.uncommented[assignment.start(2) :].strip()
        if "\n" in syntax.value and get_configuration_key(syntax, tokens.dialect):
            raise UnknownSyntaxError("a setting's value runs over several lines; is a semicolon missing?")
    if choose_treatment(syntax, tokens.dialect) is Treatment.REFUSE:
        syntax.refuse(f"SET {syntax.name[:80]} could redirect writes or load code; set it on the connection instead")


def parse_use(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    tokens.expect("use")
    if tokens.count > 2 and tokens.words[2] != ".":
        if tokens.word == "catalog":
            raise UnknownSyntaxError("USE CATALOG switches to another catalog")
        tokens.take("database", "schema", "namespace")
    *catalog, syntax.name = tokens.take_name()
    tokens.expect_end()
    if catalog not in ([], [scope.catalog]) or "." in syntax.name:
        raise UnknownSyntaxError("USE switches to another catalog")
    syntax.kind = Kind.USE


def add_resource(tokens: Tokens, scope: Scope, syntax: Syntax) -> None:
    tokens.expect("add")
    tokens.expect("jar", "jars", "file", "files", "archive", "archives")
    if "\n" in tokens.sql[tokens.get_span(1, 2)[1] :].strip():
        raise UnknownSyntaxError("ADD runs over several lines; is a semicolon missing?")
    syntax.kind = Kind.RESOURCE
