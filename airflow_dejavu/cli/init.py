"""Create or migrate the store and the pool, and name the scratch area."""

import argparse

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import print_json, print_table
lazy from airflow_dejavu.script import ScratchArea
lazy from airflow_dejavu.settings import SHADOW_POOL, check_queue


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scratch", metavar="DATABASE", help="an existing database that only trials can read")
    parser.add_argument("--queue", metavar="NAME", help="the YARN queue or Spark scheduler pool for trials")


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    options = {"scratch_database": arguments.scratch, "shadow_queue": arguments.queue}
    if arguments.scratch is not None:
        ScratchArea(arguments.scratch, "dejavu")
    check_queue(arguments.queue or "")
    host = load_host()
    created = not host.has_pool()
    if created:
        host.create_pool()
    store = host.store()
    for name, value in options.items():
        if value is not None:
            store.set_option(name, value)
    settings = host.load_settings().merge_stored(store.get_options())
    if arguments.json:
        print_json({"store": str(store), "pool": SHADOW_POOL} | {name: getattr(settings, name) for name in options})
        return 0
    rows = [
        ("store", str(store)),
        ("pool", SHADOW_POOL + (" (created)" if created else "")),
        ("scratch database", settings.scratch_database or "none: no trial runs until `dejavu init --scratch DATABASE`"),
        ("shadow queue", settings.shadow_queue or "none: trials share their task's queue"),
    ]
    print_table(["", "ready"], rows)
    return 0
