from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.store.models.base import Row, index, refers_to
from webapp.store.models.destinations import Destination
from webapp.store.models.events import Event


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELED = "canceled"


class Delivery(Row):
    """Inserted in bulk, so every column that intake leaves out is nullable or has a server default."""

    __tablename__ = "deliveries"
    __table_args__ = (
        index("created_at"),
        index("event_id", "destination_id"),
        index("destination_id", "created_at"),
        index("status", "created_at"),
        index("destination_id", "next_attempt_at", where="next_attempt_at IS NOT NULL"),
        index("redelivery_id", "created_at", where="redelivery_id IS NOT NULL"),
        index("run_id", "status", where="run_id IS NOT NULL"),
    )

    event_id: Mapped[int] = refers_to("events", "CASCADE")
    destination_id: Mapped[int] = refers_to("destinations")
    case_id: Mapped[int | None]  # the event's, for keeping a case's deliveries in order
    redelivery_id: Mapped[int | None]
    run_id: Mapped[int | None]
    status: Mapped[DeliveryStatus]
    attempt_count: Mapped[int] = mapped_column(server_default="0", default=0)
    next_attempt_at: Mapped[datetime | None]  # set only while pending
    # Its first attempt is put off for the case's result, and is brought forward when that is kept.
    awaits_result: Mapped[bool] = mapped_column(server_default=sa.false(), default=False)
    finished_at: Mapped[datetime | None]

    event: Mapped[Event] = relationship()
    destination: Mapped[Destination] = relationship(lazy="selectin")


class Attempt(Row):
    """`created_at` is when it began."""

    __tablename__ = "attempts"
    __table_args__ = (index("delivery_id"),)

    delivery_id: Mapped[int] = refers_to("deliveries", "CASCADE")
    number: Mapped[int]
    status_code: Mapped[int | None]
    duration_ms: Mapped[int | None]
    error: Mapped[str | None]
