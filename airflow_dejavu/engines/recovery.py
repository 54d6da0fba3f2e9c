"""What is particular to an engine when a statement fails or stalls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from airflow_dejavu.model import Diagnosis, Progress, Receipt
from airflow_dejavu.script import Statement

if TYPE_CHECKING:
    from airflow_dejavu.engines.base import Session

EXIT_ON_OUT_OF_MEMORY = "-XX:+ExitOnOutOfMemoryError"


class Recovery(ABC):
    retry_statements: Sequence[str] = ()  # executed in the session before a failed statement is retried

    def diagnose_statement(self, sql: str, error: str, log: Sequence[str], sources: Mapping[str, str]) -> Diagnosis:
        """Engines and clients echo `sql`, whose literals could read as an error, so it is removed first."""
        return self.diagnose_failure(error.replace(sql, ""), "\n".join(log).replace(sql, "").splitlines(), sources)

    @abstractmethod
    def diagnose_failure(self, error: str, log: Sequence[str], sources: Mapping[str, str]) -> Diagnosis:
        """`log` is the output of the failed statement alone. `error` is empty where the client prints it there."""

    def read_progress(self, log: Sequence[str], receipt: Receipt, operation_id: str) -> Progress | None:
        """None unless the statement is seen to have running tasks. Command-line clients have no `operation_id`."""
        return None

    def stop_statement(self, receipt: Receipt, operation_id: str, cancel_operation: Callable[[], bool]) -> bool:
        """Make a statement on a shared server fail. Returns whether the server accepted the request."""
        return cancel_operation()

    def needs_cleanup(self, statement: Statement) -> bool:
        """Whether a failed attempt can leave something that makes the retry fail."""
        return False

    def clean_up(self, session: Session, statement: Statement) -> None:
        raise NotImplementedError
