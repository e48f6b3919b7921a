"""How sources and destinations are doing at this moment."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from webapp.queries.destinations import missed_count, waiting_count, waiting_since
from webapp.store.database import db, rows
from webapp.store.models.destinations import Destination
from webapp.store.models.receipts import Outcome, Receipt, Rejection, Worth
from webapp.store.models.redeliveries import Redelivery
from webapp.store.models.resubmissions import Resubmission
from webapp.store.models.sources import Source

_WAITING = (waiting_count(), waiting_since())
_BACKLOGS = sa.select(Destination, missed_count(), *_WAITING).order_by(Destination.name)


def _latest_authentic(name: Any) -> sa.Select[Receipt]:
    """A duplicate or an unreadable callback counts too: it shows that the provider reaches Casehook."""
    # Given "=", PostgreSQL would walk back through every source's receipts to reach those of a quiet one.
    latest = sa.select(Receipt).where(
        Receipt.source_name.between(name, name), Receipt.outcome != Outcome.REJECTED
    )
    return latest.order_by(Receipt.source_name.desc(), Receipt.created_at.desc()).limit(1)


def last_callbacks() -> dict[str, datetime | None]:
    """When each source's latest authentic callback arrived, by the source's name."""
    latest = _latest_authentic(Source.name).with_only_columns(Receipt.created_at)
    return dict(rows(sa.select(Source.name, latest.scalar_subquery())))


def last_callback_receipts(source_ids: Collection[int]) -> dict[str, Receipt]:
    """Each source's latest authentic callback, by the source's name."""
    latest = _latest_authentic(Source.name).with_only_columns(Receipt.id).correlate(Source)
    ids = sa.select(latest.scalar_subquery()).where(Source.id.in_(source_ids))
    return {
        each.source_name: each for each in db.session.scalars(sa.select(Receipt).where(Receipt.id.in_(ids)))
    }


def last_signed_rejections(source_ids: Collection[int]) -> dict[int, int]:
    """The id of that receipt or 0, by source. Unsigned requests say nothing about a source: anyone may send those."""
    newest = sa.select(sa.func.max(Rejection.receipt_id)).where(Rejection.pool == Source.id)
    signed = [
        newest.where(Rejection.worth == int(each)).scalar_subquery() for each in Worth if each != Worth.JUNK
    ]
    found = rows(sa.select(Source.id, *signed).where(Source.id.in_(source_ids)))
    return {source_id: max(filter(None, ids), default=0) for source_id, *ids in found}


@dataclass(frozen=True)
class Backlog:
    """The events that are still owed to a destination. Each count is at most `COUNT_CAP + 1`."""

    destination: Destination
    missed: int
    waiting: int
    oldest_at: datetime | None  # when the oldest delivery that waits was made


def backlogs() -> list[Backlog]:
    return [Backlog(*row) for row in db.session.execute(_BACKLOGS.execution_options(populate_existing=True))]


def backlog_of(destination: Destination, missed: int) -> Backlog:
    """For a caller that has counted the missed events already."""
    (waiting,) = rows(sa.select(*_WAITING).select_from(Destination).where(Destination.id == destination.id))
    return Backlog(destination, missed, *waiting)


@dataclass(frozen=True)
class ScheduledWork:
    """A redelivery or resubmission that is scheduled or under way."""

    order: Redelivery | Resubmission
    due_at: datetime | None


def plans(limit: int) -> list[ScheduledWork]:
    """Those under way first, then the soonest."""
    redeliveries = sa.select(Redelivery).where(Redelivery.status.in_(["scheduled", "running"]))
    resubmissions = sa.select(Resubmission).where(Resubmission.status.in_(["scheduled", "running", "held"]))
    redeliveries = redeliveries.order_by(Redelivery.status, Redelivery.next_run_at).limit(limit)
    resubmissions = resubmissions.order_by(Resubmission.run_at).limit(limit)
    found = [ScheduledWork(each, each.next_run_at) for each in db.session.scalars(redeliveries)]
    found += [ScheduledWork(each, each.run_at) for each in db.session.scalars(resubmissions)]
    found.sort(key=lambda plan: (plan.order.status == "scheduled", plan.due_at or plan.order.created_at))
    return found[:limit]
