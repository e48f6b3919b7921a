"""What each kind of row adds to the rollups."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from webapp.providers.facts import CaseState, Reason
from webapp.queries.case_errors import error_label
from webapp.queries.rollup_status import CHANGED_AT, SUBJECT_NUMBERS
from webapp.store.models.base import Row
from webapp.store.models.cases import Case
from webapp.store.models.deliveries import Attempt, AttemptOutcome, Delivery, DeliveryStatus
from webapp.store.models.destinations import Destination
from webapp.store.models.events import Event
from webapp.store.models.polls import Poll, PollSchedule
from webapp.store.models.receipts import Outcome, Receipt
from webapp.store.models.rollups import Measure as Measure
from webapp.store.models.sources import Source
from webapp.store.query_plans import unindexed

UNKNOWN_SOURCE = ""
STEPS_PER_DOUBLING = 4
_LONGEST_ATTEMPT = timedelta(minutes=10)  # twice the longest timeout


Entry = tuple[int, str]  # a measure and a label


@dataclass(frozen=True)
class Subject:
    model: type[Row]
    columns: tuple[Any, ...]  # one is labelled `owner`
    entries: Callable[[Any], Iterator[Entry]]
    may_change: Callable[[Any], bool] = lambda row: False
    # For rows that are stored before their outcome is known. Counting waits at the first that is not ready.
    is_ready: Callable[[Any, datetime], bool] = lambda row, now: True

    @property
    def number(self) -> int:
        return SUBJECT_NUMBERS[self.model]

    @property
    def changed_at(self) -> InstrumentedAttribute[Any] | None:
        return CHANGED_AT.get(self.model)


def _source_name(condition: sa.ColumnElement[bool]) -> sa.Label[str]:
    # A subquery, since SQLite might start a join from the small table, and lose the order of ids.
    return sa.select(Source.name).where(condition).scalar_subquery().label("owner")


def _step_of(duration: float) -> str:
    return str(round(math.log2(max(1, duration)) * STEPS_PER_DOUBLING))


def _case_entries(case: Any) -> Iterator[Entry]:
    yield Measure.CASES, case.state
    if case.finished_at is None:
        yield Measure.OPEN_CASES, ""
    if case.is_history:
        yield Measure.REMARKS, "imported"
    if case.replaced_by_id:
        yield Measure.REMARKS, "replaced"
    if case.state is CaseState.FAILED:
        yield Measure.ERRORS, error_label(case)
    if case.state is CaseState.COMPLETED:
        if case.score is not None and 0 <= case.score <= 100:
            yield Measure.SCORES, str(round(case.score))
        # Of imported history, and of a case whose first news was its last, the duration is not known.
        if case.finished_at and case.finished_at > case.started_at and not case.is_history:
            seconds = (case.finished_at - case.started_at).total_seconds()
            yield Measure.DURATIONS, _step_of(seconds)


def _receipt_entries(receipt: Any) -> Iterator[Entry]:
    yield Measure.RECEIPTS, receipt.outcome
    if receipt.recovered_from and receipt.outcome is Outcome.ACCEPTED:
        yield Measure.REPAIRS, "recovered"
    if reason := receipt.recovered_from or receipt.reason:
        is_authentic = reason in (Reason.NOT_JSON, Reason.MISSING_FIELD)
        yield Measure.ANSWERS, f"{Outcome.UNREADABLE if is_authentic else Outcome.REJECTED}:{reason}"
    else:
        yield Measure.ANSWERS, f"{receipt.outcome}:"


def _delivery_entries(delivery: Any) -> Iterator[Entry]:
    status = DeliveryStatus.PENDING if delivery.status is DeliveryStatus.SENDING else delivery.status
    yield Measure.DELIVERIES, status
    yield Measure.SOURCE_DELIVERIES, f"{delivery.source}/{status}"  # stored with the source as its owner


def _attempt_entries(attempt: Any) -> Iterator[Entry]:
    """An interrupted attempt says nothing about its destination."""
    if attempt.outcome in (AttemptOutcome.DELIVERED, AttemptOutcome.FAILED):
        yield Measure.ATTEMPTS, attempt.outcome
    if attempt.outcome is AttemptOutcome.FAILED and attempt.error:
        yield Measure.ATTEMPT_ERRORS, attempt.error
    if attempt.status_code and attempt.duration_ms is not None:
        yield Measure.ANSWER_TIMES, _step_of(attempt.duration_ms)


def _attempt_has_ended(attempt: Any, now: datetime) -> bool:
    return attempt.outcome is not AttemptOutcome.SENDING or attempt.created_at < now - _LONGEST_ATTEMPT


def _poll_entries(poll: Any) -> Iterator[Entry]:
    if poll.missed_callback_at:
        yield Measure.REPAIRS, "polled"


_SOURCE_OF_DELIVERY = (
    sa.select(Event.source_id).where(Event.id == Delivery.event_id).correlate(Delivery).scalar_subquery()
)

SUBJECTS = (
    Subject(
        Case,
        (
            _source_name(Source.id == Case.source_id),
            *(Case.state, Case.error, Case.provider_status, Case.score, Case.started_at, Case.finished_at),
            Case.replaced_by_id,
            sa.select(PollSchedule.is_history)
            .where(PollSchedule.case_id == Case.id)
            .scalar_subquery()
            .label("is_history"),
        ),
        _case_entries,
        lambda case: True,
    ),
    Subject(
        Receipt,
        (
            _source_name(Source.name == Receipt.source_name),
            *(Receipt.outcome, Receipt.reason, Receipt.recovered_from),
        ),
        _receipt_entries,
        lambda receipt: receipt.outcome is not Outcome.ACCEPTED,  # a changed mapping can recover a duplicate
    ),
    Subject(
        Delivery,
        (
            sa.select(Destination.name)
            .where(Destination.id == Delivery.destination_id)
            .scalar_subquery()
            .label("owner"),
            Delivery.status,
            sa.select(Source.name).where(Source.id == _SOURCE_OF_DELIVERY).scalar_subquery().label("source"),
        ),
        _delivery_entries,
        lambda delivery: delivery.status in (DeliveryStatus.PENDING, DeliveryStatus.SENDING),
    ),
    Subject(Poll, (_source_name(Source.id == Poll.source_id), Poll.missed_callback_at), _poll_entries),
    Subject(
        Attempt,
        (
            sa.select(Destination.name)
            .join_from(Delivery, Destination, Destination.id == unindexed(Delivery.destination_id))
            .where(Delivery.id == Attempt.delivery_id)
            .scalar_subquery()
            .label("owner"),
            *(Attempt.outcome, Attempt.status_code, Attempt.duration_ms, Attempt.error),
        ),
        _attempt_entries,
        is_ready=_attempt_has_ended,
    ),
)
