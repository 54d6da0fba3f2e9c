"""The paper's hypothesis: how much worse is a setup borrowed from another query's stage than a stage's own?"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

from airflow_dejavu.engines.hive.knobs import TEZ_CONTAINER
from airflow_dejavu.model import Profile, Stage
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry, Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.composition import compose_settings
from airflow_dejavu.tuning.lookup.matching import Match

_KINSHIPS = ("same operators", "same family", "these kinds", "unrelated")


def measure_borrowing(
    context: TuningContext, templates: Mapping[int, Template]
) -> dict[tuple[str, str], tuple[int, float, float]]:
    """By kinship and distance in size: the pairs, the share that got less than they need, and the excess memory.

    The borrower has not been measured. Its need is what the model computes from its real profile.
    """
    engine, cluster, name = context.engine, context.cluster, TEZ_CONTAINER.name
    stages = [
        (number, stage, profile, engine.compute_stage_setup(stage, profile, cluster)[name].value)
        for number, template in templates.items()
        for stage in template.plans[0]
        if stage.roles and (profile := template.profiles.get((0, stage.name)))
    ]

    def get_container_mb(stage: Stage, profile: Profile | None, lender: Stage, value: int) -> int:
        entry = Entry("", "", 0, name, value, "", lender.input_bytes or 0, lender.held_bytes)
        template = Template({0: (stage,)}, {(0, stage.name): profile} if profile else {})
        overrides = compose_settings(context, template, [Match(0, stage, TEZ_CONTAINER, entry)]).overrides
        return int(overrides.statements.get(0, {}).get(name, cluster.defaults[name]))

    own = {id(stage): get_container_mb(stage, profile, stage, need) for _, stage, profile, need in stages}
    pairs = defaultdict(list)
    for (number, stage, _, need), (other, lender, _, lent) in permutations(stages, 2):
        if number != other:
            steps = abs((compute_signature(stage).magnitude or 0) - (compute_signature(lender).magnitude or 0))
            kinship = _classify_similarity(context, stage, replace(lender, input_bytes=stage.input_bytes))
            pairs[kinship, "within one" if steps <= 1 else "further"].append(
                (get_container_mb(stage, None, lender, lent), need, own[id(stage)])
            )
    return {
        key: (
            len(outcomes),
            sum(borrowed < need for borrowed, need, _ in outcomes) / len(outcomes),
            sum(borrowed for borrowed, _, _ in outcomes) / sum(size for _, _, size in outcomes) - 1,
        )
        for key, outcomes in sorted(
            pairs.items(), key=lambda item: (_KINSHIPS.index(item[0][0]), item[0][1] == "further")
        )
    }


def _classify_similarity(context: TuningContext, one: Stage, other: Stage) -> str:
    heavy, ours, theirs = context.engine.heavy_operators, compute_signature(one), compute_signature(other)
    alike = (
        ours == theirs,
        ours.compute_family(heavy) == theirs.compute_family(heavy),
        ours.get_operator_kinds(heavy) <= theirs.get_operator_kinds(heavy),
        True,
    )
    return _KINSHIPS[alike.index(True)]
