import pytest

from airflow_dejavu.engines import load_engine
from airflow_dejavu.engines.trino.knobs import read_knob_values
from airflow_dejavu.model import GB, MB, Cluster, Profile, Stage

TRINO = load_engine("trino")
DISTRIBUTION, SIZE, REORDERING, THREADS = TRINO.knobs
SHOWN = {DISTRIBUTION: "AUTOMATIC", SIZE: "100MB", REORDERING: "AUTOMATIC", THREADS: "16"}
BLIND = Stage("Fragment 1", {"InnerJoin": 1}, GB, ("reduce", "join", "blind"))
INFORMED = Stage("Fragment 1", {"InnerJoin": 1}, GB, ("reduce", "join"))


def create_cluster(cores=16, **shown):
    return Cluster("trino", "434", "here", read_knob_values(SHOWN | shown), {"cores": str(cores), "heap MB": "32768"})


def create_join_profile(build_mb, probe_mb, workers=10):
    return Profile(workers, 100, 80, records_in=10**9, build_bytes=build_mb * MB, probe_bytes=probe_mb * MB)


def get_changed_settings(stage, profile, on):
    setup = TRINO.compute_stage_setup(stage, profile, on)
    assert all(choice.reason for choice in setup.values())
    return TRINO.render_settings(
        {name: choice.value for name, choice in setup.items() if choice.value != on.defaults[name]}, on
    )


@pytest.mark.parametrize(
    ("stage", "profile", "shown", "expected"),
    [
        (BLIND, create_join_profile(50, 9000), {}, {DISTRIBUTION: "BROADCAST"}),
        (BLIND, create_join_profile(50, 200), {}, {}),  # ten copies are more than both sides
        (BLIND, create_join_profile(200, 90000), {}, {}),  # over the cluster's limit
        (
            BLIND,
            create_join_profile(200, 20, workers=1),
            {},
            {DISTRIBUTION: "BROADCAST"},
        ),  # one worker holds it all anyway
        (BLIND, create_join_profile(5000, 90000, workers=1), {}, {}),  # but not all of its joins at once
        (BLIND, create_join_profile(200, 300), {DISTRIBUTION: "BROADCAST"}, {DISTRIBUTION: "PARTITIONED"}),
        (BLIND, create_join_profile(50, 9000), {REORDERING: "NONE"}, {REORDERING: "ELIMINATE_CROSS_JOINS"}),
        (BLIND, Profile(), {}, {}),
        (INFORMED, create_join_profile(20, 9000), {}, {}),
        (INFORMED, create_join_profile(200, 9000), {}, {SIZE: "512MB"}),
        (INFORMED, create_join_profile(2000, 900000), {}, {}),
        (
            INFORMED,
            create_join_profile(9000, 20),
            {},
            {DISTRIBUTION: "PARTITIONED", REORDERING: "ELIMINATE_CROSS_JOINS"},
        ),
        (
            INFORMED,
            create_join_profile(9000, 20),
            {DISTRIBUTION: "PARTITIONED", REORDERING: "ELIMINATE_CROSS_JOINS"},
            {DISTRIBUTION: "AUTOMATIC", REORDERING: "AUTOMATIC"},
        ),
    ],
)
def test_joins(stage, profile, shown, expected):
    assert get_changed_settings(stage, profile, create_cluster(**shown)) == expected


@pytest.mark.parametrize(("rows", "cores", "threads"), [(10, 16, "2"), (3_000_000, 16, "4"), (10**9, 6, "8")])
def test_no_more_threads_than_rows_and_cores_can_use(rows, cores, threads):
    stage = Stage("Fragment 1", {"Aggregate": 1}, GB, ("reduce",))

    assert get_changed_settings(stage, Profile(tasks=10, records_in=rows), create_cluster(cores)) == {THREADS: threads}


def test_only_properties_that_the_server_shows_and_that_can_be_restored_are_knobs():
    shown = {DISTRIBUTION: "AUTOMATIC", "distributed_join": "true", SIZE: "1.5MB", REORDERING: "none", THREADS: "1"}

    assert read_knob_values(shown) == {REORDERING: 2}


def test_the_usual_values_are_restored_in_the_servers_own_words():
    usual = create_cluster().usual

    assert [TRINO.build_set_statement(name, usual[name]).partition(" = ")[2] for name in TRINO.knobs] == [
        "'AUTOMATIC'",
        "'100MB'",
        "'AUTOMATIC'",
        "16",
    ]


def test_a_broadcast_is_predicted_to_pay_only_if_it_moves_less():
    def compute_gain(profile):
        untuned, tuned = (
            TRINO.estimate_stage_resources(BLIND, profile, settings, create_cluster())
            for settings in ({}, {DISTRIBUTION: "BROADCAST"})
        )
        assert untuned.worker_gb == tuned.worker_gb == 2
        return untuned.task_seconds - tuned.task_seconds

    assert compute_gain(create_join_profile(50, 9000)) > 0 > compute_gain(create_join_profile(5000, 9000))
