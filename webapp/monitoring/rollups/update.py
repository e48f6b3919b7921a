"""Turns new and changed rows into changes of the rollups, and stores those in small batches.

One cursor counts the rows of all sources, so whatever reads or moves it lifts the caller's scope.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from webapp import clock
from webapp.monitoring.rollups.change_cursor import (
    Cursor,
    read_changed,
    read_new,
    read_outdated,
    subjects_to_read,
)
from webapp.monitoring.rollups.measures import SUBJECTS, UNKNOWN_SOURCE, Measure, Subject
from webapp.queries.rollup_status import PROGRESS, SUBJECT_NUMBERS
from webapp.store.bulk import insert_rows, upsert
from webapp.store.database import execute_write, rows, transaction
from webapp.store.jobs import rest_after
from webapp.store.marks import read_mark
from webapp.store.models.base import Row
from webapp.store.models.operations import Mark
from webapp.store.models.receipts import Receipt
from webapp.store.models.rollups import CountedRow, Rollup
from webapp.store.scope import scoped

MONTH = 0
# The charts' grains in seconds, and how long each is kept. Every time zone's midnight falls on a quarter-hour.
CHART_GRAINS = {3600: timedelta(days=32), 900: timedelta(days=32), 300: timedelta(days=1)}
_FINEST = min(CHART_GRAINS)
# The overview's charts, which are of all sources together, and the measures that tell the sources apart.
BY_SOURCE: dict[int, Measure] = {
    Measure.CASES: Measure.SOURCE_CASES,
    Measure.RECEIPTS: Measure.SOURCE_RECEIPTS,
    Measure.DELIVERIES: Measure.SOURCE_DELIVERIES,
    Measure.DURATIONS: Measure.SOURCE_DURATIONS,
}
_BY_OWNER_ONLY = {Measure.ATTEMPTS, Measure.ANSWER_TIMES, Measure.ATTEMPT_ERRORS, Measure.SOURCE_DELIVERIES}
_BATCH_ROWS = 1000

Key = tuple[int, int, int, str, str]  # a rollup's grain, measure, start, owner and label


@dataclass
class RollupBatch:
    progress_before: Any
    cursors: dict[int, Cursor]
    is_behind: bool = False  # rows that would change the counts are left over
    has_more: bool = False  # rows are left to look at
    amounts: Counter[Key] = field(default_factory=Counter)
    recounted: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    counted_rows: list[dict[str, Any]] = field(default_factory=list)


def _cursors(progress: Any, now: datetime) -> dict[int, Cursor]:
    cursors = progress["places"] if progress else {}
    stored = {int(number): Cursor.model_validate(cursor).as_of(now) for number, cursor in cursors.items()}
    return {subject.number: stored.get(subject.number) or Cursor.at_start(now) for subject in SUBJECTS}


def has_uncounted_rows() -> bool:
    now = clock.now()
    return bool(subjects_to_read(_cursors(read_mark(PROGRESS), now), now))


@scoped(None)
def next_batch(limit: int) -> RollupBatch:
    """What the next `limit` rows of each subject would change. Only reads."""
    now, progress = clock.now(), read_mark(PROGRESS)
    batch = RollupBatch(progress, _cursors(progress, now))
    for subject in subjects_to_read(batch.cursors, now):
        cursor = batch.cursors[subject.number]
        # Changes first: one that comes after a new row was read then lies ahead of the cursor.
        changed, has_more = read_changed(subject, cursor, now, limit)
        new = read_new(subject, cursor, now, limit)
        batch.is_behind |= len(new) >= limit or len(changed) >= limit
        batch.has_more |= batch.is_behind or has_more
        _add(batch, subject, changed, new, now)
    return batch


def _add(
    batch: RollupBatch, subject: Subject, changed: Sequence[Any], new: Sequence[Any], now: datetime
) -> None:
    deltas: Counter[tuple[int, str, int, str]] = Counter()
    for row in changed:
        start, owner, entries = row.share
        deltas.subtract((start, owner, measure, label) for measure, label in entries)
        deltas.update(_count(subject, row, batch, is_new=False))
        batch.recounted[subject.number].append(row.id)
    deltas.update(delta for row in new for delta in _count(subject, row, batch, is_new=True))
    for delta, amount in deltas.items():
        for key in _keys(*delta, now):
            batch.amounts[key] += amount


def _count(subject: Subject, row: Any, batch: RollupBatch, is_new: bool) -> list[tuple[int, str, int, str]]:
    start, owner = int(row.created_at.timestamp()) // _FINEST * _FINEST, row.owner or UNKNOWN_SOURCE
    entries = [(int(measure), str(label)) for measure, label in subject.entries(row)]
    revocable = [entry for entry in entries if entry[0] != Measure.ANSWERS]
    if subject.may_change(row):
        batch.counted_rows.append(
            {
                "subject": subject.number,
                "row_id": row.id,
                "changed_at": row.changed_at or row.created_at,
                "share": [start, owner, revocable],
            }
        )
    return [(start, owner, *entry) for entry in (entries if is_new else revocable)]


def _keys(start: int, owner: str, measure: int, label: str, now: datetime) -> Iterator[Key]:
    if measure == Measure.SOURCE_DELIVERIES:  # its row's owner is the destination
        source, _, status = label.partition("/")
        owner, label = source, f"{owner}/{status}"
    charted = [(measure, owner)] if measure in _BY_OWNER_ONLY else []
    if not charted:
        yield MONTH, int(measure), _month_of(start // 86_400), owner, str(label)
    if measure in BY_SOURCE:
        charted.append((measure, ""))
        if owner and measure != Measure.DELIVERIES:
            charted.append((BY_SOURCE[measure], owner))
    for its_measure, its_owner in charted:
        for grain, kept_for in CHART_GRAINS.items():
            if start > (now - kept_for).timestamp():
                yield grain, int(its_measure), start // grain * grain, its_owner, str(label)


@lru_cache(maxsize=4096)
def _month_of(day: int) -> int:
    return int(datetime.fromtimestamp(day * 86_400, UTC).replace(day=1).timestamp())


@scoped(None)
def store_batch(batch: RollupBatch) -> bool:
    """Stores nothing, and says so, if another batch has been stored since this one was read."""
    cursors = {str(number): cursor.model_dump(mode="json") for number, cursor in batch.cursors.items()}
    progress = {"steps": (batch.progress_before or {}).get("steps", 0) + 1, "places": cursors}
    if batch.progress_before is None:
        advance = upsert(Mark).values(name=PROGRESS, value=progress).on_conflict_do_nothing()
    else:
        advance = sa.update(Mark).where(Mark.name == PROGRESS, Mark.value == batch.progress_before)
        advance = advance.values(value=progress)
    names = [column.name for column in Rollup.__table__.primary_key]
    amounts: list[dict[str, Any]] = [
        dict(zip(names, key, strict=True), amount=by) for key, by in batch.amounts.items() if by
    ]
    addition = upsert(Rollup)
    addition = addition.on_conflict_do_update(
        index_elements=names, set_={"amount": Rollup.amount + addition.excluded.amount}
    )
    with transaction() as session:
        if session.scalar(advance.returning(Mark.name)) is None:
            return False
        for number, row_ids in batch.recounted.items():
            for first in range(0, len(row_ids), _BATCH_ROWS):
                is_recounted = CountedRow.row_id.in_(row_ids[first : first + _BATCH_ROWS])
                execute_write(sa.delete(CountedRow).where(CountedRow.subject == number, is_recounted))
        insert_rows(CountedRow, batch.counted_rows)
        if amounts:
            session.connection().execute(addition, amounts)
        # An erased error text must not linger as the label of a zero.
        if lowered := [each for each in amounts if each["amount"] < 0 and each["measure"] == Measure.ERRORS]:
            by_key = (column == sa.bindparam(column.name) for column in Rollup.__table__.primary_key)
            session.connection().execute(sa.delete(Rollup).where(*by_key, Rollup.amount == 0), lowered)
    return True


@scoped(None)
def recount(subject: Subject, row_ids: Sequence[int]) -> None:
    """Counts these rows as they now stand, whenever they changed."""
    while True:
        now, progress = clock.now(), read_mark(PROGRESS)
        batch = RollupBatch(progress, _cursors(progress, now))
        _add(batch, subject, read_outdated(subject, subject.model.id.in_(row_ids)), (), now)
        if store_batch(batch):
            return


@scoped(None)
def take_back(model: type[Row], row_ids: Sequence[int]) -> None:
    """Subtracts rows that were deleted as mistakes. Pruned rows stay counted."""
    number = SUBJECT_NUMBERS[model]
    shares = sa.select(CountedRow.share).where(CountedRow.subject == number, CountedRow.row_id.in_(row_ids))
    while True:
        now, progress = clock.now(), read_mark(PROGRESS)
        batch = RollupBatch(progress, _cursors(progress, now))
        batch.recounted[number] += row_ids
        for ((start, owner, entries),) in rows(shares):
            batch.amounts.subtract(
                key for measure, label in entries for key in _keys(start, owner, measure, label, now)
            )
        if store_batch(batch):
            return


def catch_up() -> None:
    """Counts everything that is waiting. While callbacks pour in, it works a quarter of the time at most."""
    newest_receipt = sa.select(sa.func.max(Receipt.id))
    while True:
        started, newest = time.monotonic(), rows(newest_receipt)
        batch = next_batch(_BATCH_ROWS)
        is_stored = store_batch(batch)
        if is_stored and not batch.has_more:
            return
        intake_is_busy = rows(newest_receipt) != newest
        if rest_after(time.monotonic() - started if intake_is_busy else 0):
            return
