"""Sessions of our own in spark-sql, for trials."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from airflow_dejavu.engines import Engine, Rows, Session, load_engine
from airflow_dejavu.engines.console import Console, open_console
from airflow_dejavu.engines.spark.launch import Launch, parse_application_id
from airflow_dejavu.errors import EngineError
from airflow_dejavu.model import Cluster, Receipt
from airflow_dejavu.script import compute_shape

_PLAIN_OUTPUT = {"spark.sql.cli.print.header": "false", "spark.hadoop.hive.cli.print.header": "false"}


class SparkSql:
    """A cluster reached by launching spark-sql with a task's arguments."""

    def __init__(self, arguments: Sequence[str], own_event_logs: str, env: Mapping[str, str] = os.environ) -> None:
        self.launch = Launch(arguments, own_event_logs, env)

    def identify(self, after: tuple[str, ...] = ()) -> tuple[Engine, Cluster]:
        return load_engine("spark"), self.launch.get_cluster()

    @contextmanager
    def open_session(
        self, deadline: float, launch: Mapping[str, str] | None = None, shadow_queue: str | None = None
    ) -> Iterator[Session]:
        logging, receipt = self.launch.plan_event_logging()
        shadow = {} if shadow_queue is None else load_engine("spark").get_shadow_settings(None)
        settings = {**_PLAIN_OUTPUT, **logging, **shadow, **(launch or {})}
        arguments = [*self.launch.arguments, *self.launch.build_override_arguments(settings)]
        if shadow_queue:
            arguments += ["--queue", shadow_queue]  # the last one counts
        with open_console(["spark-sql", *arguments], self.launch.env, deadline) as client:
            yield _Shell(client, receipt, launch or {})


class _Shell:
    """Feeds statements to an interactive spark-sql, so that checks, run and checksums share one application."""

    def __init__(self, client: Console, receipt: Receipt, launch: Mapping[str, str]) -> None:
        self.receipt: Receipt = receipt | {"statements": {}, "settings": {}}
        self._launch = dict(launch)
        self._client = client

    def execute(self, sql: str) -> Rows:
        # From a file, because the line editor would act on tabs. `source` stops at the first failure,
        # so "succeeded" is printed only after success. Before "begun" comes the command's echo, wrapped if long.
        script = self._client.directory / "statement.sql"
        script.write_text(f"SET dejavu.step=begun;\n{sql}\n;\nSET dejavu.step=succeeded;", encoding="utf-8")
        try:
            printed = self._client.ask(f"source {script};\nSET dejavu.step=over;\n", "dejavu.step\tover")
        finally:
            self.receipt["app_id"] = self.receipt.get("app_id") or parse_application_id(
                "\n".join(self._client.messages)
            )
        begun, succeeded = "dejavu.step\tbegun", "dejavu.step\tsucceeded"
        if begun not in printed or succeeded not in printed:
            raise EngineError(self._client.get_error_text())
        return [line.split("\t") for line in printed[printed.index(begun) + 1 : printed.index(succeeded)]]

    def run(self, index: int, sql: str, settings: Mapping[str, str]) -> Rows:
        assert not settings, "spark-sql takes its settings at launch"
        self.receipt["statements"][str(index)] = compute_shape(sql, "spark")
        self.receipt["settings"][str(index)] = self._launch
        return self.execute(sql)

    def get_statement_log(self) -> Sequence[str]:
        return self._client.messages

    def get_progress(self) -> None:
        """The interactive client shows its output only after each statement."""

    def stop_statement(self) -> bool:
        return False
