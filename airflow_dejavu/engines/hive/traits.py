"""Reads a statement's sink, user code and output sensitivity from EXPLAIN FORMATTED."""

import json
import re

from airflow_dejavu.engines.hive.operators import Node
from airflow_dejavu.model import PlanTraits, Sink
from airflow_dejavu.script import may_depend_on_splits, may_plan_depend_on_order

_USER_CODE = re.compile(r"\b(reflect2?|java_method)\(|\b(Transform) Operator")


def read_traits(stage_plans: Node) -> PlanTraits:
    """Permanent functions print themselves under any name, so `explain_statement` looks them up in the catalog."""
    text = json.dumps(stage_plans)
    return PlanTraits(
        split_dependent=may_depend_on_splits(text),
        order_dependent=may_plan_depend_on_order(text),
        sink=_read_sink(stage_plans, text),
        user_functions=tuple(sorted({"".join(groups) for groups in _USER_CODE.findall(text)})),
    )


def _read_sink(stage_plans: Node, text: str) -> Sink:
    """A storage handler writes from its tasks, so its plan has no move."""
    moves = [plan["Move Operator"] for plan in stage_plans.values() if "Move Operator" in plan]
    is_transactional = '"Write Type:"' in text
    if any(kind.startswith("Create Table") for plan in stage_plans.values() for kind in plan):
        # Its files would be at the table's location before the table exists, which blocks a retry.
        has_statistics_job = '"Column Stats Desc:"' in text and '"Map Reduce"' in text
        return "other" if is_transactional or has_statistics_job or "storage handler:" in text or not moves else "files"
    sinks = re.findall(r'"output format:": "([^"]*)"', text)
    if not moves or not all(name.startswith("org.apache.hadoop.hive.ql.io.") for name in sinks):
        return "other"
    return "transactional" if is_transactional else "files"
