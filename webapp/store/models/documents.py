from enum import StrEnum
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column, query_expression, relationship

from webapp.store.columns import Encrypted
from webapp.store.models.base import Row, index, refers_to
from webapp.store.models.cases import Case
from webapp.store.models.files import StoredFile
from webapp.store.models.results import Result
from webapp.store.models.sources import Source
from webapp.store.models.submissions import Submission


class DocumentState(StrEnum):
    WAITING = "waiting"
    PROCESSING = "processing"
    COMPLETED = "completed"
    UNCONFIRMED = "unconfirmed"
    FAILED = "failed"
    QUOTA_EXCEEDED = "quota_exceeded"
    CANCELED = "canceled"


# The document has no result, and nothing is under way that could bring one.
ENDED_BADLY = (DocumentState.FAILED, DocumentState.QUOTA_EXCEEDED, DocumentState.CANCELED)


class Work(Row):
    """One operation on one file's bytes at one source. It is paid for once, however many documents ask for it.

    Lock it after any order, submission or case, and before its documents.
    """

    __tablename__ = "works"
    __table_args__ = (
        index("created_at"),
        index("state"),
        index("sha256", where="sha256 IS NOT NULL"),
        index("case_id", where="case_id IS NOT NULL"),
    )

    source_id: Mapped[int] = refers_to("sources")
    sha256: Mapped[str | None]  # None for a URL, and after erasing. Such work is never shared.
    operation: Mapped[str | None]
    parameters: Mapped[dict[str, Any] | None] = mapped_column(Encrypted, deferred=True)
    # These three are written by `store.document_state` alone. The rows that they name may have been pruned.
    state: Mapped[DocumentState]
    case_id: Mapped[int | None]  # the completed case, or else the open one, or else the latest
    submission_id: Mapped[int | None]  # set where a submission explains the state, and not the case

    case: Mapped[Case | None] = relationship(primaryjoin="foreign(Work.case_id) == Case.id", viewonly=True)
    submission: Mapped[Submission | None] = relationship(
        primaryjoin="foreign(Work.submission_id) == Submission.id", viewonly=True
    )
    result: Mapped[Result | None] = relationship(
        primaryjoin="foreign(Work.case_id) == Result.case_id", viewonly=True
    )

    @property
    def result_file(self) -> StoredFile | None:
        return self.result.file if self.result else None

    @property
    def error(self) -> str | None:
        latest_try = self.submission or self.case
        return latest_try.error if latest_try and self.state is not DocumentState.COMPLETED else None


def top_folder(path: str) -> str | None:
    """None also for a name that no file system allows, which could be too long for PostgreSQL's index."""
    name, slash, _ = path.partition("/")
    return name if slash and 0 < len(name) <= 255 else None


# With these in an index, the documents are summed without reading their rows.
_SUMMED = ("work_state", "source_id", "work_id", "score", "id")


class Document(Row):
    """One file as its owner knows it. It outlives the submissions and cases that its work takes."""

    __tablename__ = "documents"
    __table_args__ = (
        index("created_at"),
        index("source_id", "created_at"),
        index("work_id"),
        index("folder", *_SUMMED, name="ix_documents_folder"),
        index("reference", *_SUMMED, name="ix_documents_reference", where="reference IS NOT NULL"),
    )

    source_id: Mapped[int] = refers_to("sources")
    work_id: Mapped[int] = refers_to("works", "CASCADE")
    path: Mapped[str | None]  # relative, with / between its parts; None after erasing
    folder: Mapped[str | None]  # the path's `top_folder`
    reference: Mapped[str | None]
    search_text: Mapped[str] = mapped_column(deferred=True)
    # `store.document_state` copies these two from its work and that work's case.
    work_state: Mapped[DocumentState] = mapped_column(server_default=DocumentState.WAITING.value)
    score: Mapped[float | None]

    # Loaded by `queries.documents`, since it also depends on the scheduled resubmissions.
    state: Mapped[DocumentState] = query_expression()
    source: Mapped[Source] = relationship(lazy="selectin")
    work: Mapped[Work] = relationship(viewonly=True)
