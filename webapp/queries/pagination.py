"""Lists go newest first, by when Casehook stored the item, and page by key."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_origin

import sqlalchemy as sa
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from werkzeug.datastructures import MultiDict

from webapp.errors import InvalidInput
from webapp.inputs import LARGEST_ID, Input, Moment
from webapp.providers.facts import Flag
from webapp.store.columns import EPOCH
from webapp.store.database import db
from webapp.store.models.base import Row
from webapp.store.query_plans import Condition as Condition
from webapp.store.query_plans import count_up_to, last_stored_at, led_by_narrowest, led_by_scope
from webapp.store.search import Matches, matches_of_any

Listed = TypeVar("Listed", bound=Row)
Value = TypeVar("Value")

COUNT_CAP = 10_000
SEARCH_COUNT_CAP = 500  # a search may read hundreds of rows for each that it counts
CURSOR_PATTERN = r"^([0-9]{1,17})-([0-9]{1,19})$"

# A repeated filter, which means "or". In JSON, one value may stand without its list. A list that is given
# but empty is refused: a script that found no ids must not get everything.
AnyOf = Annotated[
    list[Value],
    Field(default_factory=list, min_length=1, max_length=500),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
FlagNames = Annotated[
    list[str],
    BeforeValidator(
        lambda flags: [str(flag.name).lower() for flag in flags] if isinstance(flags, Flag) else flags
    ),
]


class Item(BaseModel):
    """The public, masked shape of a row."""

    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class SearchProgress(Item):
    """How far a search by content got."""

    searched: int = Field(description="The events that were tested.")
    reached: datetime | None = Field(description="When the oldest of them was stored.")
    complete: bool = Field(description="Whether none is left to test.")
    failed: int = Field(description="The events on which the expression failed. They do not match.")
    failed_event: int | None = Field(description="The first of those.")
    error: str | None = Field(description="Why it failed there.")


@dataclass(frozen=True)
class Page(Generic[Listed]):
    items: Sequence[Listed]
    next_cursor: str | None
    search: SearchProgress | None = None


class QueryFilter(Input):
    @classmethod
    def from_query(cls, query: MultiDict[str, str]) -> Self:
        """Refuses unknown parameters, so that a typing mistake never widens the filter."""
        values: dict[str, Any] = {}
        for name, given in query.lists():
            field = cls.model_fields.get(name)
            if field is None or get_origin(field.annotation) is list:
                values[name] = given
            elif len(given) > 1:
                raise InvalidInput(name, "can be given only once")
            else:
                values[name] = given[0]
        return cls.model_validate(values)


class ListFilter(QueryFilter, Generic[Listed]):
    model: ClassVar[type[Any]]
    item: ClassVar[type[Item]]

    since: Moment | None = Field(default=None, description="Stored at or after this time.")
    until: Moment | None = Field(default=None, description="Stored before this time.")

    def conditions(self) -> Iterator[Condition]:
        """Subclasses add theirs after these."""
        if self.since:
            yield self.model.created_at >= self.since
        if self.until:
            yield self.model.created_at < self.until
        yield from self.planned_conditions

    @cached_property
    def planned_conditions(self) -> list[Condition]:
        """Planning costs queries, so a page and its count share it. Hazard: `model_copy` would keep it too."""
        indexed = [*self.indexed_conditions(), *led_by_scope(self.model)]
        if self.search and not self.search.are_listed:
            return [self.search.condition, *led_by_narrowest(self.model, indexed)]
        return led_by_narrowest(self.model, [*indexed, self.search.condition] if self.search else indexed)

    def searched_texts(self) -> Sequence[str]:
        """For a model with a search index: the texts of which a row must hold one."""
        return ()

    @cached_property
    def search(self) -> Matches | None:
        texts = self.searched_texts()
        return matches_of_any(self.model, texts) if texts else None

    def indexed_conditions(self) -> Iterable[Condition]:
        """Those that an index can answer alone. A long list puts them here, and the narrowest is used."""
        return ()

    def owners(self) -> Sequence[Condition]:
        """A condition for each source or destination that is listed. A page skips the rows after their newest."""
        return ()

    def select(self, *leading: Condition) -> sa.Select[Listed]:
        """Subclasses add the loader options that their list needs."""
        return sa.select(self.model).where(*leading, *self.conditions())

    def newest(
        self, count: int, start: Sequence[Condition], within: Sequence[Condition]
    ) -> sa.Select[Listed]:
        newest_first = (self.model.created_at.desc(), self.model.id.desc())
        return self.select(*start).where(*within).order_by(*newest_first).limit(count)

    def check_role(self) -> None:
        """Refuses a filter whose answers would reveal more than the caller's role may see."""

    def read_page(self, start: Sequence[Condition], within: Sequence[Condition], limit: int) -> Page[Listed]:
        rows = db.session.scalars(self.newest(limit + 1, start, within)).all()
        return Page(rows[:limit], cursor_after(rows[limit - 1]) if len(rows) > limit else None)


def page(
    matching: ListFilter[Listed], cursor: str | None = None, limit: int = 50, within: Sequence[Condition] = ()
) -> Page[Listed]:
    return matching.read_page([*_start_of_page(matching, cursor)], within, limit)


def walk(matching: ListFilter[Listed], batch: int = 500) -> Iterator[Listed]:
    """Every match, in bounded memory, holding no connection between batches."""
    for found in walk_pages(matching, batch):
        yield from found.items


def walk_pages(matching: ListFilter[Listed], batch: int = 500) -> Iterator[Page[Listed]]:
    cursor = None
    while True:
        found = page(matching, cursor, batch)
        db.session.commit()
        yield found
        if (cursor := found.next_cursor) is None:
            return


def count(matching: ListFilter[Any], cap: int | None = COUNT_CAP) -> int:
    """The number of matches, or `cap + 1` if there are more than `cap`."""
    # A page of a search has just read the newest rows, and found its matches there.
    order = [matching.model.created_at.desc()] if matching.search else []
    return count_up_to(matching.model, matching.conditions(), None if cap is None else cap + 1, order)


def cursor_after(row: Row | sa.Row[Any]) -> str:
    return f"{(row.created_at - EPOCH) // timedelta(microseconds=1)}-{row.id}"


def _start_of_page(matching: ListFilter[Any], cursor: str | None) -> Iterator[Condition]:
    """The earliest bound comes first: of several on one column, SQLite seeks by the first alone."""
    model = matching.model
    if cursor:
        stored_at, row_id = _position(cursor)
        yield model.created_at <= min(stored_at, matching.until or stored_at)
        yield sa.or_(model.created_at < stored_at, model.id < row_id)
    elif newest := last_stored_at(model, matching.owners()):
        yield model.created_at <= min(newest, matching.until or newest)


def _position(cursor: str) -> tuple[datetime, int]:
    parts = re.fullmatch(CURSOR_PATTERN, cursor)
    if parts is None:
        raise InvalidInput("cursor", "is not one that this list gave out")
    return EPOCH + timedelta(microseconds=int(parts[1])), min(int(parts[2]), LARGEST_ID)
