"""Counts the cases of a resubmission, and finds what to send for each."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from webapp.queries.resubmissions import Forecast, Skip
from webapp.queries.resubmittable import HAS_DOCUMENT, MOST_COUNTED, Scope
from webapp.store.database import db, find, rows
from webapp.store.models.cases import Case
from webapp.store.models.submissions import Original, Submission

MAX_DOCUMENTS = 10_000


@dataclass(frozen=True)
class CaseSelection:
    cases: list[tuple[int, int]]  # the id of each, and of its source; oldest first
    skipped: dict[str, int]
    chosen: list[int]  # these cases and those past the cap, since the cap can be raised

    def forecast(self) -> Forecast:
        return Forecast(matched=len(self.cases), skipped_by_reason=self.skipped)


@dataclass(frozen=True)
class Recipe:
    """What was sent for a case's document, or has been supplied for it."""

    filename: str | None
    operation: str | None
    parameters: dict[str, Any] | None
    original: Original | None
    url: str | None = None


def select_cases(scope: Scope, most: int) -> CaseSelection:
    reasons = scope.skip_reasons().subquery()
    word = sa.func.coalesce(reasons.c.reason, Skip.OVER_CAP.value).label("word")
    counts = Counter(dict(rows(sa.select(word, sa.func.count()).group_by("word"))))
    if not counts[Skip.OVER_CAP.value] and counts.total() < MOST_COUNTED:
        return CaseSelection([], dict(counts), [])

    ready = [(row.id, row.source_id) for row in rows(scope.ready(MAX_DOCUMENTS))]
    counts[Skip.OVER_CAP.value] -= len(ready[:most])
    return CaseSelection(ready[:most], dict(+counts), [case_id for case_id, _ in ready])


def recipe_for(case: Case) -> Recipe | None:
    """Holds no document where the one that was sent is no longer kept."""
    if case.work_id is None:
        return None
    supplied = db.session.scalar(sa.select(Original).where(Original.case_id == case.id).limit(1))
    if supplied:
        return Recipe(supplied.filename, supplied.operation, supplied.parameters, supplied)
    sent = sa.select(Submission).where(Submission.work_id == case.work_id)
    best = db.session.scalar(sent.order_by(HAS_DOCUMENT.desc(), Submission.id.desc()).limit(1))
    if best is None:
        return None
    original = find(Original, best.original_id) if best.original_id else None
    return Recipe(best.filename, best.operation, best.parameters, original, best.url)
