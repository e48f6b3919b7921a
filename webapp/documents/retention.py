"""What restoring, pruning and erasing mean for documents, their submissions and resubmissions."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from pydantic import ValidationError
from sqlalchemy.orm import aliased

from webapp import clock
from webapp.documents.submissions import originals, outcomes
from webapp.providers.facts import CaseState
from webapp.queries.cases import CaseFilter
from webapp.queries.pagination import Condition
from webapp.queries.resubmissions import OPEN_STATUSES, qualifies
from webapp.queries.sources import from_sources
from webapp.store.database import db, execute_write, transaction
from webapp.store.document_state import lock_works, mark_changed
from webapp.store.models.cases import Case
from webapp.store.models.documents import Document, Work
from webapp.store.models.resubmissions import ChosenCase, Resubmission, ResubmissionStatus, WaitingCase
from webapp.store.models.submissions import Original, Submission, SubmissionStatus
from webapp.store.query_plans import unindexed
from webapp.store.search import search_text

_UNSETTLED = Submission.status.in_([SubmissionStatus.QUEUED, SubmissionStatus.UNCONFIRMED])
_IS_OPEN = Resubmission.status.in_(OPEN_STATUSES)


def hold_after_restore() -> tuple[int, int]:
    """Says how many submissions became unconfirmed, and how many orders are held."""
    is_queued = Submission.status == SubmissionStatus.QUEUED
    queued = (
        sa.update(Submission)
        .where(is_queued)
        .values(
            status=SubmissionStatus.UNCONFIRMED,
            error="It was queued when the backup was taken, and may have been sent since.",
            updated_at=clock.now(),
            due_at=None,
        )
    )
    with transaction() as session:
        mark_changed(session.scalars(sa.select(Submission.work_id).where(is_queued)))
        return execute_write(queued), execute_write(
            sa.update(Resubmission).where(_IS_OPEN).values(status=ResubmissionStatus.HELD)
        )


def needed_cases() -> Condition:
    """The cases that an open order may yet send, or is watching. Never NULL, so it can be negated."""
    scheduled = db.session.execute(
        sa.select(Resubmission.filter, Resubmission.scope).where(_IS_OPEN, Resubmission.started_at.is_(None))
    )
    filters = [
        _may_be_chosen(stored)
        & (sa.true() if scope is None else unindexed(from_sources(Case.source_id, scope)))
        for stored, scope in scheduled.all()
    ]
    watched = sa.select(Submission.case_id).join(Resubmission, Resubmission.id == Submission.resubmission_id)
    chosen = aliased(Case)
    chosen_work = (
        sa.select(chosen.work_id)
        .join(ChosenCase, ChosenCase.case_id == chosen.id)
        .join(Resubmission, Resubmission.id == ChosenCase.resubmission_id)
    )
    needed = sa.or_(
        Case.work_id.in_(chosen_work.where(_IS_OPEN).correlate(None)),
        Case.id.in_(sa.select(WaitingCase.case_id).correlate(None)),
        Case.id.in_(sa.select(Submission.replaces_id).where(_UNSETTLED).correlate(None)),
        Case.id.in_(watched.where(_IS_OPEN).correlate(None)),
        *filters,
    )
    return sa.func.coalesce(needed, sa.false(), type_=sa.Boolean)


def _may_be_chosen(stored_filter: object) -> Condition:
    try:
        return sa.and_(qualifies(), *CaseFilter.model_validate(stored_filter).conditions())
    except ValidationError:  # its order is set aside, and might mean any of them
        return qualifies()


def document_needs_case(before: datetime) -> Condition:
    """Without its completed case, a document would look failed and could be paid for twice. So that goes last."""
    other = aliased(Case)
    has_other_tries = sa.exists().where(
        other.work_id == Case.work_id, unindexed(other.state != CaseState.COMPLETED)
    )
    # A case that has been replaced is pruned before its successor, so it cannot also wait for it.
    goes_last = sa.and_(
        Case.state == CaseState.COMPLETED, Case.replaced_by_id.is_(None), has_other_tries.correlate(Case)
    )
    return sa.and_(Case.work_id.is_not(None), _work_is_in_use(Case.work_id, before) | goes_last)


def _work_is_in_use(work_id: sa.SQLColumnExpression[int | None], before: datetime) -> Condition:
    other = aliased(Submission)
    is_live = other.status.in_([SubmissionStatus.QUEUED, SubmissionStatus.UNCONFIRMED]) | (
        other.created_at >= before
    )
    return sa.or_(
        sa.exists().where(other.work_id == work_id, unindexed(is_live)).correlate_except(other),
        sa.exists()
        .where(Document.work_id == work_id, unindexed(Document.created_at >= before))
        .correlate_except(Document),
    )


def _case_is_spared(case_id: sa.SQLColumnExpression[int | None], before: datetime) -> Condition:
    is_recent = sa.or_(Case.finished_at.is_(None), Case.finished_at >= before)
    return sa.exists().where(Case.id == case_id, sa.or_(is_recent, needed_cases())).correlate_except(Case)


def remove_scores(case_ids: Sequence[int]) -> None:
    """Clears the copies of these cases' scores. A document can outlive its case while another try is spared."""
    shown_by = db.session.scalars(sa.select(Work.id).where(Work.case_id.in_(case_ids))).all()
    if shown_by:
        has_copy = Document.work_id.in_(lock_works(shown_by)), unindexed(Document.score.is_not(None))
        execute_write(sa.update(Document).where(*has_copy).values(score=None))


