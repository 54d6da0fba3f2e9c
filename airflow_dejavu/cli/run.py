"""Run an ad-hoc script, tuned, and print its last statement's rows."""

import argparse
import math
from dataclasses import replace
from functools import partial

from airflow_dejavu.cli.explain import configure_parser, load_job
from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.output import print_json, print_progress, print_text, unwind_on_termination
lazy from airflow_dejavu.tuning.execution.adhoc import run_in_session
lazy from airflow_dejavu.tuning.sample_sizing import create_sizer, size_from_samples

__all__ = ["configure_parser", "run_command"]


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    unwind_on_termination()
    host, job = load_job(arguments, load_host)
    sizer = create_sizer(host, host.load_settings().lookup_timeout_seconds / 2)
    job = replace(job, refine=partial(size_from_samples, job.store, sizer))
    rows = run_in_session(host.load_settings(), job, math.inf, print_progress)
    if arguments.json:
        print_json(rows)
    else:
        for row in rows:
            print_text("\t".join("NULL" if value is None else str(value) for value in row))
    return 0
