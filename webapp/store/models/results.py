from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.store.columns import Encrypted
from webapp.store.models.base import LeasedRow, index, refers_to
from webapp.store.models.files import StoredFile


class ResultStatus(StrEnum):
    PENDING = "pending"
    KEPT = "kept"
    FAILED = "failed"
    SKIPPED = "skipped"  # fetched only on request, since the source stopped keeping results
    REMOVED = "removed"  # pruned or erased


class Result(LeasedRow):
    """A completed case's file, and the work of fetching it. Lock the case before its result."""

    __tablename__ = "results"
    __table_args__ = (
        index("source_id", "is_history", "due_at", where="due_at IS NOT NULL"),
        index("source_id", "problem_at", where="problem_at IS NOT NULL"),
        index("file_id", where="file_id IS NOT NULL"),
        index("kept_at", where="kept_at IS NOT NULL"),
    )

    case_id: Mapped[int] = refers_to("cases", "CASCADE", unique=True)
    source_id: Mapped[int]
    status: Mapped[ResultStatus]
    due_at: Mapped[datetime | None]  # set only while pending
    # Of an imported case that had ended: it waits behind the others, and it is no problem if it is gone.
    is_history: Mapped[bool] = mapped_column(default=False)
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
    problem_at: Mapped[datetime | None]  # set while it has failed, or keeps failing
    # The latest link that the provider issued, until the file is kept. It may issue no other.
    link: Mapped[dict[str, Any] | None] = mapped_column(Encrypted, deferred=True)
    # These four are set only while it is kept.
    file_id: Mapped[int | None] = refers_to("files")
    filename: Mapped[str | None]
    content_type: Mapped[str | None]
    kept_at: Mapped[datetime | None]

    file: Mapped[StoredFile | None] = relationship()