def prune_originals(before: datetime, limit: int) -> int:
    """Deletes up to `limit` files whose submissions and cases all ended before `before`."""
    in_use = sa.exists().where(
        Submission.original_id == Original.id,
        sa.or_(_UNSETTLED, Submission.created_at >= before, _case_is_spared(Submission.case_id, before)),
    )
    old = sa.select(Original.id).where(
        Original.created_at < before, ~in_use, ~_case_is_spared(Original.case_id, before)
    )
    return _delete_originals(old.limit(limit))


def prune_submissions(before: datetime, limit: int) -> int:
    """Deletes up to `limit` each of ended submissions, ended orders, and the originals and work that they leave."""
    of_open_order = sa.exists().where(Resubmission.id == Submission.resubmission_id, _IS_OPEN)
    ended = sa.select(Submission.id).where(
        Submission.created_at < before,
        ~_UNSETTLED,
        ~of_open_order,
        ~_work_is_in_use(Submission.work_id, before),
        ~_case_is_spared(Submission.case_id, before),
    )
    orders = sa.select(Resubmission.id).where(
        Resubmission.created_at < before, Resubmission.finished_at < before
    )
    unused = sa.select(Original.id).where(
        Original.created_at < before,
        Original.case_id.is_(None),
        ~sa.exists().where(Submission.original_id == Original.id),
    )
    ended_ids = db.session.scalars(ended.limit(limit)).all()
    count = (
        execute_write(sa.delete(Submission).where(Submission.id.in_(ended_ids), ~_UNSETTLED))
        if ended_ids
        else 0
    )
    if order_ids := db.session.scalars(orders.limit(limit)).all():
        count += execute_write(sa.delete(Resubmission).where(Resubmission.id.in_(order_ids)))
    return count + _delete_originals(unused.limit(limit)) + _delete_unused_work(before, limit)


def _delete_unused_work(before: datetime, limit: int) -> int:
    """Its documents go with it."""
    is_unused = (
        Work.created_at < before,
        ~sa.exists().where(Submission.work_id == Work.id),
        ~sa.exists().where(Case.work_id == Work.id),
        ~_work_is_in_use(Work.id, before),
    )
    ids = db.session.scalars(sa.select(Work.id).where(*is_unused).limit(limit)).all()
    return execute_write(sa.delete(Work).where(Work.id.in_(ids), *is_unused)) if ids else 0


def _delete_originals(query: sa.Select[int]) -> int:
    ids = db.session.scalars(query).all()
    return originals.delete(ids) if ids else 0


def erase_submissions(case_ids: Sequence[int], work_ids: Sequence[int] = ()) -> None:
    """Removes the originals of these cases and this work, and the names in their documents and submissions.

    A resubmission shares its original with the case that it replaces, so erasing either takes the file from both.
    """
    with transaction() as session:
        works = {
            *work_ids,
            *session.scalars(sa.select(Submission.work_id).where(Submission.case_id.in_(case_ids))),
            *session.scalars(sa.select(Case.work_id).where(Case.id.in_(case_ids))),
        } - {None}
        made_no_case = sa.and_(Submission.work_id.in_(works), unindexed(Submission.case_id.is_(None)))
        query = (
            sa.select(Submission)
            .where(sa.or_(Submission.case_id.in_(case_ids), made_no_case))
            .order_by(Submission.id)
        )
        original_ids = list(session.scalars(sa.select(Original.id).where(Original.case_id.in_(case_ids))))
        for submission in session.scalars(query.with_for_update(key_share=True, of=Submission)).all():
            original_ids += [submission.original_id] if submission.original_id else []
            submission.filename = submission.reference = submission.error = submission.sha256 = None
            submission.url = submission.shown_url = submission.parameters = submission.shown_parameters = None
            if submission.status is SubmissionStatus.QUEUED and not submission.billed_at:
                outcomes.cancel(submission, "Not sent: the document was erased.")
        originals.delete(original_ids)
        if works:
            _erase_documents(works)


def _erase_documents(work_ids: set[int | None]) -> None:
    lock_works(work_ids)
    unnamed = {"path": None, "folder": None, "reference": None, "search_text": search_text()}
    execute_write(sa.update(Document).where(Document.work_id.in_(work_ids)).values(unnamed))
    # While another case's submission holds the hash, the same bytes must still be known as paid for.
    is_known = sa.exists().where(Submission.work_id == Work.id, unindexed(Submission.sha256.is_not(None)))
    execute_write(
        sa.update(Work).where(Work.id.in_(work_ids), ~is_known).values(sha256=None, parameters=None)
    )
