"""Keep each document's top folder, state and score in its own row, so that an index can sum them."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"

_COPY = """
    UPDATE documents SET
        folder = CASE WHEN {slash} BETWEEN 2 AND 256 THEN substr(path, 1, {slash} - 1) END,
        work_state = (SELECT state FROM works WHERE works.id = documents.work_id),
        score = (SELECT c.score FROM works w JOIN cases c ON c.id = w.case_id WHERE w.id = documents.work_id)
"""


def upgrade() -> None:
    op.drop_index("ix_documents_reference", "documents")
    op.add_column("documents", sa.Column("folder", sa.Text()))
    op.add_column(
        "documents", sa.Column("work_state", sa.String(32), nullable=False, server_default="waiting")
    )
    op.add_column("documents", sa.Column("score", sa.Double()))
    fill()

    summed, named = ["work_state", "source_id", "work_id", "score", "id"], sa.text("reference IS NOT NULL")
    op.create_index("ix_documents_folder", "documents", ["folder", *summed])
    op.create_index(
        "ix_documents_reference",
        "documents",
        ["reference", *summed],
        sqlite_where=named,
        postgresql_where=named,
    )


def fill() -> None:
    if op.get_bind().dialect.name == "sqlite":
        op.execute(_COPY.format(slash="instr(path, '/')"))
    else:
        op.execute(_COPY.format(slash="strpos(path, '/')"))
        op.execute("ANALYZE documents")
