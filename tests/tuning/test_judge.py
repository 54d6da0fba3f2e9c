import random
from dataclasses import replace
from itertools import count, cycle

import pytest

from airflow_dejavu.model import Checksum
from airflow_dejavu.tuning.trials.comparison import ProductionOutput, compare_executions, compare_with_production
from airflow_dejavu.tuning.trials.shadow import Execution


def create_execution(seconds=10.0, gb=4.0, output="rows", files=2, failures=0, granted=None):
    granted = {"memory": gb} if granted is None else granted
    return Execution(seconds, seconds * gb, granted, failures, [Checksum(1, (output,))], files)


def get_finding(candidate, aim="memory"):
    return compare_executions(
        lambda arm: candidate if arm == "candidate" else create_execution(), aim, random.Random(1)
    ).finding


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        (create_execution(gb=2), "better"),
        (create_execution(gb=2, seconds=12), "better"),
        (create_execution(gb=1, seconds=20), "slower"),
        (create_execution(gb=3.9), "no gain"),
        (create_execution(seconds=8), "no gain"),  # quicker by luck: the engine granted the same memory
        (create_execution(gb=2, output="other rows"), "differs"),
        (create_execution(gb=2, files=200), "differs"),
        (create_execution(gb=2, failures=1), "starved"),
    ],
)
def test_less_memory(candidate, expected):
    assert get_finding(candidate) == expected


def test_less_memory_takes_one_pair_in_either_order():
    orders = set()
    for seed in range(10):
        arms = []
        compare_executions(
            lambda arm, arms=arms: arms.append(arm) or create_execution(gb=2 if arm == "candidate" else 4),
            "memory",
            random.Random(seed),
        )
        orders.add(tuple(arms))

    assert orders == {("baseline", "candidate"), ("candidate", "baseline")}


@pytest.mark.parametrize(("aim", "expected"), [("memory", "unverifiable"), ("time", "no gain")])
def test_output_that_differs_between_untuned_runs_is_unverifiable(aim, expected):
    clock = count()

    def execute(arm):
        return create_execution(gb=2 if arm == "candidate" else 4, output=str(next(clock)))

    assert compare_executions(execute, aim, random.Random(1)).finding == expected


@pytest.mark.parametrize(("speed", "least", "most"), [(1.0, 0, 0.01), (0.4, 0.95, 1)])
def test_a_gain_in_time_alone_must_stand_out_of_the_noise(speed, least, most):
    rng = random.Random(7)

    def execute(arm):
        return create_execution(seconds=10 * rng.lognormvariate(0, 0.22) * (speed if arm == "candidate" else 1))

    promoted = sum(compare_executions(execute, "time", rng).finding == "better" for _ in range(1000))

    assert least <= promoted / 1000 <= most


def test_luck_is_no_gain_where_the_engine_does_not_say_what_it_granted():
    def get_finding_of(candidate):
        return compare_executions(
            lambda arm: candidate if arm == "candidate" else create_execution(granted={}), "memory", random.Random(1)
        )

    assert get_finding_of(create_execution(seconds=7, granted={})).finding == "no gain"
    assert get_finding_of(create_execution(gb=2.8, granted={})).finding == "better"


@pytest.mark.parametrize(
    ("changes", "promoted"),
    [
        ({}, True),
        ({"production_files": None}, False),
        ({"files": 50}, False),
        ({"resource_failures": 1}, False),
        ({"task_seconds": 20}, False),
        ({"task_seconds": None}, False),
        ({"seconds": 40}, False),
        ({"granted": {"memory": 4}}, False),
        ({"cost_gb_s": 38}, False),  # in 10 s, which is 76 over as long as the run took
    ],
)
def test_a_production_run_stands_in_for_the_baseline_only_beyond_doubt(changes, promoted):
    candidate = replace(create_execution(gb=1), **{"task_seconds": 8, "production_files": 2} | changes)

    assert bool(compare_with_production(candidate, ProductionOutput(20, 80, 8, {"memory": 4}))) is promoted


@pytest.mark.parametrize(("warm_again", "expected"), [(1.0, "better"), (0.0, "no gain")])
def test_a_warm_cache_is_not_credited_to_the_candidate(warm_again, expected):
    shares = iter([0.0, warm_again])

    def execute(arm):
        return replace(
            create_execution(gb=2 if arm == "candidate" else 4), cached_share=1 if arm == "candidate" else next(shares)
        )

    assert compare_executions(execute, "memory", random.Random(1)).finding == expected


@pytest.mark.parametrize(("seconds", "expected"), [(11, "better"), (30, "slower")])
def test_sparing_a_shared_cache_need_only_do_no_harm(seconds, expected):
    assert get_finding(create_execution(seconds), "cache") == expected


def test_a_lower_cost_that_is_not_proven_says_so():
    times = cycle([4, 11])

    judged = compare_executions(
        lambda arm: create_execution(next(times) if arm == "candidate" else 10), "time", random.Random(1)
    )

    assert (judged.finding, judged.reason.rpartition(" over ")[2]) == ("no gain", "8 pairs, which could be luck")
