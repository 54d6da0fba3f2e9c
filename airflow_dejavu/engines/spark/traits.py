"""Reads a statement's sink, user code and output sensitivity from the text of its physical plan."""

import re

from airflow_dejavu.model import PlanTraits, Sink
from airflow_dejavu.script import may_depend_on_splits, may_plan_depend_on_order

_FILE_WRITE = re.compile(
    r"^[ :+-]*Execute InsertInto(?:HadoopFsRelationCommand|HiveTable|HiveDirCommand)\b", re.MULTILINE
)
_STORAGE_HANDLER = re.compile("storage_handler|StorageHandler")
_USER_CODE = re.compile(
    r"(?:Hive\w+|class org\.apache\.spark\.sql\.hive\.Hive\w+)#([\w.$]+)|HiveFunctionWrapper\(([\w.$]+)"
    r"|\b(UDF|(?:try_)?reflect|java_method)[(:]|\b(\w*EvalPython\w*|\w*ScriptTransformation)\b"
)


def read_traits(physical_plan: str) -> PlanTraits:
    writes_files = _FILE_WRITE.search(physical_plan) and not _STORAGE_HANDLER.search(physical_plan)
    sink: Sink = "files" if writes_files else "other"
    return PlanTraits(
        split_dependent=may_depend_on_splits(physical_plan),
        order_dependent=may_plan_depend_on_order(physical_plan),
        sink=sink,
        user_functions=tuple(sorted({"".join(groups) for groups in _USER_CODE.findall(physical_plan)})),
    )
