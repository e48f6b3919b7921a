"""Which cases a resubmission takes, and why it skips the others.

An order is about documents. Each document is stood for by its latest case, and is sent only while it has ended badly.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError
from sqlalchemy.orm import aliased

from webapp.providers import PROVIDERS
from webapp.queries.cases import CaseFilter
from webapp.queries.incidents import cases_of_incident
from webapp.queries.pagination import Condition
from webapp.queries.resubmissions import OPEN_STATUSES, RESUBMITTABLE, Skip, qualifies
from webapp.queries.sources import from_sources, sources_in_use
from webapp.store.database import db, snapshots
from webapp.store.models.cases import Case
from webapp.store.models.documents import ENDED_BADLY, Document, DocumentState, Work
from webapp.store.models.resubmissions import ChosenCase, Resubmission, WaitingCase
from webapp.store.models.submissions import Original, Submission
from webapp.store.query_plans import unindexed
from webapp.store.scope import scoped

MOST_COUNTED = 100_000

HAS_DOCUMENT = sa.or_(Submission.original_id.is_not(None), Submission.url.is_not(None))


@dataclass(frozen=True)
class Scope:
    """The cases that match a filter, and the documents that an order has chosen before."""

    matching: CaseFilter
    chosen_by: int | None = None
    sources: list[str] | None = None  # a stored order keeps to its author's, whoever counts or runs it

    @classmethod
    def of(cls, order: Resubmission) -> "Scope":
        return cls(CaseFilter.model_validate(order.filter), order.id, order.scope)

    def cases(self, *narrowing: Condition) -> Condition:
        """`narrowing` is for the plain matches alone, so that a wide filter does not list every case."""
        matching, allowed = self.matching, self._allowed()
        if matching.case_ids or matching.external_id:
            parts = [_latest_cases(*matching.conditions())]
        else:
            plain = sa.select(Case.id).where(*matching.conditions(), *narrowing, *allowed).limit(MOST_COUNTED)
            parts = [sa.select((plain.order_by(Case.created_at) if narrowing else plain).subquery().c.id)]
        if matching.reference:
            # A copy under another reference shares the case, which carries only the first one.
            of_copies = (
                sa.select(Work.case_id).join(Document).where(Document.reference.in_(matching.reference))
            )
            rest = CaseFilter.model_validate(
                matching.model_dump(exclude={"reference"}, exclude_defaults=True)
            )
            parts.append(sa.select(Case.id).where(Case.id.in_(of_copies), *rest.conditions()))
        if self.chosen_by:
            chosen = sa.select(ChosenCase.case_id).where(ChosenCase.resubmission_id == self.chosen_by)
            parts.append(_latest_cases(Case.id.in_(chosen)))
        return sa.and_(Case.id.in_(sa.union(*(part.correlate(None) for part in parts))), *allowed)

    def skip_reasons(self) -> sa.Select[Any]:
        """The `reason` of each case. A plain filter is read directly, so that the index of states can answer."""
        matching, reasons = self.matching, sa.select(skip_reason().label("reason")).select_from(Case)
        if matching.case_ids or matching.external_id or matching.reference or self.chosen_by:
            return reasons.where(self.cases())
        return reasons.where(*matching.conditions(), *self._allowed()).limit(MOST_COUNTED)

    def _allowed(self) -> list[Condition]:
        return [] if self.sources is None else [unindexed(from_sources(Case.source_id, self.sources))]

    def ready(self, most: int) -> sa.Select[Any, Any]:
        """The `id` and `source_id` of the cases that would be sent now, oldest first."""
        query = sa.select(Case.id, Case.source_id).where(self.cases(qualifies()), skip_reason().is_(None))
        return query.order_by(Case.created_at, Case.id).limit(most).correlate(None)


def _latest_cases(*conditions: Condition) -> sa.Select[Any]:
    """For each of these cases, the one that now stands for its document, if that is still owed a result."""
    is_owed = sa.and_(Work.id == Case.work_id, unindexed(Work.state.in_(ENDED_BADLY)))
    latest = sa.select(Work.case_id).where(is_owed).correlate(Case).scalar_subquery()
    return sa.select(sa.func.coalesce(latest, Case.id)).select_from(Case).where(*conditions)


def skip_reason() -> sa.ColumnElement[str | None]:
    """Why a case cannot be sent again now, or NULL."""
    usable = [
        each.id for each in sources_in_use() if PROVIDERS[each.provider].api and each.api_key is not None
    ]

    is_held = sa.or_(
        sa.exists().where(Submission.work_id == Case.work_id, unindexed(HAS_DOCUMENT)).correlate(Case),
        sa.exists().where(Original.case_id == Case.id).correlate(Case),
    )
    by_case = sa.case(
        (Case.state.not_in(RESUBMITTABLE), Skip.WRONG_STATE.value),
        (Case.replaced_by_id.is_not(None), Skip.REPLACED.value),
    )
    by_work = sa.case(
        (Work.state == DocumentState.COMPLETED, Skip.COMPLETED.value),
        (Work.state.not_in(ENDED_BADLY), Skip.UNDER_WAY.value),
        (Work.case_id != Case.id, Skip.REPLACED.value),
    )
    by_means = sa.case(
        (sa.exists().where(Submission.reserves_id == Case.id).correlate(Case), Skip.UNDER_WAY.value),
        (Case.source_id.not_in(usable), Skip.NO_API_KEY.value),
        (~is_held, Skip.NO_ORIGINAL.value),
    )
    its_work = sa.select(by_work).where(Work.id == Case.work_id).correlate(Case)
    return sa.func.coalesce(by_case, its_work.scalar_subquery(), by_means)


def _open_orders() -> list[Resubmission]:
    is_open = Resubmission.status.in_(OPEN_STATUSES)
    return sorted(snapshots(Resubmission, is_open), key=lambda order: order.run_at)


def cases_to_be_sent(
    orders: list[Resubmission] | None = None,
) -> Iterator[tuple[Resubmission, sa.Select[Any]]]:
    """Each open order, the soonest first, with the ids of the cases that it has yet to send."""
    for order in _open_orders() if orders is None else orders:
        if order.started_at:
            yield order, sa.select(WaitingCase.case_id).where(WaitingCase.resubmission_id == order.id)
            continue
        with suppress(ValidationError):  # such an order is set aside, and sends nothing
            yield order, sa.select(Scope.of(order).ready(order.max_documents).subquery().c.id)


def orders_of_case(case_id: int) -> list[Resubmission]:
    """The open orders that are going to send it."""
    return [order for order, ids in cases_to_be_sent() if _count(ids, Case.id == case_id)]


def orders_of_cases(case_ids: set[int]) -> list[tuple[Resubmission, int]]:
    """The open orders that are going to send any of them, and how many."""
    counted = (
        (order, len(case_ids.intersection(db.session.scalars(ids)))) for order, ids in cases_to_be_sent()
    )
    return [(order, count) for order, count in counted if count]


def orders_of_incident(incident_id: int) -> list[tuple[Resubmission, int]]:
    """The open orders that were made from the incident, or that are going to send any of its cases."""
    its_cases = cases_of_incident(incident_id)
    counted = (
        (order, _count(ids) if order.filter.get("incident") == incident_id else _count(ids, its_cases))
        for order, ids in cases_to_be_sent()
    )
    return [(order, count) for order, count in counted if count]


def _count(ids: sa.Select[Any], *conditions: Condition) -> int:
    return db.session.execute(
        sa.select(sa.func.count(Case.id)).where(Case.id.in_(ids), *conditions)
    ).scalar_one()


def is_ordered_again() -> Condition:
    """Whether an open order is going to send the `Document` again, even one that lies outside the caller's scope."""
    with scoped(None):
        orders = _open_orders()
    if not orders:
        return sa.false()
    case = aliased(Case)
    works = sa.select(case.work_id).where(case.work_id.is_not(None))
    taken = (
        unindexed(Document.work_id).in_(works.where(case.id.in_(ids))) for _, ids in cases_to_be_sent(orders)
    )
    return sa.and_(Document.work_state.in_(ENDED_BADLY), sa.or_(sa.false(), *taken))
