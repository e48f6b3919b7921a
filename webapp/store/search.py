"""Literal substring search over the `search_text` of cases and events."""

import sqlalchemy as sa

from webapp.store.database import is_sqlite
from webapp.store.models.cases import Case
from webapp.store.models.events import Event
from webapp.text import clean, fold


def search_text(*parts: str | None) -> str:
    """Joins cleaned texts with a line break, which no query holds, so that a match never spans two."""
    return fold("\n".join(filter(None, parts)))


def contains(model: type[Case] | type[Event], query: str) -> sa.ColumnElement[bool]:
    position = sa.func.instr if is_sqlite() else sa.func.strpos
    return position(model.search_text, fold(clean(query))) > 0
