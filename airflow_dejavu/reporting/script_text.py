"""A task's script as it may be displayed."""

from airflow_dejavu.engines import load_engine
from airflow_dejavu.model import Request
from airflow_dejavu.script.masking import mask_sql


def format_script(request: Request | None, engine_name: str, show_literals: bool = False) -> str:
    """Masked, unless `show_literals` is set and Airflow has the same text as a rendered field. Empty if not stored."""
    if request is None:
        return ""
    if show_literals and request.is_rendered_field:
        return request.display_text
    return mask_sql(request.display_text, engine_name, load_engine(engine_name).knobs)
