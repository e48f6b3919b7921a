"""Records what a poll found, and decides when the next is due."""

from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from webapp import clock
from webapp.documents import retries
from webapp.documents.poll_schedule import schedule_case
from webapp.documents.results import result_of
from webapp.intake.catalog import Catalog, catalog
from webapp.intake.events import record_events
from webapp.intake.new_events import NewEvent
from webapp.providers.api import Account, Api, ApiError, KeyRefused, Link, Status, UnknownCase
from webapp.providers.facts import CaseState, Fact
from webapp.store.database import db, find, require_transaction
from webapp.store.leases import Lease
from webapp.store.models.cases import Case
from webapp.store.models.erasures import ProviderDeletion
from webapp.store.models.events import Origin
from webapp.store.models.polls import Poll, PollProblem, PollSchedule
from webapp.store.models.results import ResultStatus
from webapp.store.models.submissions import Submission
from webapp.text import masked

STATUS_EVENT = "status"  # the type of an event for which the provider documents no callback


@dataclass(frozen=True)
class PollRequest:
    """The state of the case and its source when the provider was asked."""

    case_id: int
    external_id: str
    state_event_id: int | None
    is_history: bool
    failures: int
    source_id: int
    source_name: str
    source_version: int
    key_was_refused: bool
    api: Api
    account: Account
    asked_at: datetime


def record_status(
    lease: Lease[PollSchedule], request: PollRequest, status: Status, link: Link | None
) -> Poll:
    known = catalog(lock=True)
    case, schedule, poll = _begin(lease, request)
    poll.provider_status, poll.stage = masked(status.raw), masked(status.stage, 100)
    is_history, now = schedule.is_history, clock.now()
    if _has_changed(case, schedule, request, status):
        _record_event(case, poll, request, status, link, known, forward=not is_history)
        case = find(Case, case.id)
        schedule_case([case])
    if status.score is not None and status.score != case.score:
        case.score, case.updated_at = status.score, now
    _settle_result(case, link, is_history)

    schedule.provider_status, schedule.denials = poll.provider_status, 0
    schedule.is_history = is_history and status.final
    if schedule.problem is PollProblem.UNKNOWN_CASE:
        schedule.problem = schedule.problem_at = None
    if status.final:
        schedule.due_at = None
        if is_history and poll.event_id and case.state is not CaseState.COMPLETED:
            case.handled_at = now  # last year's failures need nobody's attention
    elif case.finished_at:
        _retry(case, schedule, now)  # its callback was ahead of the status call
    else:
        schedule.failures = 0
        if schedule.quiet_since < request.asked_at:
            schedule.quiet_polls += 1
        schedule.due_at = now + retries.after_quiet_poll(
            case.source.reconcile_after_seconds, schedule.quiet_polls
        )
        _mark_if_stuck(schedule, now)
    return poll


def record_failure(lease: Lease[PollSchedule], request: PollRequest, error: ApiError) -> Poll:
    case, schedule, poll = _begin(lease, request)
    poll.error, now = masked(str(error)), clock.now()
    if isinstance(error, KeyRefused):
        return poll  # it stays due, and the whole source waits
    if not isinstance(error, UnknownCase):
        _retry(case, schedule, now)
        return poll

    schedule.denials += 1
    schedule.due_at = now + retries.after_quiet_poll(
        case.source.reconcile_after_seconds, schedule.denials - 1
    )
    is_expected = schedule.is_history or _was_deleted_on_request(case)
    if is_expected or case.finished_at or schedule.denials >= retries.MOST_DENIALS:
        schedule.due_at = None
        if not case.finished_at and schedule.problem is not PollProblem.UNKNOWN_CASE:
            schedule.problem, schedule.problem_at = PollProblem.UNKNOWN_CASE, now
            if is_expected:
                case.handled_at = case.updated_at = now
    return poll


def _was_deleted_on_request(case: Case) -> bool:
    deleted_at = sa.select(ProviderDeletion.deleted_at).where(ProviderDeletion.case_id == case.id)
    return db.session.scalar(deleted_at) is not None


def _begin(lease: Lease[PollSchedule], request: PollRequest) -> tuple[Case, PollSchedule, Poll]:
    require_transaction(retried=True)
    case = find(Case, request.case_id, lock=True)
    schedule = lease.row()
    schedule_case([case])  # includes any callback that arrived during the call
    schedule.is_asked = False
    poll = Poll(case_id=case.id, source_id=case.source_id)
    db.session.add(poll)
    return case, schedule, poll


def _has_changed(case: Case, schedule: PollSchedule, request: PollRequest, status: Status) -> bool:
    if case.finished_at:
        return status.final and status.state is not case.state
    if status.final:
        return True
    is_outdated = case.state_event_id != request.state_event_id
    return not is_outdated and masked(status.raw) not in (case.provider_status, schedule.provider_status)


def _record_event(
    case: Case,
    poll: Poll,
    request: PollRequest,
    status: Status,
    link: Link | None,
    known: Catalog,
    forward: bool,
) -> None:
    db.session.flush()
    # Callbacks may give whole seconds. With a fraction, `queued` would outrank a `running` of the same second.
    moment = request.asked_at if status.final else request.asked_at.replace(microsecond=0)
    if request.api.operations and status.operation is None:
        submitted = sa.select(Submission.operation).where(Submission.case_id == case.id)
        status = replace(status, operation=db.session.scalar(submitted.limit(1)))
    callback = request.api.callback_for(request.external_id, status, moment, title=case.title, link=link)

    def record(fact: Fact, body: bytes | None) -> int | None:
        source = known.sources[request.source_name]
        new_event = NewEvent(source, fact, Origin.RECONCILED, moment, body, case_id=case.id, forward=forward)
        (recorded,) = record_events([new_event], known)
        return recorded.event_id if recorded.is_new else None

    if callback:
        poll.event_id = record(callback.fact, callback.body)
        if poll.event_id and status.final and forward and not case.finished_at:
            poll.missed_callback_at = request.asked_at
    if poll.event_id is None:
        # Also for a status that repeats. Padded, since the greater id wins within one second.
        fact = Fact(
            external_id=f"poll-{poll.id:012d}",
            type=STATUS_EVENT,
            case_id=request.external_id,
            state=status.state,
            final=status.final,
            status=status.raw,
            error=status.error,
        )
        poll.event_id = record(fact, None)


def _settle_result(case: Case, link: Link | None, is_history: bool) -> None:
    result = result_of(case.id, lock=True) if link or is_history else None
    if result is None or result.status is not ResultStatus.PENDING:
        return
    if link:
        result.link = {"url": link.url, "filename": link.filename}
    else:
        result.is_history = True


def _retry(case: Case, schedule: PollSchedule, now: datetime) -> None:
    schedule.failures += 1
    schedule.due_at = now + retries.after_failed_poll(case.source.reconcile_after_seconds, schedule.failures)
    if not case.finished_at:
        _mark_if_stuck(schedule, now)
    elif schedule.failures >= retries.LEAST_TRIES:
        schedule.due_at = None  # only its score is missing


def _mark_if_stuck(schedule: PollSchedule, now: datetime) -> None:
    quiet_for = now - schedule.quiet_since
    if quiet_for >= retries.STUCK_AFTER and schedule.problem is None and not schedule.is_history:
        schedule.problem, schedule.problem_at = PollProblem.STUCK, now
    if quiet_for >= retries.GIVE_UP_AFTER and schedule.quiet_polls + schedule.failures >= retries.LEAST_TRIES:
        schedule.due_at = None
