"""The default adviser: each engine's own model of what a stage needs."""

from collections.abc import Sequence

from airflow_dejavu.advisers import Question
from airflow_dejavu.advisers.forecast import complete_profile
from airflow_dejavu.engines import load_engine
from airflow_dejavu.model import Choice, Profile, Setup
from airflow_dejavu.settings import Settings


class ModelAdviser:
    def __init__(self, settings: Settings | None = None) -> None:
        """It has no options."""

    def advise(self, questions: Sequence[Question]) -> list[Setup]:
        return [_compute_setup(question) for question in questions]


def _compute_setup(question: Question) -> Setup:
    model, stage, cluster = load_engine(question.cluster.engine).compute_stage_setup, question.stage, question.cluster
    setup = dict(model(stage, question.profile, cluster))
    if question.profile == Profile():
        guessed = model(stage, complete_profile(question.profile, stage), cluster)
        for name in {knob.name for knob in question.knobs if knob.is_memory} & guessed.keys() - setup.keys():
            setup[name] = Choice(guessed[name].value, f"from table sizes: {guessed[name].reason}")
    return {knob.name: setup[knob.name] for knob in question.knobs if knob.name in setup}
