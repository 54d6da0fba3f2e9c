"""A large made-up store, bulk-loaded into PostgreSQL. Its numbers are random: it is for timing reads only."""

import json
import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.spark.knobs import describe_cluster
from airflow_dejavu.model import MB, Endpoint, Profile, Request, Stage
from airflow_dejavu.script import parse_script
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import KeySource, Store, Template, tables
from airflow_dejavu.store.encryption import set_cipher
from airflow_dejavu.store.signatures import build_signature_row
from airflow_dejavu.tuning.context import TuningContext
from benchmarks.harness import ENCRYPTION_KEY

ENGINE = load_engine("spark")
CLUSTER = describe_cluster(
    {"spark.master": "yarn", "spark.executor.memory": "4g", "spark.driver.memory": "2g"}, "fleet", "4.0.0", True
)

# Everything grows with the signatures. Each template has this many of its own, and one of a few common ones.
OWN_STAGES = 4
TASKS_PER_DAG = 25
RUNS_PER_SIGNATURE = 10

_COMMON = 8
_DAY = 86400
_NIGHTS = OWN_STAGES * RUNS_PER_SIGNATURE
_OPERATORS = ("Scan", "Filter", "Project", "HashAggregate", "Sort", "SortMergeJoin", "BroadcastHashJoin", "Window")
_VALUES = {"spark.executor.memory": (512, 2048), "spark.driver.memory": (640, 1024)}
_ENDPOINT = Endpoint("spark-sql", "spark", {"arguments": ["--master", "yarn"]})
_PROFILE = asdict(Profile(8, 40.0, spill_bytes=0, peak_task_bytes=60 * MB, broadcast_bytes=0, result_bytes=0))
_TEMPLATE = {name: value for name, value in asdict(Template()).items() if name in tables.templates.c}

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Member:
    """One task of the fleet. Its first stage is a common one."""

    dag_id: str
    task_id: str
    template: str
    request: Request
    plan: tuple[Stage, ...]


def open_store(url: sa.URL) -> Store:
    return Store(url, KeySource([ENCRYPTION_KEY]))


