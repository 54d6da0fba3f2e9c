"""Advisers, found through the `airflow_dejavu.advisers` entry points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Protocol

from airflow_dejavu.errors import DejavuError
from airflow_dejavu.model import Choice, Cluster, Knob, Profile, Setup, Stage
from airflow_dejavu.settings import Settings


@dataclass(frozen=True)
class Tried:
    """An earlier answer for this stage, and what the whole script cost under it."""

    values: Mapping[str, int]
    cost_gb_s: float | None  # None if it failed or was too slow; an estimate if it was stopped as a sure loser


@dataclass(frozen=True)
class Question:
    """One stage that needs a setup."""

    stage: Stage
    profile: Profile  # blank if the stage has never run
    cluster: Cluster
    knobs: Sequence[Knob]  # those that may be set
    tried: Sequence[Tried] = ()  # in a search: the untuned execution, then every answer so far


class Adviser(Protocol):
    """Its entry point names a callable that takes the Settings and returns one.

    One with an attribute `trials` above 1 searches: it is asked that often, and told each answer's cost.
    """

    def advise(self, questions: Sequence[Question]) -> Sequence[Setup]:
        """One setup per question. A knob that is left out keeps the cluster's default."""


def load_adviser(settings: Settings) -> Adviser:
    installed = entry_points(group="airflow_dejavu.advisers")
    if settings.adviser not in installed.names:
        choices = ", ".join(sorted(installed.names))
        raise DejavuError(f"no adviser named {settings.adviser!r} is installed; choose from {choices}")
    adviser: Adviser = installed[settings.adviser].load()(settings)
    return adviser


def get_trial_count(adviser: Adviser) -> int:
    return int(getattr(adviser, "trials", 1))


def ask_adviser(adviser: Adviser, questions: Sequence[Question]) -> Sequence[Setup]:
    """Return one setup per question. Raises DejavuError if an answer violates the adviser contract."""
    try:
        setups = [dict(setup) for setup in adviser.advise(questions)]
    except Exception as error:
        cause = str(error) if isinstance(error, DejavuError) else repr(error)
        raise DejavuError(f"the adviser failed: {cause}") from error
    if len(setups) != len(questions):
        raise DejavuError(f"the adviser gave {len(setups)} setups for {len(questions)} stages")
    for question, setup in zip(questions, setups, strict=True):
        knobs = {knob.name: knob for knob in question.knobs}
        for name, choice in setup.items():
            if name not in knobs:
                raise DejavuError(f"the adviser proposed {name!r}, which may not be set for {question.stage.name}")
            if not isinstance(choice, Choice) or type(choice.value) is not int or not isinstance(choice.reason, str):
                raise DejavuError(f"the adviser's proposal for {name} is not a whole number with a reason")
            least = min(knobs[name].floor, question.cluster.defaults[name])
            if not least <= choice.value < 2**63:
                raise DejavuError(f"the adviser proposed {name}={choice.value}, outside {least} to 2^63")
    return setups
