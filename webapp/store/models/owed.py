"""What is still owed to a destination. Every count, list, incident and redelivery asks here.

At one destination an event is the first of these that fits:

    waiting     a delivery of it is pending or being sent
    delivered   the latest delivery that succeeded or failed, succeeded
    dismissed   that delivery failed, and the event is not wanted or cannot be sent
    missed      that delivery failed
    canceled    every delivery was canceled

"Latest" is by when the delivery was made. A polled result and the callback that repeats it are one event.
The state is read from the deliveries and is not stored, so sending pays nothing for it. Each condition
below holds for one delivery per event and destination, so counting those deliveries counts events.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import column_property

from webapp.store.models.deliveries import Delivery, DeliveryStatus
from webapp.store.models.destinations import Destination, PauseCause
from webapp.store.models.events import Event
from webapp.store.query_plans import Condition, unindexed
from webapp.store.scope_rules import whole

BODY_GONE = "Its payload is no longer kept: it was pruned or erased."
RETIRED = "Its destination is retired."
# A delivery's error begins with one of these if an expression kept it from being sent.
FILTER_FAILED = "The filter failed on this event"
TRANSFORM_FAILED = "The transform failed on this event"

_OPEN = (DeliveryStatus.PENDING, DeliveryStatus.SENDING)
# They share the delivery's source and destination, so its own scope covers them.
_own, _twin, _other = whole(Event.__table__), whole(Event.__table__), whole(Delivery.__table__)


def _is_same_event(event: Any, other: Any) -> Condition:
    first_id = sa.func.coalesce(event.repeats_id, event.id)
    return sa.or_(other.id == first_id, other.repeats_id == first_id)


def _others(column: Any, *conditions: Condition) -> sa.Select[Any]:
    """Selects from the deliveries of the same event to the same destination."""
    joined = _own.join(_twin, _is_same_event(_own.c, _twin.c)).join(_other, _other.c.event_id == _twin.c.id)
    fits = sa.and_(_other.c.destination_id == Delivery.destination_id, *conditions)
    return (
        sa.select(column)
        .select_from(joined)
        .where(_own.c.id == Delivery.event_id, unindexed(fits))
        .correlate_except(_own, _twin, _other)
    )


def _has_other(condition: Condition) -> Condition:
    """Whether `_others` would find any. Counts ask this for each row, and the OR in that join takes far longer."""
    first_id = sa.func.coalesce(_own.c.repeats_id, _own.c.id)
    is_other = sa.and_(_other.c.id != Delivery.id, condition)

    def of_event(event_id: Any, *indexed: Condition) -> Condition:
        is_there = _other.c.destination_id == Delivery.destination_id
        return _exists(_other.c.event_id == event_id, is_there, *indexed, unindexed(is_other), among=_other)

    # Intake makes only an event's first delivery, so that one's others are in the small index of redeliveries.
    of_first = sa.case(
        (Delivery.run_id.is_(None), of_event(first_id, _other.c.run_id.is_not(None))),
        else_=of_event(first_id),
    )
    return of_first | _exists(_twin.c.repeats_id == first_id, unindexed(of_event(_twin.c.id)), among=_twin)


def _exists(*conditions: Condition, among: sa.FromClause) -> Condition:
    # Given an EXISTS, PostgreSQL also plans to answer for all rows at once, and may then do so.
    return (
        sa.select(among.c.id)
        .where(*conditions)
        .correlate_except(among)
        .limit(1)
        .scalar_subquery()
        .is_not(None)
    )


def _of_own_event(condition: Condition) -> Condition:
    return (
        sa.select(unindexed(condition))
        .where(_own.c.id == Delivery.event_id)
        .correlate_except(_own)
        .scalar_subquery()
    )


_OTHER_IS_OPEN = _other.c.status.in_(_OPEN)
_OTHER_ENDED_LATER = sa.and_(
    _other.c.id > Delivery.id, _other.c.status.in_([DeliveryStatus.DELIVERED, DeliveryStatus.FAILED])
)
# These two read `_own`, so they belong inside `_of_own_event`.
_IS_LAST_WORD = ~_has_other(_OTHER_IS_OPEN | _OTHER_ENDED_LATER)
_HAS_BODY = _own.c.body_id.is_not(None) | _exists(
    _is_same_event(_own.c, _twin.c), unindexed(_twin.c.body_id.is_not(None)), among=_twin
)
_destination = whole(Destination.__table__)
_RETIRED_IDS = (
    sa.select(_destination.c.id).where(_destination.c.pause_cause == PauseCause.RETIRED).correlate(None)
)
_IS_RETIRED = Delivery.destination_id.in_(_RETIRED_IDS)

# A literal, since the planners match a partial index before they see the parameters.
_HAS_FAILED = Delivery.status == sa.literal_column("'failed'")
# The condition of `ix_deliveries_unsettled`.
_IS_UNSETTLED = sa.and_(_HAS_FAILED, Delivery.dismissed_at.is_(None), Delivery.settled_at.is_(None))
STILL_MISSED = unindexed(~_IS_RETIRED & _of_own_event(_IS_LAST_WORD & _HAS_BODY))

IS_OPEN = Delivery.status.in_(_OPEN)
IS_MISSED = sa.and_(_IS_UNSETTLED, STILL_MISSED)
HAS_EXPRESSION_ERROR = Delivery.error.startswith(FILTER_FAILED) | Delivery.error.startswith(TRANSFORM_FAILED)
_IS_NOT_OWED = sa.or_(Delivery.dismissed_at.is_not(None), _IS_RETIRED, ~_HAS_BODY)
IS_DISMISSED = sa.and_(
    _HAS_FAILED, unindexed(Delivery.settled_at.is_(None) & _of_own_event(_IS_NOT_OWED & _IS_LAST_WORD))
)
# Intake makes only an event's first delivery, so one that is not from a redelivery has none before it.
IS_FIRST_IN_LINE = unindexed(
    Delivery.run_id.is_(None) | ~_of_own_event(_has_other(_OTHER_IS_OPEN & (_other.c.id < Delivery.id)))
)
IS_WAITING = sa.and_(IS_OPEN, IS_FIRST_IN_LINE)
# Failures that can never be missed again. Storing that takes them out of the index.
IS_SUPERSEDED = sa.and_(_IS_UNSETTLED, unindexed(_of_own_event(_has_other(_OTHER_ENDED_LATER))))
HAS_LOST_BODY = sa.and_(_IS_UNSETTLED, unindexed(~_of_own_event(_HAS_BODY)))


def may_be_missed_at(destination_ids: Sequence[int | sa.SQLColumnExpression[int]]) -> Condition:
    """The half of `IS_MISSED` that an index answers, given the destinations. `STILL_MISSED` is the other half."""
    return sa.and_(Delivery.destination_id.in_(destination_ids), _IS_UNSETTLED)


def missed_at(destination_id: int) -> Condition:
    return sa.and_(may_be_missed_at([destination_id]), STILL_MISSED)


def event_is_missed(destination_id: int) -> Condition:
    """A test of one `Event` at a time."""
    return _event_has_delivery(destination_id, IS_MISSED)


def event_is_waiting(destination_id: int) -> Condition:
    """A test of one `Event` at a time."""
    return _event_has_delivery(destination_id, IS_OPEN)


def _event_has_delivery(destination_id: int, condition: Condition) -> Condition:
    twin = Event.__table__.alias()
    return (
        sa.select(Delivery.id)
        .join_from(twin, Delivery, Delivery.event_id == twin.c.id)
        .where(_is_same_event(Event, twin.c))
        .where(unindexed(sa.and_(Delivery.destination_id == destination_id, condition)))
        .correlate(Event)
        .exists()
    )


def unsettled_failures_of(delivery_ids: Sequence[int]) -> sa.Select[Any]:
    """The ids of the failures that these deliveries were made to put right."""
    is_unsettled = sa.and_(
        _other.c.status == DeliveryStatus.FAILED, _other.c.dismissed_at.is_(None), _other.c.id < Delivery.id
    )
    return _others(_other.c.id, is_unsettled).where(Delivery.id.in_(delivery_ids)).correlate(None)


def _of_successor(column: Any) -> sa.ColumnElement[Any]:
    found = _others(column, _OTHER_IS_OPEN | _OTHER_ENDED_LATER)
    found = found.order_by(sa.case((_OTHER_IS_OPEN, 0), else_=1), _other.c.id.desc()).limit(1)
    has_ended_badly = Delivery.status.in_([DeliveryStatus.FAILED, DeliveryStatus.CANCELED])
    return sa.case((has_ended_badly, found.scalar_subquery()))


_WHY_DISMISSED = sa.func.coalesce(Delivery.dismissal, sa.case((_IS_RETIRED, RETIRED), else_=BODY_GONE))

for _name, _expression in {
    "missed": unindexed(IS_MISSED),
    "dismissal_reason": sa.case((IS_DISMISSED, _WHY_DISMISSED)),
    "successor_id": _of_successor(_other.c.id),
    "successor_status": _of_successor(_other.c.status),
}.items():
    sa.inspect(Delivery).add_property(_name, column_property(_expression))
