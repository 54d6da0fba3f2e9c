"""How the time of each page and listing command grows with the store.

Two stores on PostgreSQL, one a hundred times the other, each behind its own real API server that knows its DAGs.
Pages are fetched over HTTP as an admin and as a viewer of one DAG. Commands are timed as whole processes.
Airflow's own list of DAGs is timed too, as it pays for the same check of rights that most pages do.
"""

import json
import random
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import requests
import sqlalchemy as sa

from airflow_dejavu.signature import compute_signature
from benchmarks.fleet import CLUSTER, Member, build_fleet
from benchmarks.growth import Cases, find_largest, measure_rounds, print_results, run_program
from benchmarks.harness import ENCRYPTION_KEY, QUICK, SEED, isolate_airflow_home
from tests.support.postgres import start_postgres
from tests.web.server import Server, start_web_server

SMALL, LARGE = 1_000, 100_000
PAGE_ROUNDS, COMMAND_ROUNDS = (7, 2) if QUICK else (20, 4)

_USERS = ("admin", "dag_0-viewer")


def choose_pages(members: list[Member], rng: random.Random) -> dict[str, str]:
    """A task of the viewer's DAG, drawn anew each round."""
    member = rng.choice([member for member in members if member.dag_id == "dag_0"])
    task = urlencode({"dag": member.dag_id, "task": member.task_id})
    common, own = (urlencode({"key": compute_signature(member.plan[at]).key, "cluster": CLUSTER.key}) for at in (0, -1))
    return {
        "overview": "",
        "cache": "cache",
        "cache, by size, page 20": "cache?order=magnitude&page=20",
        "cache, common words": "cache?search=join+filter:2",
        "cache, absent word": "cache?search=absent",
        "cache, revoked": "cache?state=revoked",
        "signature, common": f"signature?{common}",
        "signature, rare": f"signature?{own}",
        "task": f"task?{task}",
        "queue": "queue",
        "advice": "advice",
        "try": "try",
        "try, absent word": "try?search=absent",
        "try, one query": f"try?{task}",
    }


def build_commands(members: list[Member]) -> dict[str, list[str]]:
    return {
        "dejavu cache list": ["cache", "list"],
        "dejavu cache show": ["cache", "show", compute_signature(members[0].plan[0]).key],
        "dejavu report": ["report"],
        "dejavu advise": ["advise"],
        "dejavu --help": ["--help"],
    }


def fetch_page(server: Server, user: str, path: str) -> None:
    requests.get(
        f"{server.url}/dejavu/{path}", cookies={"_token": server.get_token(user)}, timeout=60
    ).raise_for_status()


def start_server(stack: ExitStack, url: sa.URL, members: list[Member]) -> tuple[Server, Path]:
    home = Path(stack.enter_context(TemporaryDirectory(prefix="dejavu-bench-")))
    dag_ids = sorted({member.dag_id for member in members})
    dag_file = f"from airflow.sdk import DAG\nglobals().update({{name: DAG(name) for name in {dag_ids}}})"
    users = [f"{_USERS[0]}:admin", f"{_USERS[1]}:viewer"]
    server = stack.enter_context(start_web_server(home, dag_file, users, encryption_key=ENCRYPTION_KEY))
    assert server.call_api("GET", "dags").json()["total_entries"] == len(dag_ids)
    server.use_store(conn_type="postgres", host=url.host, port=url.port, login=url.username, schema=url.database)
    return server, home


def main() -> None:
    rng, sites = random.Random(SEED), {}
    with isolate_airflow_home(), ExitStack() as stack:
        new_database = stack.enter_context(start_postgres())
        for size in (SMALL, LARGE):
            print(f"loading {size:,} signatures and starting their API server", file=sys.stderr, flush=True)
            members = build_fleet(url := new_database(), size, SEED)
            sites[size] = members, *start_server(stack, url, members)

        def build_page_cases() -> Cases:
            return {
                (f"{name} ({user.rpartition('-')[2]})", size): partial(fetch_page, server, user, path)
                for size, (members, server, _) in sites.items()
                for name, path in choose_pages(members, rng).items()
                for user in _USERS
            }

        def build_command_cases() -> Cases:
            return {
                (name, size): partial(run_program, "dejavu", *words, AIRFLOW_HOME=str(home))
                for size, (members, _, home) in sites.items()
                for name, words in build_commands(members).items()
            }

        of_pages = measure_rounds(PAGE_ROUNDS, build_page_cases, rng)
        listings = {
            ("Airflow's list of DAGs (admin)", size): partial(site[1].call_api, "GET", "dags?limit=1")
            for size, site in sites.items()
        }
        [reference] = measure_rounds(PAGE_ROUNDS, lambda: listings, rng).values()
        of_commands = measure_rounds(COMMAND_ROUNDS, build_command_cases, rng)

    print_results(of_pages | of_commands)
    slowest = find_largest(of_pages | of_commands, "large_ms")
    headline = {
        "page_growth": slowest["growth"],
        "slowest": slowest,
        "slowest_page": find_largest(of_pages, "large_ms"),
    }
    rest = {
        "most_grown": find_largest(of_pages | of_commands, "growth"),
        "help_ms": of_commands["dejavu --help"]["large_ms"],
    }
    print(json.dumps(headline | rest | {"airflows_dag_list": reference}))


if __name__ == "__main__":
    main()
