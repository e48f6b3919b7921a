from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.store.header_compression import unpack
from webapp.store.models.base import Row, index, refers_to
from webapp.store.models.destinations import Destination
from webapp.store.models.events import Event

URL_KEY = ":url"  # in a packed request; no header can have this name


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELED = "canceled"


class AttemptOutcome(StrEnum):
    SENDING = "sending"
    DELIVERED = "delivered"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


def _queue_index(name: str, where: str) -> sa.Index:
    return index(
        "destination_id", "next_attempt_at", "id", name=name, where=f"next_attempt_at IS NOT NULL AND {where}"
    )


def _line_index(name: str, where: str) -> sa.Index:
    is_open = f"finished_at IS NULL AND case_id IS NOT NULL AND {where}"
    return index("case_id", "destination_id", "position", "id", name=name, where=is_open)


class Delivery(Row):
    """Inserted in bulk, so every column that intake leaves out is nullable or has a server default."""

    __tablename__ = "deliveries"
    __table_args__ = (
        index("created_at"),
        index("event_id", "destination_id"),
        index("destination_id", "created_at", "id", name="ix_deliveries_destination_id_created_at"),
        index("event_id", "destination_id", name="ix_deliveries_repeated", where="run_id IS NOT NULL"),
        # Failures lie scattered among all deliveries. With the columns after `id`, a count reads no rows.
        index(
            "status",
            "created_at",
            "id",
            "destination_id",
            "event_id",
            "settled_at",
            name="ix_deliveries_status_created_at",
        ),
        index("finished_at", where="finished_at IS NOT NULL"),
        # With the status among its columns, SQLite prefers it to the indexes by destination and by status.
        index(
            *("destination_id", "status", "created_at", "id", "event_id", "run_id"),
            name="ix_deliveries_unsettled",
            where="status = 'failed' AND dismissed_at IS NULL AND settled_at IS NULL",
        ),
        _queue_index("ix_deliveries_live", "run_id IS NULL"),
        _queue_index("ix_deliveries_redelivered", "run_id IS NOT NULL"),
        _line_index("ix_deliveries_live_line", "run_id IS NULL"),
        _line_index("ix_deliveries_redelivered_line", "run_id IS NOT NULL"),
        index("redelivery_id", "created_at", where="redelivery_id IS NOT NULL"),
        index("run_id", "status", where="run_id IS NOT NULL"),
    )

    event_id: Mapped[int] = refers_to("events", "CASCADE")
    destination_id: Mapped[int] = refers_to("destinations")
    case_id: Mapped[int | None]  # the event's, for keeping a case's deliveries in order
    redelivery_id: Mapped[int | None]
    run_id: Mapped[int | None]
    rate_per_second: Mapped[float | None]  # its run's rate
    status: Mapped[DeliveryStatus]
    attempt_count: Mapped[int] = mapped_column(server_default="0", default=0)
    # The attempts that count against the retry delays. A probe does not.
    attempts_used: Mapped[int] = mapped_column(server_default="0", default=0)
    next_attempt_at: Mapped[datetime | None]  # set only while pending
    # Its first attempt waits for the case's result, and becomes due when that is stored.
    awaits_result: Mapped[bool] = mapped_column(server_default=sa.false(), default=False)
    # It waits for an older event of its case: see `delivery.case_order`.
    awaits_turn: Mapped[bool] = mapped_column(server_default=sa.false(), default=False)
    position: Mapped[int] = mapped_column(server_default="0", default=0)  # see `delivery.case_order`
    error: Mapped[str | None]  # of the latest attempt
    reason: Mapped[str | None]  # why it is canceled. Set while sending, it cancels the retry.
    finished_at: Mapped[datetime | None]
    # Set on a failed delivery whose event is not wanted. `dismissed_by` is None where Casehook decided that.
    dismissed_at: Mapped[datetime | None]
    dismissed_by: Mapped[str | None]
    dismissal: Mapped[str | None]
    # Set on a failed delivery some time after a later one has ended.
    settled_at: Mapped[datetime | None]

    if TYPE_CHECKING:  # `models.owed` maps these, which are worked out whenever a delivery is loaded
        missed: Mapped[bool]
        dismissal_reason: Mapped[str | None]
        # For one that failed or was canceled: another of its event that waits, or else the latest that ended.
        successor_id: Mapped[int | None]
        successor_status: Mapped[DeliveryStatus | None]

    event: Mapped[Event] = relationship()
    destination: Mapped[Destination] = relationship(lazy="selectin")


class Attempt(Row):
    """`created_at` is when it began. The request's body is the event's, unless `request_body` is set."""

    __tablename__ = "attempts"
    __table_args__ = (
        index("delivery_id"),
        index(
            "created_at",
            name="ix_attempts_unpruned",
            where="packed_request IS NOT NULL OR packed_response IS NOT NULL OR response_body IS NOT NULL",
        ),
    )

    delivery_id: Mapped[int] = refers_to("deliveries", "CASCADE")
    number: Mapped[int]
    outcome: Mapped[AttemptOutcome] = mapped_column(default=AttemptOutcome.SENDING)
    status_code: Mapped[int | None]
    duration_ms: Mapped[int | None]
    error: Mapped[str | None]
    packed_request: Mapped[bytes | None]
    request_body: Mapped[str | None]  # what a transform gave, masked and bounded
    packed_response: Mapped[bytes | None]
    response_body: Mapped[str | None]

    @property
    def url(self) -> str | None:
        return unpack(self.packed_request).get(URL_KEY)

    @property
    def request_headers(self) -> dict[str, str]:
        return {name: value for name, value in unpack(self.packed_request).items() if name != URL_KEY}

    @property
    def response_headers(self) -> dict[str, str]:
        return unpack(self.packed_response)
