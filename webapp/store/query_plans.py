"""Steers the query planners to the right index."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from webapp.store.database import db, is_sqlite
from webapp.store.models.base import Row
from webapp.store.models.events import Event
from webapp.store.scope import scoped
from webapp.store.scope_rules import current_reach

Condition = sa.ColumnElement[bool]

_ROWS_LOOKED_AT = (100, 20_000)
_FEW_EVENTS = 20_000
_FEW_OWNERS = 50


def unindexed(expression: sa.SQLColumnExpression[Any]) -> sa.ColumnElement[Any]:
    """The same number, text or condition, in a form for which neither database uses an index.

    Use it where the planner would pick an index that holds most of the table, or walk the table in id order.
    A condition that would be NULL becomes false, and its parts are tested in the order given.
    """
    value: sa.ColumnElement[Any] = expression.label(None).element
    if isinstance(value.type, sa.Integer):
        return value + 0
    if isinstance(value.type, sa.String):
        return value.concat("")
    return sa.case((value, 1), else_=0) == 1


def unindexed_on_sqlite(expression: sa.SQLColumnExpression[Any]) -> Any:
    """For where PostgreSQL chooses well by its statistics. It takes an `unindexed` condition to match few rows."""
    return unindexed(expression) if is_sqlite() else expression


@scoped(None)  # what counts is how many rows an index gives, and not how many the caller may see
def led_by_narrowest(model: type[Row], indexed: Iterable[Condition]) -> list[Condition]:
    """Counts each indexed condition's rows, and leaves only the narrowest its index.

    SQLite knows only averages, so it cannot tell a rare state from a common one.
    """
    conditions = list(indexed)
    for cap in _ROWS_LOOKED_AT if len(conditions) > 1 else ():
        counts = [count_up_to(model, [condition], cap) for condition in conditions]
        if min(counts) < cap:
            leader = conditions.pop(counts.index(min(counts)))
            return [leader, *map(unindexed, conditions)]
    return conditions


def led_by_scope(model: type[Row]) -> list[Condition]:
    """The scope, if any, in a form that an index by source can answer. It changes the plan, and never the result."""
    reach, columns = current_reach(), model.__table__.c
    if reach is None:
        return []
    if "source_name" in columns:
        return [columns.source_name.in_(reach.source_names)]
    if "source_id" in columns:
        return [columns.source_id.in_(reach.source_ids)]
    # With many events, walking the newest rows finds the scope's own sooner than sorting them all.
    if "event_id" in columns and count_up_to(Event, led_by_scope(Event), _FEW_EVENTS) < _FEW_EVENTS:
        return [columns.event_id.in_(sa.select(Event.id).where(*led_by_scope(Event)).correlate(None))]
    return []


def owners_in_scope(column: InstrumentedAttribute[Any]) -> list[Condition]:
    """A condition for each source or destination that the scope reaches, unless they are many."""
    reach = current_reach()
    owners = getattr(reach, f"{column.key}s") if reach else []
    return [column == each for each in owners] if len(owners) <= _FEW_OWNERS else []


@scoped(None)  # any later time is a valid bound, and this one is found by the index alone
def last_stored_at(model: type[Row], conditions: Iterable[Condition]) -> datetime | None:
    """When the newest row that meets any of them was stored. Each needs an index that ends in that time."""
    looks = [sa.select(sa.func.max(model.created_at)).where(each).scalar_subquery() for each in conditions]
    times = db.session.execute(sa.select(*looks)).one() if looks else ()
    return max(filter(None, times), default=None)


def count_up_to(
    model: type[Row],
    conditions: Iterable[Condition],
    cap: int | None,
    order: Iterable[sa.ColumnElement[Any]] = (),
) -> int:
    matches = sa.select(sa.literal(1)).select_from(model).where(*conditions).order_by(*order).limit(cap)
    return db.session.execute(sa.select(sa.func.count()).select_from(matches.subquery())).scalar_one()
