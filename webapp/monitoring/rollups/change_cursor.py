"""Finds the rows that are new or have changed since they were counted. Only reads.

Neither ids nor times commit in order. So an id that was skipped is looked for again, and changes are read twice:
at once, and a minute later.
"""

from collections import namedtuple
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import takewhile
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from webapp.monitoring.rollups.measures import SUBJECTS, Subject
from webapp.store.database import rows
from webapp.store.models.rollups import CountedRow

_REREAD_AFTER = timedelta(minutes=1)
_GAPS_CLOSE_AFTER = timedelta(minutes=10)
_MAX_GAPS = 100

Gap = tuple[int, int, datetime]  # its first and last id, and when it was noticed


class Cursor(BaseModel):
    """How far one subject has been counted."""

    last_id: int = 0
    gaps: list[Gap] = []
    changes_read_to: datetime
    changes_reread_to: datetime

    @classmethod
    def at_start(cls, now: datetime) -> "Cursor":
        return cls(changes_read_to=now, changes_reread_to=now - _REREAD_AFTER)

    def as_of(self, now: datetime) -> "Cursor":
        """After the clock was set back, new changes lie behind the cursor. Reading one twice does no harm."""
        if self.changes_read_to > now + _REREAD_AFTER / 2:
            self.changes_read_to = self.changes_reread_to = now - _GAPS_CLOSE_AFTER
        return self


def subjects_to_read(cursors: dict[int, Cursor], now: datetime) -> list[Subject]:
    """The subjects that are worth reading, found by one statement."""
    values: dict[str, Any] = {"now": now, "reread_until": now - _REREAD_AFTER}
    for number, cursor in cursors.items():
        values[f"id_{number}"] = cursor.last_id
        values[f"read_{number}"], values[f"reread_{number}"] = (
            cursor.changes_read_to,
            cursor.changes_reread_to,
        )
    return [
        subject
        for subject, has_changed in zip(SUBJECTS, rows(_change_checks(), **values)[0], strict=True)
        if has_changed or _gap_has_filled(subject, cursors[subject.number].gaps, now)
    ]


@cache
def _change_checks() -> sa.Executable:
    def checks(subject: Subject) -> Iterator[sa.ColumnElement[bool]]:
        # With `max`, PostgreSQL goes to the index whatever it guesses about the bounds.
        newest = sa.select(sa.func.max(subject.model.id)).scalar_subquery()
        yield newest > sa.bindparam(f"id_{subject.number}", type_=sa.BigInteger)
        if (changed_at := subject.changed_at) is not None:
            for cursor, limit in (("read", "now"), ("reread", "reread_until")):
                latest = sa.select(sa.func.max(changed_at)).where(changed_at <= sa.bindparam(limit))
                yield latest.scalar_subquery() > sa.bindparam(f"{cursor}_{subject.number}")

    return sa.select(*(sa.or_(*checks(subject)) for subject in SUBJECTS))


def _gap_has_filled(subject: Subject, gaps: Sequence[Gap], now: datetime) -> bool:
    gaps = _still_open(gaps, now)
    return bool(gaps and rows(sa.select(subject.model.id).where(_in_gaps(subject, gaps)).limit(1)))


def _still_open(gaps: Sequence[Gap], now: datetime) -> list[Gap]:
    return [gap for gap in gaps if gap[2] > now - _GAPS_CLOSE_AFTER][-_MAX_GAPS:]


def _in_gaps(subject: Subject, gaps: Sequence[Gap]) -> sa.ColumnElement[bool]:
    return sa.or_(*(subject.model.id.between(first, last) for first, last, _ in gaps))


def _select_rows(subject: Subject) -> sa.Select[Any]:
    changed_at = subject.model.created_at if subject.changed_at is None else subject.changed_at
    return sa.select(
        subject.model.id, subject.model.created_at, changed_at.label("changed_at"), *subject.columns
    )


def _read(query: sa.Select[Any]) -> list[Any]:
    """As named tuples: counting reads each row's fields a dozen times, and SQLAlchemy's rows are slow at that."""
    found = rows(query)
    return list(map(_tuple_type(found[0]._fields)._make, found)) if found else []


@cache
def _tuple_type(fields: tuple[str, ...]) -> Any:
    return namedtuple("Counted", fields)


def read_new(subject: Subject, cursor: Cursor, now: datetime, limit: int) -> list[Any]:
    """Rows that were never counted. Moves `cursor` past them."""
    query, open_gaps = (
        _select_rows(subject).order_by(subject.model.id).limit(limit),
        _still_open(cursor.gaps, now),
    )
    late = _read(query.where(_in_gaps(subject, open_gaps))) if open_gaps else []
    late = [row for row in late if subject.is_ready(row, now)]
    newer = _read(query.where(subject.model.id > cursor.last_id))
    fresh = list(takewhile(lambda row: subject.is_ready(row, now), newer))
    if fresh:
        open_gaps.append((cursor.last_id + 1, fresh[-1].id, now))
        cursor.last_id = fresh[-1].id
    found = [*late, *fresh]
    ids = [row.id for row in found]
    cursor.gaps = _still_open([part for gap in open_gaps for part in _remaining_gaps(gap, ids)], now)
    return found


def _remaining_gaps(gap: Gap, ids: Sequence[int]) -> Iterator[Gap]:
    first, last, noticed_at = gap
    for row_id in ids:
        if first <= row_id <= last:
            if row_id > first:
                yield first, row_id - 1, noticed_at
            first = row_id + 1
    if first <= last:
        yield first, last, noticed_at


def read_changed(subject: Subject, cursor: Cursor, now: datetime, limit: int) -> tuple[list[Any], bool]:
    """Counted rows that have changed since, each with its old `share`, and whether more may follow. Moves `cursor`."""
    if subject.changed_at is None:
        return [], False
    recent, cursor.changes_read_to, read = _changed_between(subject, cursor.changes_read_to, now, limit)
    late, cursor.changes_reread_to, reread = _changed_between(
        subject, cursor.changes_reread_to, now - _REREAD_AFTER, limit
    )
    return list({row.id: row for row in (*recent, *late)}.values()), max(read, reread) >= limit


def _changed_between(
    subject: Subject, start: datetime, end: datetime, limit: int
) -> tuple[Sequence[Any], datetime, int]:
    """The rows, the time that was reached, and how many rows were looked at."""
    changed_at: Any = subject.changed_at
    times = sa.select(changed_at.label("at")).where(changed_at > start, changed_at <= end)
    ((stop, looked_at),) = rows(
        sa.select(sa.func.max(times.order_by(changed_at).limit(limit).subquery().c.at), sa.func.count())
    )
    if not looked_at:
        return [], start, 0
    return read_outdated(subject, changed_at > start, changed_at <= stop), stop, looked_at


def read_outdated(subject: Subject, *conditions: sa.ColumnElement[bool]) -> Sequence[Any]:
    """Those among these rows that have changed since they were counted, each with its old `share`."""
    counted = sa.select().where(CountedRow.subject == subject.number, CountedRow.row_id == subject.model.id)
    query = _select_rows(subject).add_columns(counted.add_columns(CountedRow.share).label("share"))
    differs = counted.add_columns(CountedRow.changed_at).scalar_subquery() != subject.changed_at
    return _read(query.where(*conditions, differs))
