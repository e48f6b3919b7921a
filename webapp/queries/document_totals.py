"""How many of a filter's documents are in each state: in all, by reference and by top folder."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from webapp.queries.documents import DocumentFilter
from webapp.queries.pagination import COUNT_CAP, Condition, Item
from webapp.queries.resubmittable import is_ordered_again
from webapp.store.database import db, rows
from webapp.store.models.documents import ENDED_BADLY, Document, DocumentState, Work
from webapp.store.query_plans import count_up_to, unindexed_on_sqlite

MOST_GROUPS = 100

_NEWEST_TRIED_FIRST = 5000
_IN_THE_INDEXES = {"source", "state", "score_below"}

_Groups = dict[str | None, Counter[DocumentState]]


class Totals(Item):
    total: int
    states: dict[DocumentState, int] = Field(description="Every state, also those with no document.")


class GroupTotals(Totals):
    name: str


class DocumentSummary(Totals):
    references: list[GroupTotals] = Field(description=f"The {MOST_GROUPS} that got a document last.")
    folders: list[GroupTotals] = Field(description=f"The {MOST_GROUPS} top folders that got a document last.")


def summary(matching: DocumentFilter, most: int = MOST_GROUPS) -> DocumentSummary:
    """One pass over the matches gives both the totals and the folders."""
    folders, states = _grouped(matching, *_plan(matching, Document.folder)), _no_states()
    for counts in folders.values():
        for state, count in counts.items():
            states[state] += count
    total = sum(states.values())
    return DocumentSummary(
        total=total,
        states=states,
        references=_latest(_references(matching, total, most), most),
        folders=_latest(folders, most),
    )


def count_waiting() -> int:
    """At most `COUNT_CAP + 1`. The list's filter reads every document, so this starts from the index of states."""
    waiting = [
        (Work.state == DocumentState.WAITING, sa.true()),
        (Work.state.in_(ENDED_BADLY), is_ordered_again()),
    ]
    counts = (
        count_up_to(Document, [Document.work_id.in_(sa.select(Work.id).where(state)), also], COUNT_CAP + 1)
        for state, also in waiting
    )
    return min(sum(counts), COUNT_CAP + 1)


def _references(matching: DocumentFilter, total: int, most: int) -> _Groups:
    """Every document may have its own reference, so only those that are shown are counted."""
    name, conditions = _plan(matching, Document.reference)
    named = sa.select(Document.id, name.label("name")).where(*conditions)
    newest = named.order_by(Document.id.desc()).limit(_NEWEST_TRIED_FIRST)
    latest = _latest_names(newest, most) if total > _NEWEST_TRIED_FIRST else []
    if len(latest) < most:
        latest = _latest_names(named, most)
    return _grouped(matching, name, [*conditions, Document.reference.in_(latest)]) if latest else {}


def _latest_names(documents: sa.Select[Any, Any], most: int) -> Sequence[str]:
    found = documents.subquery().c
    names = sa.select(found.name).where(found.name.is_not(None)).group_by(found.name)
    return db.session.scalars(names.order_by(sa.func.max(found.id).desc()).limit(most)).all()


def _plan(
    matching: DocumentFilter, column: sa.SQLColumnExpression[str | None]
) -> tuple[Any, list[Condition]]:
    """Follows the column's index only if that holds all that the filter tests, since it is not in the rows' order."""
    # They only repeat the scope. Hazard: `indexed_conditions`, if the filter had any, would be dropped with them.
    for_the_list = set(matching.planned_conditions)
    conditions = [unindexed_on_sqlite(each) for each in matching.conditions() if each not in for_the_list]
    if matching.model_dump(exclude_defaults=True).keys() <= _IN_THE_INDEXES:
        return column, conditions
    return unindexed_on_sqlite(column), [*matching.narrow_conditions(), *conditions]


def _grouped(matching: DocumentFilter, name: Any, conditions: list[Condition]) -> _Groups:
    """The group that got a document last comes first."""
    keys = (name, Document.work_state)
    counts = (sa.func.count(), sa.func.count().filter(matching.is_ordered_again))
    counted = sa.select(*keys, *counts).where(*conditions).group_by(*keys)
    groups: _Groups = defaultdict(Counter)
    for group, stored_state, count, ordered_again in rows(counted.order_by(sa.func.max(Document.id).desc())):
        groups[group].update({stored_state: count - ordered_again})
        groups[group].update({DocumentState.WAITING: ordered_again})
    return groups


def _latest(groups: _Groups, most: int) -> list[GroupTotals]:
    named = (
        GroupTotals(name=name, total=sum(counts.values()), states=_no_states() | counts)
        for name, counts in groups.items()
        if name is not None
    )
    return list(islice(named, most))


def _no_states() -> dict[DocumentState, int]:
    return dict.fromkeys(DocumentState, 0)
