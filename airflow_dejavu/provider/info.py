"""What Airflow's providers manager reads."""

from typing import Any

from airflow_dejavu.settings import OPTIONS


def get_provider_info() -> dict[str, Any]:
    options = {
        option.name: {
            "description": option.metadata["description"],
            "version_added": "0.1.0",
            "type": {str: "string", bool: "boolean"}.get(type(option.default), "float"),
            "example": None,
            "sensitive": option.metadata["sensitive"],
            "default": "" if option.default is None else str(option.default),
        }
        for option in OPTIONS
    }
    return {
        "package-name": "airflow-dejavu",
        "name": "DejaVu",
        "description": "Tunes nightly SQL tasks by recognising the stages of their plans.",
        "cli": ["airflow_dejavu.provider.command.get_airflow_commands"],
        "config": {"dejavu": {"description": "Settings of airflow-dejavu.", "options": options}},
    }
