from enum import StrEnum

from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.store.columns import Encrypted
from webapp.store.models.base import LeasedRow, index, refers_to
from webapp.store.models.sources import Source


class SubmissionStatus(StrEnum):
    QUEUED = "queued"
    SENT = "sent"
    DUPLICATE = "duplicate"
    QUOTA_EXCEEDED = "quota_exceeded"
    FAILED = "failed"
    UNCONFIRMED = "unconfirmed"


class Submission(LeasedRow):
    __tablename__ = "submissions"
    __table_args__ = (
        index("created_at"),
        index("status", "created_at"),
        index("source_id", "created_at"),
        index("case_id", where="case_id IS NOT NULL"),
        index("replaces_id", where="replaces_id IS NOT NULL"),
    )

    source_id: Mapped[int] = refers_to("sources")
    status: Mapped[SubmissionStatus]
    error: Mapped[str | None]
    filename: Mapped[str | None]
    reference: Mapped[str | None]
    sha256: Mapped[str | None]
    # In the hook URL's query, as `token`. It joins a callback to this submission before the provider answers.
    token: Mapped[str] = mapped_column(unique=True)
    secret: Mapped[str | None] = mapped_column(Encrypted, deferred=True)
    case_id: Mapped[int | None] = refers_to("cases", "SET NULL")
    replaces_id: Mapped[int | None] = refers_to("cases", "SET NULL")

    source: Mapped[Source] = relationship(lazy="selectin")
