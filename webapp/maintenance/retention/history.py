"""The records themselves. A case is deleted with all its rows, or not at all."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

import sqlalchemy as sa

from webapp.delivery.feed.cursors import note_pruning
from webapp.delivery.redeliveries.keep_rules import needed_events
from webapp.documents.results import remove_results
from webapp.documents.retention import document_needs_case, needed_cases, prune_submissions, remove_scores
from webapp.intake import rejections
from webapp.maintenance.retention.batches import drain, has, sweep
from webapp.maintenance.retention.payloads import delete_bodies, empty_receipts
from webapp.queries.pagination import Condition
from webapp.queries.rollup_status import is_counted
from webapp.store.database import execute_write
from webapp.store.models.alerts import Alert
from webapp.store.models.base import Row
from webapp.store.models.cases import Case, Note
from webapp.store.models.deliveries import Delivery
from webapp.store.models.erasures import ProviderDeletion
from webapp.store.models.events import Event
from webapp.store.models.incidents import Incident, Outage
from webapp.store.models.polls import CaseImport, Poll
from webapp.store.models.receipts import Receipt, ReceiptEvent
from webapp.store.models.redeliveries import Redelivery, RedeliveryRun
from webapp.store.models.results import Result
from webapp.store.models.submissions import Submission, SubmissionStatus

_REPLACED = Case.__table__.alias("replaced")


def prune_history(before: datetime) -> int:
    count = 0
    # A case waits for the one that it replaces, so a chain takes a pass for each link.
    while deleted := sweep(Case, before, partial(_case_rule, before), _delete_cases):
        count += deleted
    count += sweep(Event, before, partial(_lone_event_rule, before), _delete_lone_events)
    count += sweep(Receipt, before, _lone_receipt_rule, _delete_lone_receipts)
    count += drain(prune_submissions, before)
    for model, conditions in _ended_records(before):
        count += sweep(model, before, conditions.copy, partial(delete_rows, model))
    return count


def delete_rows(model: type[Row], ids: Sequence[int]) -> None:
    execute_write(sa.delete(model).where(model.id.in_(ids)))


def _case_rule(before: datetime) -> Iterator[Condition]:
    yield Case.finished_at.is_not(None)
    yield is_counted(Case)
    yield ~has(Poll, Poll.case_id == Case.id, ~is_counted(Poll))
    yield ~has(Event, Event.case_id == Case.id, _event_is_spared(before))
    yield ~has(Note, Note.case_id == Case.id, Note.created_at >= before)
    yield ~has(Result, Result.case_id == Case.id, Result.due_at.is_not(None) | (Result.kept_at >= before))
    is_unsettled = Submission.status.in_([SubmissionStatus.QUEUED, SubmissionStatus.UNCONFIRMED])
    yield ~has(Submission, Submission.case_id == Case.id, is_unsettled | (Submission.created_at >= before))
    # Without its successor, a failed case would look as if it had never been sent again, and could be paid for twice.
    yield ~sa.exists().where(_REPLACED.c.replaced_by_id == Case.id).correlate(Case)
    yield ~document_needs_case(before)
    yield ~needed_cases()
    yield ~has(ProviderDeletion, ProviderDeletion.case_id == Case.id, ProviderDeletion.deleted_at.is_(None))


def _event_is_spared(before: datetime) -> Condition:
    delivery_is_spared = sa.or_(
        Delivery.finished_at.is_(None),
        Delivery.finished_at >= before,
        ~is_counted(Delivery),
        # A run counts its deliveries until it ends.
        has(RedeliveryRun, RedeliveryRun.id == Delivery.run_id, RedeliveryRun.finished_at.is_(None)),
    )
    receipt_is_spared = (Receipt.created_at >= before) | ~is_counted(Receipt)
    batch_is_spared = has(Receipt, Receipt.id == ReceiptEvent.receipt_id, receipt_is_spared)
    return sa.or_(
        Event.created_at >= before,
        has(Receipt, Receipt.event_id == Event.id, receipt_is_spared),
        has(ReceiptEvent, ReceiptEvent.event_id == Event.id, batch_is_spared),
        has(Delivery, Delivery.event_id == Event.id, delivery_is_spared),
        needed_events(),
    )


def _delete_cases(ids: Sequence[int]) -> None:
    remove_results(ids)
    _delete_events(Event.case_id.in_(ids))
    remove_scores(ids)
    delete_rows(Case, ids)


def _lone_event_rule(before: datetime) -> Iterator[Condition]:
    yield Event.case_id.is_(None)
    yield ~_event_is_spared(before)


def _delete_lone_events(ids: Sequence[int]) -> None:
    _delete_events(Event.id.in_(ids))


def _delete_events(chosen: Condition) -> None:
    """Their receipts, deliveries and attempts follow by cascade. A split request's receipt waits for its last event."""
    note_pruning(chosen)
    delete_bodies(Event, chosen)
    ids = sa.select(Event.id).where(chosen)
    delete_bodies(Receipt, Receipt.event_id.in_(ids))
    empty_receipts(Receipt.id.in_(sa.select(ReceiptEvent.receipt_id).where(ReceiptEvent.event_id.in_(ids))))
    execute_write(sa.delete(Event).where(chosen))


def _lone_receipt_rule() -> Iterator[Condition]:
    yield Receipt.event_id.is_(None)
    yield ~sa.exists().where(ReceiptEvent.receipt_id == Receipt.id).correlate(Receipt)
    yield is_counted(Receipt)


def _delete_lone_receipts(ids: Sequence[int]) -> None:
    rejections.withdraw(ids)
    delete_bodies(Receipt, Receipt.id.in_(ids))
    delete_rows(Receipt, ids)


def _ended_records(before: datetime) -> list[tuple[type[Row], list[Condition]]]:
    is_latest_run = has(
        Redelivery, Redelivery.id == RedeliveryRun.redelivery_id, Redelivery.latest_run_id == RedeliveryRun.id
    )
    run_is_shown = is_latest_run | sa.exists().where(Delivery.run_id == RedeliveryRun.id)
    order_is_shown = sa.exists().where(Delivery.redelivery_id == Redelivery.id)
    # An incident's alerts say which channels have been told of it, and must be told of its end.
    incident_goes_on = sa.exists().where(Incident.id == Alert.incident_id, Incident.owes_all_clear)
    return [
        (Redelivery, [Redelivery.finished_at < before, ~order_is_shown]),
        (RedeliveryRun, [RedeliveryRun.finished_at < before, ~run_is_shown]),
        (Incident, [Incident.resolved_at < before, ~Incident.owes_all_clear]),
        (Alert, [Alert.next_attempt_at.is_(None), ~incident_goes_on]),
        (Outage, []),
        (CaseImport, []),
    ]
