"""Scripts: split and classify them, and rewrite them so that they write only to a scratch area."""

from airflow_dejavu.script.parameters import bind_parameters
from airflow_dejavu.script.parse import parse_script
from airflow_dejavu.script.query import may_depend_on_splits
from airflow_dejavu.script.redirect import RUNS_ANY_CODE, build_replay
from airflow_dejavu.script.retry import RetryRating, RetryRules, needs_memory
from airflow_dejavu.script.scan import MAX_CHARACTERS
from airflow_dejavu.script.sensitivity import may_depend_on_order, may_plan_depend_on_order
from airflow_dejavu.script.session_state import SessionHistory
from airflow_dejavu.script.splice import fits_in_script
from airflow_dejavu.script.statement import Script, Statement
from airflow_dejavu.script.steps import Capture, CopyTable, Execute, Replay, ScratchArea, Step
from airflow_dejavu.script.syntax import Kind
from airflow_dejavu.script.template import compute_shape
from airflow_dejavu.script.variables import fill_placeholders

__all__ = [
    "MAX_CHARACTERS",
    "RUNS_ANY_CODE",
    "Capture",
    "CopyTable",
    "Execute",
    "Kind",
    "Replay",
    "RetryRating",
    "RetryRules",
    "ScratchArea",
    "Script",
    "SessionHistory",
    "Statement",
    "Step",
    "bind_parameters",
    "build_replay",
    "compute_shape",
    "fill_placeholders",
    "fits_in_script",
    "may_depend_on_order",
    "may_depend_on_splits",
    "may_plan_depend_on_order",
    "needs_memory",
    "parse_script",
]
