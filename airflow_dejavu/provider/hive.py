"""HiveOperator and HiveCliHook, tuned."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from airflow.providers.apache.hive.hooks.hive import HiveCliHook
from airflow.providers.apache.hive.operators.hive import HiveOperator
lazy from airflow.providers.apache.hive.hooks.hive import get_context_from_env_var

from airflow_dejavu.provider.operator import Tuned, execute_tuned
lazy from airflow_dejavu.clients.beeline import BeelineRunner
lazy from airflow_dejavu.engines.process import end_process_tree
lazy from airflow_dejavu.model import Endpoint, Request
lazy from airflow_dejavu.provider.hooks.beeline import BeelineHookClient

_CONFIGURATION = ("hive.", "tez.", "mapreduce.", "mapred.", "yarn.", "io.", "fs.", "dfs.", "orc.", "parquet.")
_PARAMETER = re.compile(r"--?(hiveconf|hivevar|define|d)[ =]([^\s=]+)=(\S*)|--(?!force)\w+(?:=\S*)?")


class TunedHiveCliHook(HiveCliHook):
    """Takes every parameter of HiveCliHook, and tunes what `run_cli` runs."""

    # Of the task that calls it, where Airflow cannot tell.
    context: Any = None
    operator: Any = None
    on_process_start: Callable[[Any], None] | None = None
    _process: Any = None
    _killed = False

    def run_cli(
        self, hql: str, schema: str | None = None, verbose: bool = True, hive_conf: dict[Any, Any] | None = None
    ) -> Any:
        stock = partial(super().run_cli, schema=schema, verbose=verbose, hive_conf=hive_conf)
        return execute_tuned(
            self,
            self.context,
            lambda host: self._describe(hql, schema, hive_conf or {}),
            lambda server: BeelineRunner(BeelineHookClient(self, stock), server),
            partial(stock, hql),
        )

    @property
    def sub_process(self) -> Any:
        return self._process

    @sub_process.setter
    def sub_process(self, process: Any) -> None:
        """The stock hook assigns this before it reads the output, which it otherwise shows only at the end."""
        self._process = process
        if process and self.on_process_start:
            self.on_process_start(process)

    def kill(self) -> None:
        """The stock hook raises if nothing has started, and otherwise always takes a minute."""
        self._killed = True
        if self.sub_process:
            end_process_tree(self.sub_process)

    def _describe(self, hql: str, schema: str | None, hive_conf: dict[Any, Any]) -> Request | None:
        parameters = " ".join(self.hive_cli_params.split())
        if unknown := _PARAMETER.sub("", parameters).strip():
            option = re.match(r"--[\w-]+|-\w", unknown)  # its value can follow with no space
            name = option[0] if option else "in hive_cli_params"
            self.log.info("dejavu skip: a trial could not repeat the option %s; running untuned", name)
            return None
        parameters_found = _PARAMETER.findall(parameters)
        conf = {key: value for kind, key, value in parameters_found if kind == "hiveconf"}
        conf |= {str(key): str(value) for key, value in {**get_context_from_env_var(), **hive_conf}.items()}
        variables = {f"hiveconf:{key}": value for key, value in conf.items()}
        variables |= {f"hivevar:{key}": value for kind, key, value in parameters_found if kind and kind != "hiveconf"}
        settings = {
            key: value for key, value in conf.items() if key.startswith(_CONFIGURATION) and "job.name" not in key
        }
        queue = (
            dict.fromkeys(("tez.queue.name", "mapreduce.job.queuename"), self.mapred_queue) if self.mapred_queue else {}
        )
        database = schema or self.conn.schema or "default"
        login: dict[str, Any] = {"auth": self.auth, "proxy_user": self.proxy_user}
        if jdbc_params := getattr(self, "jdbc_params", None):  # from release 9.6 of the provider
            login["jdbc_params"] = dict(jdbc_params)
        options: dict[str, Any] = {"login": login, "conf": settings | queue}
        if re.search(r"--silent(?!=false)", parameters):  # beeline then prints no operation log
            options["is_silent"] = True
        endpoint = Endpoint("hive-cli", self.conn.conn_id, options)
        return Request(hql, endpoint, settings, variables, database)


class TunedHiveOperator(Tuned, HiveOperator):
    """Takes every parameter of HiveOperator, and those of Tuned."""

    @cached_property
    def hook(self) -> TunedHiveCliHook:
        hook = TunedHiveCliHook.__new__(TunedHiveCliHook)
        vars(hook).update(vars(super().hook))  # whatever this release of the provider passes to it
        return hook

    def execute(self, context: Any) -> None:
        self.hook.context, self.hook.operator = context, self
        super().execute(context)
