"""Each command as a whole process, and each operator beside the stock one, on an input and on ten times as much.

The input is what the case grows with: the store, a directory of scripts, a plan, or the statements of a script.
"""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from airflow_dejavu.embedded import tpch
from benchmarks.growth import find_largest, measure_rounds, print_results, run_program
from benchmarks.harness import QUICK, SEED, Ledger, isolate_airflow_home
from benchmarks.overhead import task
from tests.support.postgres import start_postgres

TIMES = (1, 10)
SIGNATURES, SCRIPTS, STAGES, STATEMENTS = 200, 50, 20, 1
ROUNDS = 1 if QUICK else 4

_rng = random.Random(SEED)


def time_store_commands(home: Path, new_database: Callable[[], sa.URL]) -> dict[str, dict]:
    from airflow_dejavu.signature import compute_signature
    from benchmarks.fleet import build_fleet

    run_program("airflow", "db", "migrate")
    cases = {}
    for times in TIMES:
        members = build_fleet(url := new_database(), times * SIGNATURES, SEED)
        address = f"postgres://{url.username}@{url.host}:{url.port}/{url.database}"
        dejavu, key = (
            partial(run_program, "dejavu", AIRFLOW_CONN_DEJAVU_DEFAULT=address),
            compute_signature(members[0].plan[0]).key,
        )
        (exported := home / f"cache-{times}.json").write_bytes(dejavu("cache", "export"))
        dejavu("init", "--scratch", "scratch")
        plain = ("report", "report --csv", "advise", "cache list", "samples list", "resume")
        exports = (f"cache export --format {form}" for form in ("json", "csv", "set"))
        cases |= {(name, times): partial(dejavu, *name.split()) for name in (*plain, *exports)}
        cases |= {(f"cache {verb}", times): partial(dejavu, "cache", verb, key) for verb in ("show", "pin")}
        cases["cache import", times] = partial(dejavu, "cache", "import", exported, "--replace")
        cases["init", times] = partial(dejavu, "init", "--scratch", "scratch")
    return measure_rounds(ROUNDS, lambda: cases, _rng)


def time_file_commands(home: Path) -> dict[str, dict]:
    recorded = json.loads(Path("tests/hive/recorded/mr-q1.json").read_text())
    cases = {}
    for times in TIMES:
        (directory := home / f"scripts-{times}").mkdir()
        for number in range(times * SCRIPTS):
            (directory / f"{number}.sql").write_text(
                f"INSERT OVERWRITE TABLE t{number} {tpch.build_query(1 + number % 14)}"
            )
        names = [f"Stage-{number}" for number in range(times * STAGES)]
        plan = {
            "STAGE DEPENDENCIES": {name: {"ROOT STAGE": "TRUE"} for name in names},
            "STAGE PLANS": dict.fromkeys(names, recorded["STAGE PLANS"]["Stage-1"]),
        }
        (saved := home / f"plan-{times}.json").write_text(json.dumps(plan))
        cases["audit", times] = partial(run_program, "dejavu", "audit", directory, "--dialect", "hive")
        cases["signature", times] = partial(run_program, "dejavu", "signature", saved, "--engine", "hive")
    return measure_rounds(ROUNDS, lambda: cases, _rng)


def time_hive_commands(home: Path) -> dict[str, dict]:
    """The queries end in LIMIT 0, so that Hive runs no job."""
    cases = {}
    with task.start_engines_with_hits(home, [times * STATEMENTS for times in TIMES]):
        for times in TIMES:
            statements = times * STATEMENTS
            (script := home / f"script-{times}.sql").write_text(";\n".join([task.QUERY.format(0)] * statements))
            for command in ("explain", "run"):
                cases[command, times] = partial(run_program, "dejavu", command, script, "--conn", "pyhive")
            for channel in task.CHANNELS:
                for arm in ("stock", "tuned"):
                    cases[f"{channel}, {arm}", times] = partial(task.time_task, channel, arm == "tuned", 0, statements)
        return measure_rounds(ROUNDS, lambda: cases, _rng)


def main() -> None:
    ledger = Ledger("commands-quick" if QUICK else "commands")
    with isolate_airflow_home() as home, start_postgres() as new_database:
        results = ledger.get_or_measure("stores", lambda: time_store_commands(home, new_database))
        results |= ledger.get_or_measure("files", lambda: time_file_commands(home))
        results |= ledger.get_or_measure("hive", lambda: time_hive_commands(home))
    print_results(results)
    print(json.dumps({"slowest": find_largest(results, "large_ms"), "most_grown": find_largest(results, "growth")}))


if __name__ == "__main__":
    main()
