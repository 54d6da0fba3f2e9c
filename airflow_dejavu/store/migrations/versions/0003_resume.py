"""Runs that were resumed, and what a template's trials and failures showed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("dejavu_runs", sa.Column("first_statement", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("dejavu_runs", sa.Column("failed_statement", sa.Integer()))
    op.add_column(
        "dejavu_templates", sa.Column("output_differed", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for name in ("verified_values", "failed_sizes"):
        op.add_column("dejavu_templates", sa.Column(name, sa.JSON(), nullable=False, server_default="{}"))
    # Schema 0002 recorded different output only in these two columns.
    op.execute("UPDATE dejavu_templates SET output_differed = (memory_only OR untuned_reason LIKE '%output differs%')")
