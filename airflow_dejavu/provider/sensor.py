"""Collects the metrics of finished runs."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.providers.common.compat.sdk import AirflowSensorTimeout, AirflowSkipException, BaseSensorOperator, conf
lazy from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

lazy from airflow_dejavu.errors import describe_error
lazy from airflow_dejavu.provider.host import AirflowHost
lazy from airflow_dejavu.tuning.metrics.collection import collect_metrics


class RunMetricsSensor(BaseSensorOperator):
    """Waits until finished runs' metrics are in the cache, or have been given up as unknown.

    After other tasks, it waits for the tuned runs of its own DAG run. As the first task of a DAG, it waits for
    every run that ended before that DAG run began. Trouble with the store never fails it.

    :param task_ids: wait only for these tasks of this DAG run
    :param deferrable: free the worker slot between pokes
    """

    template_fields: Sequence[str] = ("task_ids",)

    def __init__(
        self,
        *,
        task_ids: Sequence[str] | str | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        poke_interval: timedelta | float = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(poke_interval=poke_interval, **kwargs)
        self.task_ids = [task_ids] if isinstance(task_ids, str) else task_ids
        self.deferrable = deferrable

    def poke(self, context: Any) -> bool:
        try:
            host = AirflowHost()
            store = host.store()
            store.cipher.require_key()  # without it every run would be settled as unmeasured
            if self.task_ids or self.upstream_task_ids:
                runs = store.runs.find(metrics="pending", dag_id=self.dag_id, dag_run_id=context["run_id"])
                runs = [run for run in runs if not self.task_ids or run.task_id in self.task_ids]
            else:
                began = context["dag_run"].start_date
                runs = [
                    run for run in store.runs.find(metrics="pending") if not began or run.ended_at <= began.timestamp()
                ]
            awaited = collect_metrics(store, host.load_settings(), runs, host.count)
        except Exception as error:  # noqa: BLE001 - production tasks may come after this one
            self.log.warning("dejavu collected no metrics: %s", describe_error(error))
            return True
        self.log.info("dejavu settled the metrics of %d runs, and awaits %d", len(runs) - len(awaited), len(awaited))
        return not awaited

    def execute(self, context: Any) -> Any:
        if not self.deferrable:
            return super().execute(context)
        return self.poke_or_defer(context, gives_up_at=time.time() + self.timeout)

    def poke_or_defer(self, context: Any, gives_up_at: float, event: object = None) -> None:
        """The trigger only waits: reading logs would hold up the triggerer, which may not even see their disk."""
        if self.poke(context):
            return
        if time.time() >= gives_up_at:
            failure = AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout
            raise failure(f"metrics were still awaited after {self.timeout:g} s")
        trigger = TimeDeltaTrigger(timedelta(seconds=self.poke_interval))
        self.defer(trigger=trigger, method_name="poke_or_defer", kwargs={"gives_up_at": gives_up_at})
