"""The one definition of a document's state, and the stored copies that make it quick to filter and sum.

A transaction that changes a submission or a case works out the state of its work again, just before it commits.
Changes made through the ORM are noticed here. After any other write, call `mark_changed` or `mark_cases_changed`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import PassiveFlag, Session
from sqlalchemy.orm.attributes import get_history

from webapp.providers.facts import CaseState
from webapp.store.bulk import update_rows
from webapp.store.database import db, execute_write, require_transaction, rows
from webapp.store.models.cases import Case
from webapp.store.models.documents import Document, DocumentState, Work
from webapp.store.models.submissions import Submission, SubmissionStatus

_CHANGED = "changed_work"  # in `session.info`
_BATCH = 500

_CASE_COLUMNS = ("id", "work_id", "created_at", "state", "finished_at", "has_result", "score")
_SUBMISSION_COLUMNS = (
    "id",
    "work_id",
    "created_at",
    "updated_at",
    "status",
    "canceled",
    "billed_at",
    "case_id",
    "replaces_id",
)
_CASES = sa.select(*(getattr(Case, name) for name in _CASE_COLUMNS))
_SUBMISSIONS = sa.select(*(getattr(Submission, name) for name in _SUBMISSION_COLUMNS))


@dataclass
class Tries:
    """The submissions and cases of one work, oldest first. A duplicate's earlier case is among them."""

    submissions: list[Any] = field(default_factory=list)
    cases: list[Any] = field(default_factory=list)

    @property
    def completed_case_id(self) -> int | None:
        """Of several, one whose result is kept."""
        completed = [(case.has_result, case.id) for case in self.cases if case.state is CaseState.COMPLETED]
        return max(completed)[1] if completed else None

    @property
    def open_case_id(self) -> int | None:
        return max((case.id for case in self.cases if case.finished_at is None), default=None)

    def latest_with(self, status: SubmissionStatus) -> int | None:
        return max((each.id for each in self.submissions if each.status is status), default=None)


@dataclass(frozen=True)
class WorkState:
    state: DocumentState
    case_id: int | None
    submission_id: int | None = None


def state_of(tries: Tries) -> WorkState | None:
    """The first rule that matches wins. None if every try has been pruned.

    `queries.documents` adds one thing: a document is also waiting while a resubmission is going to take it.
    """
    latest_case = tries.cases[-1] if tries.cases else None
    case_id = tries.open_case_id or (latest_case.id if latest_case else None)
    if completed := tries.completed_case_id:
        return WorkState(DocumentState.COMPLETED, completed)
    if unconfirmed := tries.latest_with(SubmissionStatus.UNCONFIRMED):
        return WorkState(DocumentState.UNCONFIRMED, case_id, unconfirmed)
    if tries.open_case_id:
        return WorkState(DocumentState.PROCESSING, case_id)
    if queued := tries.latest_with(SubmissionStatus.QUEUED):
        return WorkState(DocumentState.WAITING, case_id, queued)

    refusals = [
        (each.updated_at or each.created_at, each.id, each.canceled)
        for each in tries.submissions
        if _ended_without_a_case(each)
    ]
    if refusals and (latest_case is None or max(refusals)[0] > latest_case.created_at):
        _, submission_id, canceled = max(refusals)
        return WorkState(DocumentState.CANCELED if canceled else DocumentState.FAILED, case_id, submission_id)
    if latest_case is None:
        return None
    ending = latest_case.state if latest_case.state.is_outcome else CaseState.FAILED
    return WorkState(DocumentState(ending), case_id)


def _ended_without_a_case(submission: Any) -> bool:
    if submission.status is SubmissionStatus.DUPLICATE:
        return submission.case_id is None
    # A resubmission that was taken back leaves the document as it found it.
    return submission.status is SubmissionStatus.FAILED and not (
        submission.canceled and submission.replaces_id
    )


def lock_works(work_ids: Collection[int | None]) -> list[int]:
    """The ids of those that exist."""
    require_transaction()
    locking = sa.select(Work.id).where(Work.id.in_(work_ids)).order_by(Work.id)
    return [row.id for row in rows(locking.with_for_update(key_share=True))]


def locked_tries(work_ids: Collection[int]) -> dict[int, Tries]:
    """Locks before it reads, so that of two transactions about one work the second sees what the first did."""
    db.session.flush()
    found = {work_id: Tries() for work_id in lock_works(work_ids)}
    works_of_case: defaultdict[int, set[int]] = defaultdict(set)
    for submission in rows(_SUBMISSIONS.where(Submission.work_id.in_(found)).order_by(Submission.id)):
        found[submission.work_id].submissions.append(submission)
        if submission.case_id:
            works_of_case[submission.case_id].add(submission.work_id)
    cases = _CASES.where(Case.work_id.in_(found)).union(_CASES.where(Case.id.in_(works_of_case)))
    for case in sorted(rows(cases), key=lambda case: case.id):
        for work_id in (works_of_case[case.id] | {case.work_id}) & found.keys():
            found[work_id].cases.append(case)
    return found


def mark_changed(work_ids: Iterable[int | None]) -> None:
    db.session.info.setdefault(_CHANGED, set()).update(filter(None, work_ids))


def mark_cases_changed(cases: Iterable[Any]) -> None:
    """Each has an `id` and a `work_id`. It costs nothing for cases that belong to no document."""
    if of_documents := {case.id: case.work_id for case in cases if case.work_id}:
        # A duplicate may name a case that was made for other work.
        naming = rows(sa.select(Submission.work_id).where(Submission.case_id.in_(of_documents)))
        mark_changed([*of_documents.values(), *(row.work_id for row in naming)])


def _differs(row: Case | Submission, columns: Sequence[str]) -> bool:
    return any(get_history(row, name, PassiveFlag.PASSIVE_NO_INITIALIZE).has_changes() for name in columns)


@sa.event.listens_for(db.session, "after_flush")
def _notice_changes(session: Session, _: object) -> None:
    written = [*session.new, *session.dirty]
    mark_changed(
        row.work_id for row in written if isinstance(row, Submission) and _differs(row, _SUBMISSION_COLUMNS)
    )
    mark_changed(row.work_id for row in session.new if isinstance(row, Document))
    mark_cases_changed([row for row in written if isinstance(row, Case) and _differs(row, _CASE_COLUMNS)])


@sa.event.listens_for(db.session, "before_commit")
def _store_states(session: Session) -> None:
    session.flush()
    changed = sorted(session.info.pop(_CHANGED, ()))
    for start in range(0, len(changed), _BATCH):
        states = {
            key: state_of(tries) for key, tries in locked_tries(changed[start : start + _BATCH]).items()
        }
        update_rows(Work, [{"id": key, **asdict(state)} for key, state in states.items() if state])
        _copy_to_documents(list(states))


def _copy_to_documents(work_ids: Sequence[int]) -> None:
    its_work = Work.id == Document.work_id
    state = sa.select(Work.state).where(its_work).scalar_subquery()
    score = sa.select(Case.score).join_from(Work, Work.case).where(its_work).scalar_subquery()
    differs = (Document.work_state != state) | Document.score.is_distinct_from(score)
    outdated = sa.update(Document).where(Document.work_id.in_(work_ids), differs)
    execute_write(outdated.values(work_state=state, score=score))


@sa.event.listens_for(db.session, "after_soft_rollback")
def _forget_changes(session: Session, _: object) -> None:
    session.info.pop(_CHANGED, None)
