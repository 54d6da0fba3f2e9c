"""Builds a candidate, the setups that a trial would add to the cache, from a template's profiles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_dejavu.advisers import Adviser, Question, ask_adviser
from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster
from airflow_dejavu.model import Choice, Cluster, Profile, Setup
from airflow_dejavu.signature import compute_signature
from airflow_dejavu.store import Entry, Run, StageId, Store, Template
from airflow_dejavu.tuning.context import TuningContext
from airflow_dejavu.tuning.lookup.composition import Composition, compose_settings
from airflow_dejavu.tuning.lookup.matching import Match, load_cached_entries, match_stages


@dataclass(frozen=True)
class Candidate:
    entries: list[Entry]  # to be promoted
    composition: Composition  # what production gets once they are


@dataclass(frozen=True)
class CandidateBuilder:
    """Holds the questions for an adviser about one script, and builds a candidate from the answers."""

    context: TuningContext
    template: Template
    cached: list[Entry]
    questions: list[Question]

    def build_candidate(self, setups: Sequence[Setup]) -> Candidate:
        """`setups` has one answer per question."""
        context, template = self.context, self.template
        advised: dict[tuple[str, str], Entry] = {}
        for question, setup in zip(self.questions, setups, strict=True):
            stage, signature = question.stage, compute_signature(question.stage)
            kind = signature.key, signature.compute_family(context.engine.heavy_operators), signature.magnitude or 0
            for knob in question.knobs:
                choice = setup.get(knob.name) or Choice(context.cluster.defaults[knob.name], "the cluster's default")
                entry = Entry(*kind, knob.name, choice.value, choice.reason, stage.input_bytes or 0, stage.held_bytes)
                rival = advised.setdefault((signature.key, knob.name), entry)
                advised[signature.key, knob.name] = max(rival, entry, key=lambda either: either.value)
        entries = list(advised.values())
        return Candidate(
            entries, compose_settings(context, template, list(match_stages(context, template, self.cached + entries)))
        )


def create_forecaster(cluster: Cluster, template: Template, run: Run | None) -> Forecaster:
    untuned = CostEstimate(run.cost_gb_s, run.seconds) if run and run.cost_gb_s and not run.settings else None
    return Forecaster(cluster, template.plans, template.profiles, untuned)


def propose_candidate(store: Store, context: TuningContext, template: Template, adviser: Adviser) -> Candidate:
    asked = create_candidate_builder(store, context, template)
    return asked.build_candidate(ask_adviser(adviser, asked.questions))


def create_candidate_builder(
    store: Store, context: TuningContext, template: Template, afresh: bool = False
) -> CandidateBuilder:
    """Ask about every signature without a setup of its own; with `afresh`, about every one that is not pinned."""
    cached = [entry for entry in load_cached_entries(store, context, template) if entry.pinned or not afresh]
    unanswered: dict[StageId, list[Match]] = defaultdict(list)
    for stage in match_stages(context, template, cached):
        if not stage.exact:
            unanswered[stage.stage_id].append(stage)
    # A stage can lack a profile because it is an alternative that did not run.
    questions = [
        Question(knobs[0].stage, template.profiles.get(stage_id, Profile()), context.cluster, [m.knob for m in knobs])
        for stage_id, knobs in unanswered.items()
    ]
    return CandidateBuilder(context, template, cached, questions)
