"""Check the set-up, and say what to fix."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, astuple

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import print_json, print_table, unwind_on_termination
from airflow_dejavu.errors import DejavuError
lazy from airflow_dejavu.cli.host import CommandHost
lazy from airflow_dejavu.script import parse_script
lazy from airflow_dejavu.settings import SHADOW_POOL
lazy from airflow_dejavu.store import Store
lazy from airflow_dejavu.tuning.doctor import CheckResult, check_metrics, check_shadow, check_store

_TARGETS_PER_CONNECTION = 20


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--conn", action="append", default=[], metavar="ID", help="beside those of queued misses")
    parser.add_argument("--table", action="append", default=[], help="a production table that trials must not write")


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    unwind_on_termination()
    findings = list(_run_checks(load_host(), arguments.conn, arguments.table))
    if arguments.json:
        print_json([asdict(finding) for finding in findings])
    else:
        print_table(["check", "status", "detail"], map(astuple, findings))
    return int(any(finding.status == "problem" for finding in findings))


def _run_checks(host: CommandHost, conn_ids: list[str], tables: list[str]) -> Iterator[CheckResult]:
    if host.has_pool():
        yield CheckResult("pool", "ok", SHADOW_POOL)
    else:
        yield CheckResult("pool", "problem", f"{SHADOW_POOL} is missing, so no trial is scheduled; run `dejavu init`")
    try:
        store = host.store()
    except DejavuError as error:
        yield CheckResult("store", "problem", str(error))
        return
    settings = host.load_settings().merge_stored(store.get_options())
    yield from check_store(store, host.has_remote_workers())
    yield from _check_encryption(store, host.has_remote_workers())
    yield from check_metrics(store, settings)
    if not settings.scratch_database:
        yield CheckResult("scratch database", "problem", "none is named; run `dejavu init --scratch DATABASE`")

    endpoints = {conn_id: host.build_request(conn_id, "", {}).endpoint for conn_id in conn_ids}
    targets: dict[str, set[str]] = defaultdict(set)
    for miss in store.queue.list_requests():
        if request := miss.request:
            dialect = store.cache.get_cluster(miss.cluster).engine
            endpoints[request.endpoint.conn_id] = request.endpoint
            for statement in parse_script(request.sql, dialect, request.variables, request.database).tunable:
                targets[request.endpoint.conn_id].update(name for name in statement.writes if "/" not in name)
    if not endpoints:
        yield CheckResult("trials", "warning", "no miss is queued; name what to check with --conn and --table")
    for conn_id, endpoint in endpoints.items():
        yield from check_shadow(
            host, settings, endpoint, {*tables, *sorted(targets[conn_id])[:_TARGETS_PER_CONNECTION]}
        )


def _check_encryption(store: Store, has_remote_workers: bool) -> Iterator[CheckResult]:
    check, source = "encryption key", store.cipher.source
    if store.cipher.problem:
        yield CheckResult(check, "problem", store.cipher.problem)
        return
    if has_remote_workers and not source.configured_keys:
        fix = "set [dejavu] encryption_key to its first line on every worker and API server"
        yield CheckResult(check, "problem", f"{source.key_file} is a file, which the workers do not share; {fix}")
    else:
        yield CheckResult(check, "ok", "[dejavu] encryption_key" if source.configured_keys else str(source.key_file))
    if unreadable_count := store.count_unreadable_values():
        fix = "add their key to [dejavu] encryption_key, or run `dejavu key rotate --discard-unreadable`"
        yield CheckResult(check, "problem", f"no key decrypts {unreadable_count} stored values; {fix}")
    if misses := [miss for miss in store.queue.list_requests() if miss.request is None]:
        fix = "give the worker that ran it the same [dejavu] encryption_key, and let it run again"
        yield CheckResult(
            check, "warning", f"{len(misses)} queued misses have no script, such as {misses[0].label}; {fix}"
        )
