import random

import pytest

from airflow_dejavu.store import RunSample
from airflow_dejavu.tuning.metrics.history import History

NOISE = 0.22  # as measured between identical runs


def simulate_nights(rng, slowdown=1.0, growth=1.0, count=120, rate=0.03):
    """Each night's sample, until the slowdown is proven."""
    samples = [RunSample(0, False, 600 * rng.lognormvariate(0, NOISE), 100, 1000)]
    for night in range(1, count):
        tuned, size = not History(samples).needs_control_run(rate), growth**night
        seconds = 600 * size * (slowdown if tuned else 1) * rng.lognormvariate(0, NOISE)
        samples.insert(0, RunSample(night, tuned, seconds, 40 if tuned else 100, round(1000 * size)))
        if History(samples).find_proven_slowdown():
            break
    return samples


@pytest.mark.parametrize("growth", [1, 1.02])
def test_noise_and_growing_input_hardly_ever_revoke(growth):
    rng = random.Random(1)

    assert sum(len(simulate_nights(rng, growth=growth)) < 120 for _ in range(50)) <= 1


@pytest.mark.parametrize(("slowdown", "within"), [(3, 6), (1.6, 30)])
def test_a_slowdown_is_proven(slowdown, within):
    rng = random.Random(2)

    assert sum(len(simulate_nights(rng, slowdown)) <= within for _ in range(50)) >= 40


@pytest.mark.parametrize(("rate", "controls"), [(0, 0), (0.1, 10), (0.5, 50)])
def test_control_runs_come_at_the_rate_that_was_set(rate, controls):
    samples = [RunSample(0, False, 60, 100, 1)]
    for night in range(100):
        samples.insert(0, RunSample(night + 1, not History(samples).needs_control_run(rate), 60, 1, 1))

    assert sum(not sample.tuned for sample in samples[:-1]) == controls


def test_a_template_that_was_tuned_from_its_first_run_soon_gets_a_baseline():
    tuned = RunSample(1, True, 60, 40, 1)

    assert [History([tuned] * count).needs_control_run(0.03) for count in (0, 2, 3)] == [False, False, True]


def test_runs_under_a_revoked_setup_do_not_count_against_the_next():
    samples = [RunSample(night, night > 1, 900 if night > 1 else 60, 1, 1) for night in range(6, 0, -1)]

    assert History(samples).find_proven_slowdown() > 10
    assert History(samples, setup_since=6).find_proven_slowdown() is None


def test_the_baseline_is_the_untuned_runs_on_as_much_input():
    history = History(
        [RunSample(3, False, 1, 900, 9000), RunSample(2, False, 1, 110, 1100), RunSample(1, False, 1, 90, 1000)]
    )

    assert history.estimate_untuned_cost(1050, 1)[0] == 100
    assert History([RunSample(1, True, 1, 40, 1)]).estimate_untuned_cost(1, 1) is None


@pytest.mark.parametrize(
    ("records", "seconds", "cost"),
    [(6000, 30, 150), (2000, 100, 200), (6000, 15, 100), (100, 10, 50), (100, 30, 100)],
    ids=["grown", "grown and slowed", "grown and sped up", "shrunk", "shrunk and slowed"],
)
def test_a_baseline_on_another_input_follows_the_time_as_far_as_the_input_explains_it(records, seconds, cost):
    expected, error = History([RunSample(1, False, 20, 100, 1000)]).estimate_untuned_cost(records, seconds)

    assert expected == cost
    assert abs(expected - 100) < 1.96 * error, "the interval also covers the cost as it was measured"


def test_a_warm_cache_is_not_taken_for_a_saving():
    cold, warm = RunSample(1, False, 60, 100, 1, cached_share=0), RunSample(2, False, 20, 30, 1, cached_share=0.95)

    assert History([cold]).estimate_untuned_cost(1, 1, cached_share=1) is None
    assert History([warm, cold]).estimate_untuned_cost(1, 1, cached_share=1)[0] == 30


def test_a_warm_cache_does_not_hide_a_slowdown():
    tuned = [RunSample(9, True, 300, 1, 1, cached_share=1)] * 5
    untuned = [RunSample(2, False, 100, 1, 1, cached_share=1), *[RunSample(1, False, 600, 1, 1, cached_share=0)] * 5]

    assert History(tuned + untuned).find_proven_slowdown() == pytest.approx(3, rel=0.05)


def test_a_setup_that_bypasses_the_cache_answers_for_what_it_forgoes():
    history = History(
        [*[RunSample(2, True, 300, 90, 1, cached_share=0)] * 5, RunSample(1, False, 100, 30, 1, cached_share=1)]
    )

    assert history.estimate_untuned_cost(1, 1, cached_share=0)[0] == 30
    assert history.find_proven_slowdown()
