"""Which rows of each table a scope includes. A table that no rule fits has none.

A table needs no entry here if it has a `source_id` or a `source_name`, or if each row belongs to a row that has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa
from flask import g

from webapp.store.database import rows
from webapp.store.models.base import Base
from webapp.store.models.destinations import Destination
from webapp.store.models.incidents import DESTINATION_KINDS, Kind
from webapp.store.models.rollups import DESTINATION_MEASURES
from webapp.store.models.sources import Source
from webapp.store.scope import current_scope, scoped

Condition = sa.ColumnElement[bool]
Rule = Callable[[Any, str], Condition]  # takes a row's columns and the name of the database's dialect

WHOLE_TABLES = frozenset(
    {
        # These hold nothing of any source.
        *("users", "sign_ins", "sign_in_tallies", "tokens", "form_posts", "idempotency_keys"),
        *("marks", "jobs", "workers", "outages"),
        # These do not know their owner, and are only ever reached by an id from a row that does.
        *("bodies", "files", "originals"),
    }
)

_SOURCES = sa.select(Source.id, Source.name)
_DESTINATIONS = sa.select(Destination.id, Destination.name, Destination.sources)


@dataclass(frozen=True)
class Reach:
    """A scope, as it stood when it was first used."""

    source_names: list[str]
    source_ids: list[int]
    destination_ids: list[int]  # of those that subscribe to any of its sources
    own_destinations: list[str]  # the names of those that subscribe to no other source

    def includes_rollup(self, measure: int, owner: str) -> bool:
        return owner in (self.own_destinations if measure in DESTINATION_MEASURES else self.source_names)


def current_reach() -> Reach | None:
    names = current_scope()
    if names is None:
        return None
    reach: Reach | None = g.get("reach")
    if reach is None or reach.source_names is not names:
        reach = g.reach = _reach_of(names)
    return reach


@scoped(None)
def _reach_of(names: list[str]) -> Reach:
    source_ids = [source.id for source in rows(_SOURCES) if source.name in names]
    valid = [each for each in rows(_DESTINATIONS) if source_ids and isinstance(each.sources, list)]
    fed = [each for each in valid if not each.sources or any(name in names for name in each.sources)]
    own = [each.name for each in fed if each.sources and all(name in names for name in each.sources)]
    return Reach(names, source_ids, [each.id for each in fed], own)


def _listed(field: str, kind: Any) -> sa.BindParameter[Any]:
    """Its values are read when a statement runs, so that all scopes share one compiled statement."""
    return sa.bindparam(
        f"scope_{field}", callable_=lambda: getattr(current_reach(), field), type_=kind, expanding=True
    )


_SOURCE_NAMES = _listed("source_names", sa.Text)
_SOURCE_IDS = _listed("source_ids", sa.BigInteger)
_DESTINATION_IDS = _listed("destination_ids", sa.BigInteger)
_OWN_DESTINATIONS = _listed("own_destinations", sa.Text)


class WholeTable(sa.TableClause):
    """A table as the rules read it, with all its rows."""

    inherit_cache = True


def whole(table: Any) -> sa.FromClause:
    columns = Base.metadata.tables.get(table.name, table).c
    return WholeTable(table.name, *(sa.column(each.name, each.type) for each in columns)).alias()


def rule_for(table: sa.TableClause, row: Any, dialect: str) -> Condition:
    """No index can answer it, so that a scope never undoes the plan that a query was written for."""
    return sa.func.coalesce(_rule(table.name)(row, dialect), sa.false(), type_=sa.Boolean)


def rule_for_changing(table: sa.TableClause, dialect: str) -> Condition:
    """A shared destination can be seen, but not changed."""
    if table.name == Destination.__tablename__:
        return table.c.name.in_(_OWN_DESTINATIONS)
    return rule_for(table, table.c, dialect)


def columns_for(table: sa.TableClause, row: Any) -> list[sa.ColumnElement[Any]]:
    masks = COLUMN_RULES.get(table.name)
    if masks is None:
        return [sa.literal_column("*")]
    return [sa.case((masks[c.name](row), c)).label(c.name) if c.name in masks else c for c in row]


def has_rule(table_name: str) -> bool:
    return _rule(table_name) is not _nothing


@cache
def _rule(table_name: str) -> Rule:
    table = Base.metadata.tables.get(table_name)
    if table_name in _RULES or table is None:
        return _RULES.get(table_name, _nothing)
    if table_name in WHOLE_TABLES:
        return lambda *_: sa.true()
    if "source_id" in table.c:
        return lambda row, _: row.source_id.in_(_SOURCE_IDS)
    if "source_name" in table.c:
        return lambda row, _: row.source_name.in_(_SOURCE_NAMES)
    parents = [
        (column.name, key.column.table.name)
        for column in table.c
        for key in column.foreign_keys
        if not column.nullable and key.column.table.name not in WHOLE_TABLES
    ]
    if not parents or not all(has_rule(parent) for _, parent in parents):
        return _nothing
    return lambda row, dialect: sa.and_(*(_is_included(name, row[key], dialect) for key, name in parents))


def _nothing(row: Any, dialect: str) -> Condition:
    return sa.false()


def _is_included(table_name: str, row_id: sa.ColumnElement[Any], dialect: str) -> Condition:
    if table_name == Destination.__tablename__:
        return row_id.in_(_DESTINATION_IDS)
    parent = whole(Base.metadata.tables[table_name])
    verdict = sa.select(_rule(table_name)(parent.c, dialect)).where(parent.c.id == row_id)
    # As an EXISTS, PostgreSQL may read the whole parent table to answer for one row.
    return verdict.correlate_except(parent).scalar_subquery()


def _order(row: Any, dialect: str) -> Condition:
    """Its filter and its counts tell of every source that its author had."""
    elements = (
        sa.func.json_each(row.scope)
        if dialect == "sqlite"
        else sa.func.json_array_elements_text(sa.cast(row.scope, sa.JSON))
    ).table_valued("value")
    goes_beyond = sa.exists().where(elements.c.value.not_in(_SOURCE_NAMES)).correlate_except(elements)
    return sa.and_(row.scope.is_not(None), ~goes_beyond)


def _redelivery(row: Any, dialect: str) -> Condition:
    is_reached = sa.or_(row.destination_id.is_(None), row.destination_id.in_(_DESTINATION_IDS))
    return sa.and_(is_reached, _order(row, dialect))


def _by_owner(is_of_destination: Condition, name: sa.ColumnElement[str]) -> Condition:
    """What is counted for a shared destination, or for the whole install, includes other sources."""
    return sa.case((is_of_destination, name.in_(_OWN_DESTINATIONS)), else_=name.in_(_SOURCE_NAMES))


def _incident(row: Any, dialect: str) -> Condition:
    is_set_aside = sa.and_(row.kind == Kind.SET_ASIDE, row.cause == "destination")
    return _by_owner(row.kind.in_(DESTINATION_KINDS) | is_set_aside, row.subject)


def _audit_entry(row: Any, dialect: str) -> Condition:
    """Only those that a case's history shows."""
    names_a_case = sa.and_(row.subject_kind == "case", sa.func.ltrim(row.subject, "0123456789") == "")
    return _is_included("cases", sa.case((names_a_case, sa.cast(row.subject, sa.BigInteger))), dialect)


_RULES: dict[str, Rule] = {
    "sources": lambda row, _: row.id.in_(_SOURCE_IDS),
    "rejection_tallies": lambda row, _: row.pool.in_(_SOURCE_IDS),
    "destinations": lambda row, _: row.id.in_(_DESTINATION_IDS),
    "redeliveries": _redelivery,
    "resubmissions": _order,
    # By the case alone, so that a document is seen to be waiting whoever ordered it.
    "chosen_cases": lambda row, dialect: _is_included("cases", row.case_id, dialect),
    "incidents": _incident,
    "rollups": lambda row, _: _by_owner(row.measure.in_(map(int, DESTINATION_MEASURES)), row.owner),
    "audit_entries": _audit_entry,
}

# These can tell of any source, so they read as NULL unless their condition holds.
COLUMN_RULES: dict[str, dict[str, Callable[[Any], Condition]]] = {
    "jobs": {"found": lambda _: sa.false(), "found_at": lambda _: sa.false()},
    "destinations": {"last_error": lambda row: row.name.in_(_OWN_DESTINATIONS)},
}
