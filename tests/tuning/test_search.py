import pytest

from airflow_dejavu.advisers import Question
from airflow_dejavu.advisers.forecast import CostEstimate, Forecaster
from airflow_dejavu.errors import StatementTimeoutError
from airflow_dejavu.model import MB, Choice, ConfigOverrides, Profile, Stage
from airflow_dejavu.tuning.trials.search import Search, find_cheapest_step
from tests.support.offline import EXECUTOR, SPARK, OfflineSpark


def test_a_sure_loser_is_stopped_early_and_a_repeated_answer_is_not_executed():
    stage, cluster, untuned = Stage("1", {}, MB), OfflineSpark().identify()[1], CostEstimate(677, 100)
    forecaster, limits = Forecaster(cluster, {0: (stage,)}, {}, untuned), []

    class Listed:
        trials = 3

        def advise(self, questions):
            return [{EXECUTOR: Choice((512, 4000, 512)[len(questions[0].tried) - 1], "listed")}]

    def execute(overrides, seconds):
        limits.append(seconds)
        if seconds < 100:
            raise StatementTimeoutError
        return forecaster.predict_cost(overrides)

    def inject(setups):
        return ConfigOverrides({EXECUTOR: f"{setups[0][EXECUTOR].value}m"})

    question = Question(stage, Profile(), cluster, [SPARK.knobs[EXECUTOR]])
    steps = list(Search([question], forecaster, untuned, inject, execute).run_steps(Listed()))

    assert limits == pytest.approx([152, 61], abs=1)
    assert [round(step.cost_gb_s) for step in steps] == [677, 325, 667, 325]
    assert find_cheapest_step(steps) is steps[1]
