"""The nightly DAG."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import pendulum
from airflow.providers.common.compat.sdk import AirflowException, conf
from airflow.sdk import DAG, BaseOperator, TriggerRule

from airflow_dejavu.provider.sensor import RunMetricsSensor
from airflow_dejavu.settings import SHADOW_POOL, parse_positive
lazy from airflow_dejavu.errors import describe_error
lazy from airflow_dejavu.provider.host import AirflowHost
lazy from airflow_dejavu.samples import upkeep
lazy from airflow_dejavu.samples.links import Links
lazy from airflow_dejavu.tuning.sample_sizing import create_sizer
lazy from airflow_dejavu.tuning.trials.scheduler import TrialScheduler


def profiling_dag(
    dag_id: str = "dejavu_profiling",
    schedule: Any = "0 12 * * *",
    budget_seconds: float | None = None,
    notifiers: Sequence[Callable[[Any], object]] = (),
    sample_budget_gb: float | None = None,
    **kwargs: Any,
) -> DAG:
    """A DAG that collects the metrics of finished runs, then profiles misses. Other arguments go to `DAG`.

    :param schedule: by default noon UTC, between one night's runs and the next
    :param budget_seconds: overrides `[dejavu] nightly_budget_seconds`
    :param notifiers: told of changed plans and revoked setups, which `{{ dejavu_message }}` lists
    :param sample_budget_gb: overrides `[dejavu] sample_budget_gb`; with either, a step keeps the samples
    """
    defaults: dict[str, Any] = {
        "start_date": pendulum.datetime(2025, 1, 1, tz="UTC"),
        "catchup": False,
        "max_active_runs": 1,
        "is_paused_upon_creation": False,
        "tags": ["dejavu"],
    }
    with DAG(dag_id, schedule=schedule, **defaults | kwargs) as dag:
        sensor = RunMetricsSensor(task_id="collect_metrics", mode="reschedule")
        profile = ProfileMissesOperator(task_id="profile_misses", pool=SHADOW_POOL, budget_seconds=budget_seconds)
        if sample_budget_gb is not None or conf.get("dejavu", "sample_budget_gb", fallback="").strip():
            (
                sensor
                >> KeepSamplesOperator(task_id="keep_samples", pool=SHADOW_POOL, budget_gb=sample_budget_gb)
                >> profile
            )
            profile.trigger_rule = TriggerRule.ALL_DONE  # trials use samples, but can do without
        else:
            sensor >> profile
        if notifiers:
            sensor >> AnnounceOperator(task_id="announce", notifiers=notifiers)
    return dag


class AnnounceOperator(BaseOperator):
    """Events stay unannounced until every notifier has taken them."""

    def __init__(self, *, notifiers: Sequence[Callable[[Any], object]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.notifiers = notifiers

    def execute(self, context: Any) -> None:
        events = AirflowHost().store().events
        news = [event for kind in ("revoked", "plan changed") for event in events.find(kind=kind, announced=False)]
        if not news:
            return
        message = "\n\n".join(f"{event.dag_id}.{event.task_id}: {event.kind}\n{event.detail}" for event in news)
        for notify in self.notifiers:
            notify({**context, "dejavu_message": message, "dejavu_events": [asdict(event) for event in news]})
        events.mark_announced([event.id for event in news])


@contextmanager
def _suppress_statement_logging() -> Iterator[None]:
    """The drivers log statements at INFO, and rows at DEBUG."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("pyhive", "trino", "prestodb", "urllib3"))}
    try:
        for logger in levels:
            logger.setLevel(logging.WARNING)
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class _ShadowOperator(BaseOperator):
    """Its log and XCom name no DAG, table or reason, because their readers need not be allowed to see those."""

    def execute(self, context: Any) -> dict[str, int]:
        """Returns the number of outcomes by verdict."""
        # Raised outside the handlers, so that the traceback in the log has no context that quotes an engine.
        failure: BaseException
        try:
            host = AirflowHost()
            host.store().cipher.require_key()
            with _suppress_statement_logging():
                counts = Counter(self._run_in_shadow(host))
        except Exception as error:  # noqa: BLE001
            failure = AirflowException(describe_error(error))
        except BaseException as error:  # noqa: BLE001 - a kill or a timeout keeps its type
            failure, error.__context__ = error, None
        else:
            self.log.info("%s", ", ".join(f"{verdict}: {count}" for verdict, count in counts.items()) or "no work")
            return dict(counts)
        raise failure

    def _run_in_shadow(self, host: AirflowHost) -> Iterator[str]:
        """Yields the verdict of each outcome."""
        raise NotImplementedError

    def on_kill(self) -> None:
        """Called from a signal handler: unwinding the stack closes its sessions."""
        raise KeyboardInterrupt


class KeepSamplesOperator(_ShadowOperator):
    def __init__(self, *, budget_gb: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.budget_gb = None if budget_gb is None else parse_positive(str(budget_gb), "sample_budget_gb")

    def _run_in_shadow(self, host: AirflowHost) -> Iterator[str]:
        if actor := host.store().get_pausing_actor():
            self.log.info("%s has paused all tuning, so samples are left as they are", actor)
            return
        settings = host.load_settings()
        settings = replace(settings, sample_budget_gb=self.budget_gb or settings.sample_budget_gb)
        with Links(host, settings.nightly_budget_seconds, settings) as links:
            for outcome in upkeep.build_samples(links, upkeep.plan_samples(links)):
                yield outcome.verdict


class ProfileMissesOperator(_ShadowOperator):
    def __init__(self, *, budget_seconds: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.budget_seconds = budget_seconds

    def _run_in_shadow(self, host: AirflowHost) -> Iterator[str]:
        settings = host.load_settings()
        if self.budget_seconds is not None:
            settings = replace(settings, nightly_budget_seconds=self.budget_seconds)
        for outcome in TrialScheduler(host.store(), settings, host.connect, sizer=create_sizer(host)).profile_misses():
            yield outcome.verdict
