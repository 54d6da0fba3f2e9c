"""What advisers that search have in common: one value per knob for the whole script, within the knob's range."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from airflow_dejavu.advisers import Question, Tried
from airflow_dejavu.model import Choice, Setup
from airflow_dejavu.settings import Settings


class Range(NamedTuple):
    low: int
    default: int
    high: int


class SearchingAdviser(ABC):
    def __init__(self, settings: Settings) -> None:
        self.trials = int(settings.search_trials)

    @abstractmethod
    def propose(self, ranges: Mapping[str, Range], tried: Sequence[Tried]) -> Mapping[str, int]:
        """The next value of every knob. Memory knobs come first, and each of `tried` has every knob."""

    def advise(self, questions: Sequence[Question]) -> list[Setup]:
        if not questions:
            return []
        defaults = questions[0].cluster.defaults
        knobs = dict.fromkeys(knob for question in questions for knob in question.knobs)
        ranges = {
            knob.name: Range(
                min(knob.floor, defaults[knob.name]), defaults[knob.name], knob.get_max_value(defaults[knob.name])
            )
            for knob in sorted(knobs, key=lambda knob: not knob.is_memory)
        }
        untuned = {name: defaults[name] for name in ranges}
        tried = [
            Tried(untuned | dict(pair for stage in stages for pair in stage.values.items()), stages[0].cost_gb_s)
            for stages in zip(*(question.tried for question in questions), strict=True)
        ]
        values = self.propose(ranges, tried)
        reason = f"the cheapest that a search found, at its trial {max(1, len(tried))}"
        return [{knob.name: Choice(values[knob.name], reason) for knob in question.knobs} for question in questions]
