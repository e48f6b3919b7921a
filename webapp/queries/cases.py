from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated

import sqlalchemy as sa
from pydantic import AliasPath, Field, StringConstraints

from webapp.inputs import Id, LongText, Moment, Text
from webapp.providers.facts import CaseState
from webapp.queries.case_errors import has_error_label, label_column
from webapp.queries.incidents import cases_of_incident
from webapp.queries.pagination import COUNT_CAP, AnyOf, Condition, FlagNames, Item, ListFilter
from webapp.queries.sources import from_sources, source_ids
from webapp.store.database import rows
from webapp.store.models.cases import Case, case_key
from webapp.store.models.results import Result
from webapp.store.query_plans import owners_in_scope


class CaseItem(Item):
    id: int
    source: str = Field(validation_alias=AliasPath("source", "name"))
    external_id: str | None
    title: str | None
    reference: str | None
    sha256: str | None
    state: CaseState
    provider_status: str | None
    error: str | None
    score: float | None
    has_result: bool
    replaces: int | None = Field(validation_alias="replaces_id")
    replaced_by: int | None = Field(validation_alias="replaced_by_id")
    flags: FlagNames
    handled_at: datetime | None
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None
    erased_at: datetime | None


class CaseFilter(ListFilter[Case]):
    model = Case
    item = CaseItem

    source: AnyOf[Text]
    state: AnyOf[CaseState]
    external_id: AnyOf[LongText]
    reference: AnyOf[Text]
    handled: bool | None = None
    q: AnyOf[Text] = Field(
        description="A part of the id, title, reference, error or a note, in any case and accents."
    )
    error: Annotated[str, StringConstraints(min_length=1, max_length=500, strip_whitespace=False)] | None = (
        Field(default=None, description="A whole error, exactly as a report lists it.")
    )
    # Left out while unset, so that an order's idempotency key from an earlier release still matches.
    score_below: float | None = Field(
        default=None, allow_inf_nan=False, exclude_if=lambda score: score is None
    )
    result_kept_since: Moment | None = None
    incident: Id | None = Field(
        default=None, description="This incident's cases that are not yet dealt with."
    )
    case_ids: AnyOf[Id]

    def searched_texts(self) -> list[str]:
        return self.q

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        if self.handled is False:
            yield Case.handled_at.is_(None)
        if self.error:
            yield has_error_label(self.error)
        if self.score_below is not None:
            yield Case.score < self.score_below
        if self.incident:
            yield cases_of_incident(self.incident)

    def owners(self) -> list[Condition]:
        named = [Case.source_id == each for each in source_ids(self.source)]
        return named or owners_in_scope(Case.source_id)

    def indexed_conditions(self) -> Iterator[Condition]:
        if self.source:
            yield from_sources(Case.source_id, self.source)
        if self.state:
            yield Case.state.in_(self.state)
        if self.external_id:
            yield Case.key.in_(map(case_key, self.external_id))
        if self.reference:
            yield Case.reference.in_(self.reference)
        if self.handled:
            yield Case.handled_at.is_not(None)
        if self.result_kept_since:
            yield Case.id.in_(sa.select(Result.case_id).where(Result.kept_at >= self.result_kept_since))
        if self.case_ids:
            yield Case.id.in_(self.case_ids)

    def newest(self, count: int, start: Sequence[Condition], within: Sequence[Condition]) -> sa.Select[Case]:
        """The matches of several states have to be sorted. Their index does that before any row is read."""
        query = super().newest(count, start, within)
        if len(self.state) < 2:
            return query
        ids = query.with_only_columns(Case.id).correlate(None)
        return (
            sa.select(Case)
            .where(Case.id.in_(ids))
            .order_by(Case.created_at.desc(), Case.id.desc())
            .limit(count)
        )


def count_by_error(matching: CaseFilter) -> list[tuple[str, int]]:
    """The commonest error first, among the newest `COUNT_CAP` matches. The `error` filter lists one group."""
    newest = (
        sa.select(label_column().label("label"))
        .where(*matching.conditions())
        .order_by(Case.created_at.desc())
    )
    label = newest.limit(COUNT_CAP).subquery().c.label
    counted = sa.select(label, sa.func.count()).group_by(label).order_by(sa.func.count().desc(), label)
    return [(text, count) for text, count in rows(counted)]
