import hashlib
import re
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.providers.facts import CaseState, Flag
from webapp.store.columns import Encrypted
from webapp.store.models.base import Row, index, refers_to
from webapp.store.models.sources import Source

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# Cases that ended badly, and that nobody has dealt with.
UNSETTLED = "(state = 'failed' OR state = 'quota_exceeded') AND handled_at IS NULL AND replaced_by_id IS NULL"
NOTE_ADDED = "added a note to"  # in the audit log


def canonical_id(external_id: str) -> str:
    """A UUID is the same in either case. Any other id is taken as it is."""
    return external_id.lower() if not external_id.islower() and _UUID.fullmatch(external_id) else external_id


def case_key(external_id: str) -> bytes:
    """A fixed-size hash of the provider's id, for use in indexes."""
    return hashlib.sha256(canonical_id(external_id).encode(errors="surrogatepass")).digest()[:16]


class Case(Row):
    __tablename__ = "cases"
    __table_args__ = (
        index("key", "source_id", unique=True),
        index("created_at"),
        index("updated_at"),
        index("source_id", "created_at"),
        # Failures lie scattered among all cases. With these columns, they are counted without reading their rows.
        index(
            "state",
            "created_at",
            "id",
            "source_id",
            "handled_at",
            "work_id",
            "replaced_by_id",
            name="ix_cases_state_created_at",
        ),
        index("reference", where="reference IS NOT NULL"),
        index("sha256", where="sha256 IS NOT NULL"),
        index("work_id", where="work_id IS NOT NULL"),
        index("replaces_id", where="replaces_id IS NOT NULL"),
        index("replaced_by_id", where="replaced_by_id IS NOT NULL"),
        index("follow_up_at", where="follow_up_at IS NOT NULL"),
        index("created_at", name="ix_cases_handled", where="handled_at IS NOT NULL"),
        index("source_id", "updated_at", name="ix_cases_open", where="finished_at IS NULL"),
        index("source_id", "state", "updated_at", name="ix_cases_unsettled", where=UNSETTLED),
    )

    source_id: Mapped[int] = refers_to("sources")
    key: Mapped[bytes | None]
    external_id: Mapped[str | None]  # None if the provider refused the document outright
    title: Mapped[str | None]
    title_event_id: Mapped[int | None]  # None if the owner gave the title, which no event then replaces
    reference: Mapped[str | None]
    sha256: Mapped[str | None]
    # Written by `intake.events` alone, from the winning event.
    state: Mapped[CaseState]
    state_event_id: Mapped[int | None]
    provider_status: Mapped[str | None]
    error: Mapped[str | None]
    flags: Mapped[Flag]
    started_at: Mapped[datetime]  # the earliest time at which anything is known to have happened
    finished_at: Mapped[datetime | None]  # None while the case is open
    updated_at: Mapped[datetime]
    # Set on every change where the source polls or keeps results; cleared once `documents` has planned for it.
    follow_up_at: Mapped[datetime | None]
    score: Mapped[float | None]
    has_result: Mapped[bool] = mapped_column(server_default=sa.false(), default=False)
    secret: Mapped[str | None] = mapped_column(Encrypted, deferred=True)
    secret_is_owners: Mapped[bool] = mapped_column(server_default=sa.false(), default=False)
    imported: Mapped[bool] = mapped_column(server_default=sa.false(), default=False)  # added from a list
    work_id: Mapped[int | None] = refers_to("works")  # set where the case is a try at a document
    replaces_id: Mapped[int | None] = refers_to("cases", "SET NULL")
    replaced_by_id: Mapped[int | None] = refers_to("cases", "SET NULL")
    handled_at: Mapped[datetime | None]
    erased_at: Mapped[datetime | None]
    search_text: Mapped[str] = mapped_column(deferred=True)

    source: Mapped[Source] = relationship(lazy="selectin")


class Note(Row):
    __tablename__ = "notes"
    __table_args__ = (index("case_id"),)

    case_id: Mapped[int] = refers_to("cases", "CASCADE")
    author: Mapped[str]
    text: Mapped[str]
    search_text: Mapped[str] = mapped_column(server_default="", deferred=True)
