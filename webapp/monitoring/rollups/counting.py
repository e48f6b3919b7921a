"""Turns new and changed rows into changes of the rollups, and stores those in short steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from webapp import clock
from webapp.monitoring.rollups.following import Place, read_changed, read_new, with_news
from webapp.monitoring.rollups.subjects import SUBJECTS, UNKNOWN_SOURCE, Measure, Subject
from webapp.store.bulk import insert_rows, upsert
from webapp.store.database import change, transaction
from webapp.store.jobs import stopping
from webapp.store.marks import read_mark
from webapp.store.models.operations import Mark
from webapp.store.models.rollups import CountedRow, Rollup

PROGRESS = "rollup_progress"
MONTH = 0
# The charts' grains in seconds, and how long each is kept. Every time zone's midnight falls on a quarter-hour.
CHART_GRAINS = {3600: timedelta(days=32), 900: timedelta(days=32), 300: timedelta(days=1)}
_FINEST = min(CHART_GRAINS)
_CHARTED = {Measure.CASES, Measure.RECEIPTS, Measure.DELIVERIES, Measure.DURATIONS}
_STEP_ROWS = 2000

Key = tuple[int, int, int, str, str]  # a rollup's grain, measure, start, owner and label


@dataclass
class Step:
    progress_before: Any
    places: dict[int, Place]
    is_behind: bool = False  # rows that would change the counts are left over
    has_more: bool = False  # rows are left to look at
    amounts: Counter[Key] = field(default_factory=Counter)
    recounted: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    remembered: list[dict[str, Any]] = field(default_factory=list)


def _places(progress: Any, now: datetime) -> dict[int, Place]:
    stored = {int(number): Place.model_validate(place) for number, place in (progress or {}).items()}
    return {subject.number: stored.get(subject.number) or Place.at_start(now) for subject in SUBJECTS}


def has_news() -> bool:
    now = clock.now()
    return bool(with_news(_places(read_mark(PROGRESS), now), now))


def next_step(limit: int) -> Step:
    """What the next `limit` rows of each subject would change. Only reads."""
    now, progress = clock.now(), read_mark(PROGRESS)
    step = Step(progress, _places(progress, now))
    moves: Counter[tuple[int, str, int, str]] = Counter()
    for subject in with_news(step.places, now):
        place = step.places[subject.number]
        # Changes first: one that comes after a new row was read then lies ahead of the place.
        changed, has_more = read_changed(subject, place, now, limit)
        new = read_new(subject, place, now, limit)
        step.is_behind |= len(new) >= limit or len(changed) >= limit
        step.has_more |= step.is_behind or has_more
        for row in changed:
            start, owner, entries = row.share
            for measure, label in entries:
                moves[start, owner, measure, label] -= 1
            step.recounted[subject.number].append(row.id)
            moves.update(_count(subject, row, step, is_new=False))
        for row in new:
            moves.update(_count(subject, row, step, is_new=True))
    for move, amount in moves.items():
        for key in _keys(*move, now):
            step.amounts[key] += amount
    return step


def _count(subject: Subject, row: Any, step: Step, is_new: bool) -> list[tuple[int, str, int, str]]:
    start, owner = int(row.created_at.timestamp()) // _FINEST * _FINEST, row.owner or UNKNOWN_SOURCE
    entries = list(subject.entries(row))
    revocable = [entry for entry in entries if entry[0] != Measure.ANSWERS]
    if subject.may_change(row):
        step.remembered.append(
            {
                "subject": subject.number,
                "row_id": row.id,
                "changed_at": row.changed_at or row.created_at,
                "share": [start, owner, revocable],
            }
        )
    return [(start, owner, *entry) for entry in (entries if is_new else revocable)]


def _keys(start: int, owner: str, measure: int, label: str, now: datetime) -> Iterator[Key]:
    yield MONTH, int(measure), _month_of(start // 86_400), owner, str(label)
    if measure in _CHARTED:
        for grain, kept_for in CHART_GRAINS.items():
            if start > (now - kept_for).timestamp():
                yield grain, int(measure), start // grain * grain, "", str(label)


@lru_cache(maxsize=4096)
def _month_of(day: int) -> int:
    return int(datetime.fromtimestamp(day * 86_400, UTC).replace(day=1).timestamp())


def store_step(step: Step) -> None:
    """Stores nothing if another worker has moved on since the step was read."""
    progress = {str(number): place.model_dump(mode="json") for number, place in step.places.items()}
    if step.progress_before is None:
        advance = upsert(Mark).values(name=PROGRESS, value=progress).on_conflict_do_nothing()
    else:
        advance = sa.update(Mark).where(Mark.name == PROGRESS, Mark.value == step.progress_before)
        advance = advance.values(value=progress)
    names = [column.name for column in Rollup.__table__.primary_key]
    amounts = [dict(zip(names, key, strict=True), amount=by) for key, by in step.amounts.items() if by]
    addition = upsert(Rollup)
    addition = addition.on_conflict_do_update(
        index_elements=names, set_={"amount": Rollup.amount + addition.excluded.amount}
    )
    with transaction() as session:
        if session.scalar(advance.returning(Mark.name)) is None:
            return
        for number, row_ids in step.recounted.items():
            for first in range(0, len(row_ids), _STEP_ROWS):
                among = CountedRow.row_id.in_(row_ids[first : first + _STEP_ROWS])
                change(sa.delete(CountedRow).where(CountedRow.subject == number, among))
        insert_rows(CountedRow, step.remembered)
        if amounts:
            session.connection().execute(addition, amounts)
        # An erased error text must not linger as the label of a zero.
        for grain, measure, start in {key[:3] for key, by in step.amounts.items() if by < 0}:
            if measure == Measure.ERRORS:
                period = (Rollup.grain == grain, Rollup.measure == measure, Rollup.start == start)
                change(sa.delete(Rollup).where(*period, Rollup.amount == 0))


def catch_up() -> None:
    """Counts everything that is waiting. Call it after inserting history, or leave that to the worker."""
    while True:
        step = next_step(_STEP_ROWS)
        store_step(step)
        if not step.has_more or stopping().is_set():
            return
