"""A script runner that executes nothing, for tests of the loop that need no engine."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from airflow_dejavu.clients.runner import ScriptRunner, is_setting
from airflow_dejavu.model import Progress, Request, Task
from airflow_dejavu.settings import Settings
from airflow_dejavu.tuning.execution.run import run_task
from airflow_dejavu.tuning.request import TuningRequest
from tests.support.offline import OVERWRITE, OfflineSpark, create_request
from tests.support.tasks import RecordingLog

EXECUTOR_OUT_OF_MEMORY = (
    "Job aborted due to stage failure: Task 0 failed 4 times: java.lang.OutOfMemoryError: Java heap"
)
DRIVER_OUT_OF_MEMORY = "Terminating due to java.lang.OutOfMemoryError: Java heap space"


@dataclass
class Delay:
    """A statement that takes `seconds` unless it is stopped. `get_progress` takes the seconds elapsed."""

    seconds: float
    get_progress: object = lambda elapsed: Progress(0, stop_proves_abort=True)


class ScriptedRunner(ScriptRunner):
    """`outcomes` has, for each execution, an error text, a callable or a Delay by statement index."""

    def __init__(self, *outcomes):
        super().__init__()
        self.outcomes, self.runs, self.executed = list(outcomes), [], []
        self._stopped, self._delay = threading.Event(), None

    def execute_script(self, run, tracker):
        self.runs.append(run)
        outcomes, tracker.settings = self.outcomes.pop(0) if self.outcomes else {}, run.settings
        for statement in run.statements:
            outcome = outcomes.get(statement.index)
            outcome = outcome() if callable(outcome) else outcome
            if isinstance(outcome, Delay):
                self._delay = outcome, time.monotonic()
                is_stopped, self._delay = self._stopped.wait(outcome.seconds), None
                self._stopped.clear()
                outcome = is_stopped and "Job 1 cancelled"
            if outcome:
                raise RuntimeError(outcome)
            self.executed.append(statement.index)
            if not is_setting(statement):
                tracker.complete_statement(statement.index)

    def get_output(self):
        return "result"

    def get_failure_text(self, error):
        return str(error), ()

    def get_progress(self):
        return self._delay and self._delay[0].get_progress(time.monotonic() - self._delay[1])

    def stop_statement(self):
        self._stopped.set()
        return True


def run_job(settings, job, runner=None, log=None):
    runner = runner or ScriptedRunner()
    return run_task(lambda: settings, lambda: job, lambda server: runner, lambda: "stock", log or RecordingLog())


class OfflineTask:
    """One run of a task on the offline Spark."""

    def __init__(self, store, sql=OVERWRITE, *outcomes, task=None, spark=None, **job):
        spark = spark or OfflineSpark()
        tuning_request = sql if isinstance(sql, Request) else create_request(sql)
        self.job = TuningRequest(task or Task("dag", "task"), tuning_request, store, spark, lambda: spark, **job)
        self.runner, self.log = ScriptedRunner(*outcomes), RecordingLog()

    def run(self, **options):
        return run_job(Settings(Path(), **options), self.job, self.runner, self.log)

    @property
    def tuned(self):
        return [bool(run.settings) for run in self.runner.runs]
