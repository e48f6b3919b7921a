"""Let indexes count failures and missed events, and find a department's event types, without reading their rows."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"

_UNSETTLED = "status = 'failed' AND dismissed_at IS NULL AND settled_at IS NULL"


def upgrade() -> None:
    _widen(
        "cases", "state_created_at", "state, created_at, id, source_id, handled_at, work_id, replaced_by_id"
    )
    _widen("deliveries", "status_created_at", "status, created_at, id, destination_id, event_id, settled_at")
    _widen("deliveries", "unsettled", "destination_id, status, created_at, id, event_id, run_id", _UNSETTLED)
    _widen("deliveries", "destination_id_created_at", "destination_id, created_at, id")
    _widen("events", "type_created_at", "type, created_at, id, source_id")
    _create("deliveries", "repeated", "event_id, destination_id", "run_id IS NOT NULL")


def _widen(table: str, name: str, columns: str, where: str | None = None) -> None:
    op.drop_index(f"ix_{table}_{name}", table)
    _create(table, name, columns, where)


def _create(table: str, name: str, columns: str, where: str | None) -> None:
    partial = sa.text(where) if where else None
    op.create_index(
        f"ix_{table}_{name}", table, columns.split(", "), sqlite_where=partial, postgresql_where=partial
    )
