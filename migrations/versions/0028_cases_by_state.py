"""Widen the index of cases by state, so that it alone can count failures."""

from alembic import op

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    op.drop_index("ix_cases_state_created_at", "cases")
    columns = ["state", "created_at", "id", "source_id", "handled_at", "work_id", "replaced_by_id"]
    op.create_index("ix_cases_state_created_at", "cases", columns)
