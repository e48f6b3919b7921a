"""How sources and destinations are doing at this moment."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from webapp.queries.paging import COUNT_CAP
from webapp.store.database import db, rows
from webapp.store.models.deliveries import Delivery
from webapp.store.models.destinations import Destination
from webapp.store.models.receipts import Outcome, Receipt
from webapp.store.models.sources import Source


def last_callbacks() -> dict[str, datetime | None]:
    """When each source's latest authentic callback arrived, by the source's name."""
    latest = sa.select(Receipt.created_at).where(
        Receipt.source_name == Source.name, Receipt.outcome != Outcome.REJECTED
    )
    latest = latest.order_by(Receipt.created_at.desc()).limit(1)
    return dict(rows(sa.select(Source.name, latest.scalar_subquery())))


@dataclass(frozen=True)
class Backlog:
    destination: Destination
    waiting: int  # at most `cap + 1`
    oldest_at: datetime | None  # when the oldest delivery that waits was made


def backlogs(cap: int | None = COUNT_CAP) -> list[Backlog]:
    def backlog(destination: Destination) -> Backlog:
        waiting = sa.select(Delivery.created_at).where(
            Delivery.destination_id == destination.id, Delivery.next_attempt_at.is_not(None)
        )
        first = waiting.order_by(Delivery.next_attempt_at).limit(cap and cap + 1).subquery()
        return Backlog(destination, *rows(sa.select(sa.func.count(), sa.func.min(first.c.created_at)))[0])

    return [backlog(each) for each in db.session.scalars(sa.select(Destination).order_by(Destination.name))]