def build_fleet(url: sa.URL, signatures: int, seed: int = 0) -> list[Member]:
    """Fill an empty database with this many signatures, a quarter as many tasks, and ten times as many runs."""
    store, rng, now = open_store(url), random.Random(seed), time.time()
    store.cache.register_cluster(CLUSTER)
    stages = _generate_stages(signatures, rng)
    members = [_create_member(number, stages, rng) for number in range(signatures // OWN_STAGES)]
    database = sa.create_engine(url, poolclass=sa.NullPool)
    set_cipher(database, store.cipher)
    with database.begin() as connection:
        rows: dict[sa.Table, list[Row]] = defaultdict(list)
        for table, row in [
            *_generate_cache_rows(stages, members, rng, now),
            *_generate_task_rows(members, rng, now),
        ]:
            rows[table].append(row)
        for table, own in rows.items():
            _copy_rows(connection, table, own)
        _add_runs(connection)
        _roll_up(connection)
    with database.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")
    store.release()
    return members


def _generate_stages(count: int, rng: random.Random) -> list[Stage]:
    stages: dict[str, Stage] = {}
    while len(stages) < count:
        operators = {name: rng.randint(1, 5) for name in rng.sample(_OPERATORS, rng.randint(3, 6))}
        stage = Stage("", operators, int(10 ** rng.uniform(6, 12)), ("worker", "reduce"), sink="files")
        stages.setdefault(compute_signature(stage).key, stage)
    return list(stages.values())


def _create_member(number: int, stages: list[Stage], rng: random.Random) -> Member:
    chosen = [stages[rng.randrange(_COMMON)], *stages[number * OWN_STAGES : (number + 1) * OWN_STAGES]]
    plan = tuple(
        replace(stage, name=f"Stage {index + 1}", upstream=(f"Stage {index}",) if index else ())
        for index, stage in enumerate(chosen)
    )
    request = Request(f"INSERT OVERWRITE TABLE daily_{number} SELECT k, count(*) FROM events GROUP BY k", _ENDPOINT)
    template = TuningContext(request, ENGINE, CLUSTER, parse_script(request.sql, ENGINE.name)).template
    return Member(f"dag_{number // TASKS_PER_DAG}", f"task_{number}", template, request, plan)


def _generate_cache_rows(
    stages: list[Stage], members: list[Member], rng: random.Random, now: float
) -> Iterator[tuple[sa.Table, Row]]:
    """Nine signatures in ten have a setup. One in a hundred of those is pinned, and one revoked."""
    sharing = Counter(key for member in members for key in {compute_signature(stage).key for stage in member.plan})
    lenders: dict[tuple[str, int, str], dict[str, Any]] = {}
    for number, stage in enumerate(stages):
        seen = now - rng.uniform(0, _NIGHTS * _DAY)
        row = build_signature_row(CLUSTER.key, compute_signature(stage), ENGINE.heavy_operators)
        yield tables.signatures, row | {"first_seen": seen, "templates": sharing[row["key"]]}
        revoked = number % 100 == 51
        for knob, (least, most) in _VALUES.items() if number % 10 != 9 else ():
            setup = {name: row[name] for name in ("cluster", "family", "magnitude")} | {
                **{"signature": row["key"], "knob": knob, "value": rng.randint(least, most), "reason": "made up"},
                **{"input_bytes": stage.input_bytes, "held_bytes": 0, "promoted_at": seen},
                **{"trial": f"trial {number // OWN_STAGES}", "pinned": number % 100 == 50, "lends": False},
                **{"revoked_reason": "made up" if revoked else None, "strikes": +revoked, "struck_at": seen * revoked},
            }
            if not revoked:
                rival = lenders.setdefault((row["family"], row["magnitude"], knob), setup)
                lenders[row["family"], row["magnitude"], knob] = max(rival, setup, key=lambda choice: choice["value"])
            yield tables.setups, setup
    for setup in lenders.values():
        setup["lends"] = True


def _generate_task_rows(members: list[Member], rng: random.Random, now: float) -> Iterator[tuple[sa.Table, Row]]:
    """Each has had a trial. One in ten is queued, one in ten has an event, and one in twenty is skipped."""
    for number, member in enumerate(members):
        cluster, ran = {"cluster": CLUSTER.key}, now - rng.uniform(0, _DAY)
        names = cluster | {"template": member.template}
        task = names | {"dag_id": member.dag_id, "task_id": member.task_id}
        script = {"request": asdict(member.request)}
        plans = {"0": [asdict(stage) for stage in member.plan]}
        yield tables.templates, _TEMPLATE | cluster | {"key": member.template, "plans": plans, "planned_at": now}
        for key in {compute_signature(stage).key for stage in member.plan}:
            yield tables.uses, names | {"signature": key}
        for stage in member.plan:
            measured = {"input_bytes": stage.input_bytes, "counters": _PROFILE, "measured_at": ran}
            yield (
                tables.profiles,
                names | measured | {"statement": 0, "stage": stage.name, "signature": compute_signature(stage).key},
            )

        cost, lookup = math.exp(rng.gauss(6, 1)), {1: "miss", 11: "miss", 2: "skip"}.get(number % 20, "hit")
        amounts = (_NIGHTS, _NIGHTS - 1, 1, _NIGHTS * cost, _NIGHTS * cost / 2, 4 * cost, 3 * cost, 120)
        latest = {"dag_run_id": "night 0", "last_run_at": ran, "mode": "apply", "lookup": lookup, "reason": "made up"}
        yield tables.tasks, task | script | latest | {"setups": {}} | dict(zip(tables.TOTALS, amounts, strict=True))

        arms = [{"arm": arm, "seconds": 60, "cost_gb_s": 1.5 * cost} for arm in ("baseline", "candidate")]
        tried = now - rng.uniform(0, _NIGHTS * _DAY)
        trial = {"id": f"trial {number}", "endpoint": asdict(_ENDPOINT), "settings": {}, "executions": arms}
        judged = {"started_at": tried, "ends_at": tried + 120, "verdict": "promoted", "reason": "made up"}
        yield tables.trials, task | trial | judged
        if lookup == "miss":
            waiting = {"forced": False, "times_seen": 1, "last_seen": ran, "not_before": 0}
            note = "refused: made up" if number % 40 == 11 else ""
            yield tables.misses, task | script | waiting | {"note": note, "cost_gb_s": cost, "seconds": 60}
        event = {"at": tried, "detail": "made up", "actor": "", "announced": True}
        if number % 10 == 3:
            kind = rng.choice(["revoked", "refused", "plan changed"])
            yield tables.events, task | event | {"id": f"event {number}", "kind": kind, "signature": ""}
        for stage in member.plan[1:]:
            promoted = {"id": f"{number} {stage.name}", "kind": "promoted", "signature": compute_signature(stage).key}
            yield tables.events, dict.fromkeys(task, "") | cluster | event | promoted


def _copy_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[Row]) -> None:
    names = ", ".join(f'"{column.name}"' for column in table.c)
    encoders = [(column.name, _get_json_encoder(connection, column.type)) for column in table.c]
    with connection.connection.cursor().copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row([encode(row[name]) if encode else row[name] for name, encode in encoders])


def _get_json_encoder(connection: sa.Connection, column_type: Any) -> Callable[[Any], str] | None:
    if isinstance(column_type, sa.TypeDecorator):
        return lambda value: json.dumps(column_type.process_bind_param(value, connection.dialect))
    return json.dumps if isinstance(column_type, sa.JSON) else None


def _add_runs(connection: sa.Connection) -> None:
    """Night by night, so that a task's runs lie as far apart on disk as real ones do."""
    for index in tables.runs.indexes:
        index.drop(connection)
    connection.exec_driver_sql(f"""
        INSERT INTO dejavu_runs (id, dag_id, task_id, dag_run_id, map_index, try_number, cluster, template, statements,
            lookup, settings, signatures, receipt, tuned, succeeded, ended_at, seconds, metrics, cost_gb_s, note,
            saved_gb_s)
        SELECT night || task_id, dag_id, task_id, 'night ' || night, -1, 1, cluster, template, '[0]',
            'hit', CASE WHEN tuned THEN '{{"launch": {{"spark.executor.memory": "1g"}}}}' ELSE '{{}}' END::json,
            '[]', '{{}}', tuned, true, last_run_at - night * {_DAY}, 50 + 20 * random(), 'collected',
            cost_gb_s / {_NIGHTS} * (1.5 - tuned::int / 2.0), '', CASE WHEN tuned THEN saved_gb_s / {_NIGHTS} END
        FROM generate_series({_NIGHTS - 1}, 0, -1) night, dejavu_tasks, LATERAL (SELECT mod(night, 20) < 19) t(tuned)
        ORDER BY night DESC""")
    for index in tables.runs.indexes:
        index.create(connection)


def _roll_up(connection: sa.Connection) -> None:
    sums = ", ".join(f"sum({name})" for name in tables.TOTALS)
    nightly = ", ".join(f"{name} / {_NIGHTS}" for name in tables.TOTALS)
    today = int(time.time() // _DAY)

    def build_day_expression(moment: str) -> str:
        return f"greatest(floor({moment} / {_DAY}), {today - _NIGHTS + 1}) = day"

    for statement in (
        f"INSERT INTO dejavu_dags SELECT dag_id, {sums}, sum(saved_error ^ 2) FROM dejavu_tasks GROUP BY dag_id",
        f"""INSERT INTO dejavu_days SELECT {today} - night, dag_id, {nightly}
            FROM generate_series(0, {_NIGHTS - 1}) night, dejavu_dags""",
        f"""INSERT INTO dejavu_whole_days SELECT day, {sums},
                (SELECT count(*) FROM dejavu_signatures WHERE {build_day_expression("first_seen")}),
                (SELECT count(DISTINCT signature) FROM dejavu_setups
                 WHERE revoked_reason IS NULL AND {build_day_expression("promoted_at")})
            FROM dejavu_days GROUP BY day""",
    ):
        connection.exec_driver_sql(statement)
