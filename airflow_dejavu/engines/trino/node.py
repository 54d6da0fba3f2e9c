"""The size of a node, from the coordinator's status. Workers are taken to be like it."""

from collections.abc import Mapping
from typing import Any

from airflow_dejavu.model import GB, MB

_HEAP = "heap MB"
_STEP_MB = 256  # what the JVM reports differs a little with its collector
_UNKNOWN_HEAP_MB = 1024


def parse_node_shape(status: Mapping[str, Any]) -> dict[str, str]:
    """Empty where the status is not public."""
    if not (status.get("processors") and status.get("heapAvailable")):
        return {}
    heap_mb = max(1, round(status["heapAvailable"] / MB / _STEP_MB)) * _STEP_MB
    return {"cores": str(status["processors"]), _HEAP: str(heap_mb)}


def compute_slot_gb(shape: Mapping[str, str]) -> float:
    return get_heap_bytes(shape) / GB / int(shape.get("cores", 1))


def get_heap_bytes(shape: Mapping[str, str]) -> int:
    return int(shape.get(_HEAP, _UNKNOWN_HEAP_MB)) * MB
