"""Show an ad-hoc script's stages, which of them are cached, and the setup it would get."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from airflow_dejavu.cli.host import LoadHost
from airflow_dejavu.cli.inputs import add_variables, read_text
from airflow_dejavu.cli.output import print_json, print_progress, print_table, print_text
from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model.masking import mask_jvm_options
lazy from airflow_dejavu.advisers.forecast import complete_profile
lazy from airflow_dejavu.model import Profile, Stage, Task
lazy from airflow_dejavu.reporting.preview import mark_stages
lazy from airflow_dejavu.script import MAX_CHARACTERS
lazy from airflow_dejavu.signature import compute_signature
lazy from airflow_dejavu.tuning.context import TuningContext
lazy from airflow_dejavu.tuning.host import Host
lazy from airflow_dejavu.tuning.lookup.decision import look_up
lazy from airflow_dejavu.tuning.request import TuningRequest
lazy from airflow_dejavu.tuning.sample_sizing import create_sizer, size_from_samples

_AD_HOC = "(ad-hoc)"  # no real DAG can have this id, and with it the right to read these scripts
_PLANNING_SECONDS = 300
_FIGURES = {
    "records_in": "rows in",
    "records_out": "rows out",
    "shuffle_write_bytes": "shuffled",
    "peak_task_bytes": "in a task",
    "broadcast_bytes": "broadcast",
    "largest_task_share": "of the rows in one task",
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--conn", required=True, metavar="ID", help="a Hive, Spark, Trino or Presto connection")
    add_variables(parser)


def load_job(arguments: argparse.Namespace, load_host: LoadHost) -> tuple[Host, TuningRequest]:
    sql = read_text(arguments.file, MAX_CHARACTERS)
    host = load_host()
    return host, TuningRequest.from_host(
        host, Task(_AD_HOC, arguments.file.name[:250]), host.build_request(arguments.conn, sql, dict(arguments.var))
    )


def run_command(arguments: argparse.Namespace, load_host: LoadHost) -> int:
    host, job = load_job(arguments, load_host)
    print_progress(f"Planning {arguments.file} on {arguments.conn}")
    context = TuningContext.from_server(job.request, job.server, job.store)
    decision = look_up(job.store, context, job.planner, _PLANNING_SECONDS)
    if decision.outcome == "miss" and not decision.matches:
        cause = (
            "to plan for spark-sql, set [dejavu] planning_conn_id"
            if job.planner is None
            else decision.trouble or decision.reason
        )
        raise DejavuError(f"{arguments.file}: {cause}")
    matched = {match.stage_id: match.stage for match in decision.matches}
    template = job.store.cache.get_template(context.cluster.key, context.template)
    sizing = create_sizer(host, _PLANNING_SECONDS)(context, template)
    stages = [
        {
            "statement": stage_id[0] + 1,
            "stage": stage_id[1],
            "signature": str(compute_signature(matched[stage_id])),
            "cache": mark,
        }
        | {
            "figures": _collect_figures(
                matched[stage_id], template.profiles.get(stage_id), sizing.profiles.get(stage_id)
            )
        }
        for stage_id, mark in mark_stages(decision.matches).items()
    ]
    decision = size_from_samples(job.store, lambda *_: sizing, context, decision)
    if arguments.json:
        reasons = {
            knob: choice.reason for setup in decision.composition.setups.values() for knob, choice in setup.items()
        }
        summary = {"outcome": decision.outcome, "reason": decision.reason, "stages": stages, "samples": sizing.notes}
        print_json(summary | {"settings": mask_jvm_options(asdict(decision.composition.overrides)), "reasons": reasons})
    else:
        rows = [[*(stage | {"figures": _format_figures(stage["figures"])}).values()] for stage in stages]
        print_table(["statement", "stage", "signature", "cache", "figures"], rows)
        print_text("\n".join([*sizing.notes, str(decision)]))
    return 0


def _collect_figures(stage: Stage, measured: Profile | None, sampled: Profile | None) -> dict[str, dict[str, Any]]:
    """Each with where it came from."""
    origins = {"catalog": complete_profile(Profile(), stage), "sample": sampled, "measured": measured}
    return {
        name: {"value": value, "from": origin}
        for name in _FIGURES
        for origin, profile in origins.items()
        if (value := getattr(profile, name, None)) is not None
    }


def _format_figures(figures: Any) -> str:
    lines = []
    for name, figure in figures.items():
        value = figure["value"]
        amount = (
            f"{value / 2**20:,.1f} MB"
            if name.endswith("bytes")
            else f"{value:,.0%}"
            if "share" in name
            else f"{value:,}"
        )
        lines.append(f"{amount} {_FIGURES[name]} ({figure['from']})")
    return "\n".join(lines)
