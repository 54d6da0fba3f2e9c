"""Run as a script in an Airflow with the FAB auth manager. Gives the users of limited_auth.py the same rights there."""

import sys

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

STATUS = [("can_read", "Website"), ("can_read", "DAG Runs"), ("can_read", "DAG:sales")]
VIEWER = [*STATUS, ("can_read", "Task Instances"), ("can_read", "Plugins")]
EDITOR = [*VIEWER, ("can_edit", "DAG:sales")]
PERMISSIONS = {
    "sales-status": STATUS,
    "sales-viewer": VIEWER,
    "sales-editor": EDITOR,
    "allbuthr-editor": [*EDITOR, ("can_read", "DAG:nightly"), ("can_edit", "DAG:nightly")],
    "nothing-viewer": [("can_read", "Website")],
}

with get_application_builder() as builder:
    security = builder.sm
    security.sync_roles()
    for name, permissions in PERMISSIONS.items():
        role = security.add_role(name)
        for action, resource in permissions:
            security.add_permission_to_role(role, security.create_permission(action, resource))
    for name in ("admin", *PERMISSIONS):
        role = security.find_role("Admin" if name == "admin" else name)
        assert security.add_user(name, name, "", f"{name}@example.com", role, sys.argv[1])
