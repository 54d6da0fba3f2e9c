"""The session properties we may change. Those that choose among words have the word's position as their value."""

import re
from collections.abc import Mapping

from airflow_dejavu.engines.trino.plan import JOIN
from airflow_dejavu.engines.trino.units import parse_bytes
from airflow_dejavu.model import MB, Cluster, Effect, Knob

# The largest value among a statement's fragments wins, so in each list the more cautious word comes later.
BROADCAST, AUTOMATIC, PARTITIONED = range(3)
BY_COST, AS_WRITTEN, UNTOUCHED = range(3)

DISTRIBUTION = Knob(
    "join_distribution_type",
    Effect.SPLITS,
    floor=BROADCAST,
    ceiling=PARTITIONED,
    role=JOIN,
    needs_own_profile=True,
    can_fail_job=True,
    rivals=("distributed_join",),
)
BROADCAST_SIZE = Knob(
    "join_max_broadcast_table_size",
    Effect.SPLITS,
    floor=1,
    ceiling=4096,
    role=JOIN,
    needs_own_profile=True,
    can_fail_job=True,
)
REORDERING = Knob(
    "join_reordering_strategy",
    Effect.SPLITS,
    floor=BY_COST,
    ceiling=UNTOUCHED,
    role=JOIN,
    needs_own_profile=True,
    can_fail_job=True,
    rivals=("reorder_joins",),
)
# With one thread the planner leaves out local exchanges, which makes it another plan.
CONCURRENCY = Knob("task_concurrency", Effect.SPLITS, floor=2, role="reduce", needs_own_profile=True)
KNOBS = {knob.name: knob for knob in (DISTRIBUTION, BROADCAST_SIZE, REORDERING, CONCURRENCY)}

_WORDS = {
    DISTRIBUTION.name: ("BROADCAST", "AUTOMATIC", "PARTITIONED"),
    REORDERING.name: ("AUTOMATIC", "ELIMINATE_CROSS_JOINS", "NONE"),
}


def read_knob_values(properties: Mapping[str, str]) -> dict[str, int]:
    """Of the knobs that this server has, at a value that we could restore."""
    values = {}
    for name, knob in KNOBS.items():
        shown = properties.get(name, "")
        if any(properties.get(rival) for rival in knob.rivals):  # it would override ours
            continue
        if name in _WORDS:
            if shown.upper() in _WORDS[name]:
                values[name] = _WORDS[name].index(shown.upper())
        elif knob is BROADCAST_SIZE:
            if shown and (size := parse_bytes(shown)) and not size % MB:
                values[name] = size // MB
        elif shown.isdigit() and int(shown) >= knob.floor:
            values[name] = int(shown)
    return values


def render_settings(values: Mapping[str, int], cluster: Cluster) -> dict[str, str]:
    return {name: _format_value(name, value) for name, value in values.items()}


def build_set_statement(key: str, value: str) -> str:
    if key in KNOBS and value.isdigit():
        value = _format_value(key, int(value))
    literal = value if re.fullmatch(r"\d+|true|false", value) else "'" + value.replace("'", "''") + "'"
    return f"SET SESSION {key} = {literal}"


def _format_value(name: str, value: int) -> str:
    if name == CONCURRENCY.name:
        return str(1 << value.bit_length() - 1)  # the server takes only powers of two
    return _WORDS[name][value] if name in _WORDS else f"{value}MB"
