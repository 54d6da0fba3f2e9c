"""Detects SQL whose rows can depend on the order in which its input arrives, or on when it runs."""

import re

from airflow_dejavu.script.query import may_depend_on_splits
from airflow_dejavu.script.scan import scan_text

_FUNCTIONS = (
    r"row_number|ntile|lag|lead|(?:first|last|nth|any)_value|first|last|arbitrary|mode|(?:max|min)_by"
    r"|collect_(?:list|set)|(?:array|string|map|multimap)_agg|listagg|map_union"
    # Approximate aggregates merge partial states, and the result depends on the order of merging.
    r"|approx_\w+|percentile_approx|histogram_numeric|numeric_histogram|(?:context_)?ngrams|[qt]digest_agg"
    r"|sketch(?:_agg\w*)?"
)
# Names can have a prefix, as in partial_collect_list or ds_kll_sketch.
_CALL = rf"(?<![a-z])(?:{_FUNCTIONS})[`\"]?\s*\("
_ROW_LIMIT = r"\b(?:limit|offset)\s+(?:0*[1-9]|[($?])|\bfetch\s+(?:first|next)\b"
_WHOLE_PARTITION = r"between\s+unbounded\s+preceding\s+and\s+unbounded\s+following"
_ROW_FRAME = rf"\brows\s+(?!{_WHOLE_PARTITION})(?:between|unbounded|current|\d)"
_IN_SQL = re.compile(f"{_CALL}|{_ROW_LIMIT}|{_ROW_FRAME}", re.IGNORECASE)
_IN_PLAN = re.compile(rf"(?i:{_CALL})|\b(?:Window|PTF Operator|TakeOrderedAndProject|\w*Limit|TopN\w*|RowNumber)\b")
_CURRENT_TIME = re.compile(
    r"\b(?:current_(?:date|time|timestamp)|localtime(?:stamp)?|(?:now|curdate|getdate|unix_timestamp)\s*\(\s*\))",
    re.IGNORECASE,
)


def may_depend_on_order(sql: str, dialect: str) -> bool:
    return bool(_IN_SQL.search(scan_text(sql, dialect).code))


def may_plan_depend_on_order(plan_text: str) -> bool:
    """For SQL that a view hides. Plans do not show window frames uniformly, so every window counts."""
    return bool(_IN_PLAN.search(plan_text))


def is_volatile(sql: str) -> bool:
    """Whether two executions on the same input can give different values."""
    return bool(_CURRENT_TIME.search(sql)) or may_depend_on_splits(sql)
