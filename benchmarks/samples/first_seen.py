"""The model's error on queries that have never run, with samples and with the catalog's sizes alone."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

from airflow_dejavu.advisers.forecast import Forecaster, complete_profile
from airflow_dejavu.advisers.model import ModelAdviser
from airflow_dejavu.embedded.spark import EmbeddedSpark
from airflow_dejavu.engines import load_engine
from airflow_dejavu.errors import EngineError
from airflow_dejavu.model import Endpoint, Plan, Profile, Request, RunMetrics
from airflow_dejavu.samples.links import Links
from airflow_dejavu.samples.profiles import size_stages
from airflow_dejavu.script import parse_script
from airflow_dejavu.store import StageId, Store, Template
from airflow_dejavu.tuning.candidate import propose_candidate
from airflow_dejavu.tuning.context import TuningContext

Sized = tuple[Plan, Mapping[StageId, Profile]]

_LEAST_BYTES = 64 * 1024  # sizes below this count as equal


def size_query(links: Links, request: Request) -> Sized:
    link, script = links.open_shadow_link(request.endpoint), parse_script(request.sql, "spark")
    plan = link.engine.explain_statement(link.session, script.statements[0])
    return plan, size_stages(links, request, script, {0: plan}).profiles


class Errors(NamedTuple):
    size_factors: list[float]  # by which each stage's shuffled bytes were missed
    predicted_saving: float
    saving: float
    failed: bool


def measure_errors(spark: EmbeddedSpark, store: Store, sql: str, sized: Sized) -> dict[str, Errors]:
    """The query runs as a spark-sql application: untuned, and under the setup that each source leads to."""
    plan, estimated = sized
    context = TuningContext.from_server(Request(sql, Endpoint("spark-sql", "spark")), spark.create_spark_sql(), store)
    untuned, errors = _run_query(spark, sql, {}), {}
    assert untuned and untuned.cost_gb_s
    for arm, profiles in (("samples", estimated), ("catalog", {})):
        factors = []
        for stage in plan:
            measured = untuned.statements[0].profiles.get(stage.name, Profile())
            guessed = complete_profile(profiles.get((0, stage.name), Profile()), stage)
            if measured.task_seconds and measured.shuffle_write_bytes:
                sizes = [max(profile.shuffle_write_bytes or 0, _LEAST_BYTES) for profile in (measured, guessed)]
                factors.append(max(sizes) / min(sizes))
        template = Template({0: plan}, profiles, refused=True)  # as `dejavu run` does
        overrides = propose_candidate(store, context, template, ModelAdviser()).composition.overrides
        tuned = _run_query(spark, sql, overrides.launch)
        # A run that fails is repeated untuned, so it saves nothing at best.
        saving = 1 - tuned.cost_gb_s / untuned.cost_gb_s if tuned and tuned.cost_gb_s else 0
        predicted = Forecaster(context.cluster, template.plans, profiles).predict_saving(overrides)
        errors[arm] = Errors(factors, predicted, saving, tuned is None)
    return errors


def summarize_errors(errors: Sequence[Errors]) -> dict[str, Any]:
    factors = [round(factor, 1) for error in errors for factor in error.size_factors]
    return {
        "stage_size_factor": median(factors),
        "stage_size_factors": factors,
        "saving_error": round(fmean(abs(error.predicted_saving - error.saving) for error in errors), 3),
        "predicted_and_measured_saving": [[round(it.predicted_saving, 3), round(it.saving, 3)] for it in errors],
        "failed_runs": sum(error.failed for error in errors),
    }


def _run_query(spark: EmbeddedSpark, sql: str, launch: Mapping[str, str]) -> RunMetrics | None:
    try:
        with spark.create_spark_sql().open_session(math.inf, launch) as session:
            session.run(0, sql, {})
    except EngineError:
        if launch:
            return None
        raise
    return load_engine("spark").measure_run(session.receipt, {})
