from dataclasses import replace

import pytest

from airflow_dejavu.model import MB, Checksum
from airflow_dejavu.samples.figures import Amount, Count, Figures
from airflow_dejavu.samples.profiles import Sizing, estimate_profiles
from airflow_dejavu.settings import Settings
from airflow_dejavu.store import Run, TrialRequest
from airflow_dejavu.tuning.lookup.decision import look_up
from airflow_dejavu.tuning.sample_sizing import size_from_samples
from airflow_dejavu.tuning.trials.scheduler import TrialScheduler
from airflow_dejavu.tuning.trials.shadow import Execution, Shadow
from tests.support.offline import EXECUTOR, SPARK, OfflineSpark, create_request


def create_fake_sizer(groups):
    def size(context, template):
        count = Count(1e8, Amount(2e7, 2.1e7), groups, 0.01, 16)
        figures = Figures({"default.events": count}, count, 1, float("inf"), [])
        profiles = estimate_profiles(template.plans[0], figures, SPARK.sampling)
        return Sizing({(0, name): replace(profile, result_bytes=0) for name, profile in profiles})

    return size


@pytest.fixture
def missed(store):
    spark = OfflineSpark()
    context = spark.create_context(store)
    return spark, context, look_up(store, context, lambda: spark)


def test_rows_flow_from_the_filter_through_both_aggregates(store, missed):
    _, context, _ = missed

    profiles = create_fake_sizer(Amount(1000, 1200))(
        context, store.cache.get_template(context.cluster.key, context.template)
    ).profiles

    scan, merge = profiles.values()
    assert (scan.records_in, scan.tasks, scan.records_out, merge.records_out) == (1e8, 2, 2000, 1000)
    assert merge.shuffle_read_bytes == scan.shuffle_write_bytes < MB


def test_memory_follows_the_upper_end_of_the_interval(store, missed):
    _, context, decision = missed

    narrow, wide = (
        size_from_samples(store, create_fake_sizer(Amount(1e6, most)), context, decision) for most in (1e6, 4e6)
    )

    assert (narrow.outcome, narrow.wants_trial, narrow.get_signatures(narrow.overrides)) == ("hit", True, [])
    assert int(narrow.overrides.launch[EXECUTOR][:-1]) + 500 < int(wide.overrides.launch[EXECUTOR][:-1])
    assert not store.cache.get_template(context.cluster.key, context.template).profiles


def test_a_script_with_a_stage_that_samples_say_nothing_of_stays_a_miss(store, missed):
    _, context, decision = missed

    def size_partly(*arguments):
        return Sizing(dict([*create_fake_sizer(Amount(1, 1))(*arguments).profiles.items()][:1]))

    assert size_from_samples(store, size_partly, context, decision) == decision


@pytest.mark.parametrize(("size", "verdict"), [(None, "waiting"), (create_fake_sizer(Amount(1000, 1200)), "promoted")])
def test_samples_let_the_night_try_a_template_whose_metrics_were_lost(
    store, missed, monkeypatch, tmp_path, size, verdict
):
    spark, context, _ = missed
    names = ("dag", "task", "", -1, 1, context.cluster.key)
    store.queue.add(TrialRequest(context.cluster.key, context.template, "dag", "task", create_request(), False))
    for template, metrics in (("another", "collected"), (context.template, "unknown")):
        store.runs.add(Run(template, *names, template, [0], "miss", {}, [], {}, True, 1e10, 10, metrics))

    def execute(shadow, overrides, *_, **__):
        return Execution(10, 40 if overrides else 100, {}, 0, [Checksum(1, ("rows",))], 1)

    monkeypatch.setattr(Shadow, "execute", execute)
    night = TrialScheduler(store, Settings(tmp_path, "scratch"), lambda *_: spark, sizer=size)

    assert [outcome.verdict for outcome in night.profile_misses()] == [verdict]
