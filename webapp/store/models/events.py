from datetime import datetime
from enum import StrEnum

from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.providers.facts import CaseState, Flag
from webapp.store.models.base import Row, index, refers_to
from webapp.store.models.cases import Case
from webapp.store.models.sources import Source


class Origin(StrEnum):
    WEBHOOK = "webhook"
    RECONCILED = "reconciled"
    SUBMISSION = "submission"


class Event(Row):
    __tablename__ = "events"
    __table_args__ = (
        index("identity", "origin", unique=True),
        index("created_at"),
        index("source_id", "created_at"),
        # With the source in it, a department's types are found without reading everyone else's events.
        index("type", "created_at", "id", "source_id", name="ix_events_type_created_at"),
        index("origin", "created_at"),
        index("case_id", where="case_id IS NOT NULL"),
        index("forwarded_as", where="forwarded_as IS NOT NULL"),
        index("repeats_id", where="repeats_id IS NOT NULL"),
        index("created_at", name="ix_events_flagged", where="flags != 0"),
        index("created_at", name="ix_events_unpruned", where="body_id IS NOT NULL"),
    )

    source_id: Mapped[int] = refers_to("sources")
    # A hash of the source's name and the provider's whole id, of which `external_id` is a bounded copy.
    identity: Mapped[bytes]
    # What its `webhook-id` is made from, where that is not `identity`: a changed mapping never changes that id.
    forwarded_as: Mapped[bytes | None]
    external_id: Mapped[str]
    origin: Mapped[Origin]
    type: Mapped[str]
    case_id: Mapped[int | None] = refers_to("cases")
    occurred_at: Mapped[datetime]
    state: Mapped[CaseState | None]
    final: Mapped[bool]
    provider_status: Mapped[str | None]
    error: Mapped[str | None]
    api_version: Mapped[str | None]  # only where it is not the pinned one
    flags: Mapped[Flag]
    # False where the provider documents no callback for it, so no handler would expect it.
    forwardable: Mapped[bool]
    # The earlier event with the same final state, if one was a callback and one a poll. They share a `webhook-id`.
    repeats_id: Mapped[int | None] = refers_to("events", "SET NULL")
    body_id: Mapped[int | None]  # None once pruned or erased, and for events that are not forwardable
    body_hash: Mapped[bytes | None]
    secret_id: Mapped[int | None]  # the source's secret that verified it; it may be deleted since
    via: Mapped[str | None]  # the markers of the destinations that it has passed through, space-separated
    erased_at: Mapped[datetime | None]
    search_text: Mapped[str] = mapped_column(deferred=True)

    source: Mapped[Source] = relationship(lazy="selectin")
    case: Mapped[Case | None] = relationship()
