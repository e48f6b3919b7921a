"""A list page's filter lives in its URL. One that is not understood matches nothing, never everything."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from flask import request
from pydantic import ValidationError
from werkzeug.datastructures import MultiDict

from webapp import clock
from webapp.errors import Conflict, InvalidInput
from webapp.pages.helpers.formats import mistakes
from webapp.pages.helpers.search_steps import fill_page
from webapp.pages.helpers.times import instant, read_local_time
from webapp.pages.helpers.urls import link
from webapp.queries import pagination
from webapp.queries.events import EventFilter
from webapp.queries.pagination import Listed, ListFilter, SearchProgress

Filter = TypeVar("Filter", bound=ListFilter[Any])

PAGE_SIZE = 50
_BULK_FIELDS = ("csrf_token", "idempotency_key", "back", "list", "scope", "id")


@dataclass(frozen=True)
class Listing(Generic[Listed]):
    args: dict[str, list[str]]  # the filter, as it goes in a URL
    items: Sequence[Listed] = ()
    total: str = "0"
    since: datetime | None = None
    until: datetime | None = None
    cursor: str | None = None
    next_cursor: str | None = None
    error: str | None = None
    search: SearchProgress | None = None
    next_step: str | None = None  # the URL at which a search by content goes on filling this page
    matching: Any = None  # the filter, with the plan that it has made, for further queries

    @property
    def refused(self) -> bool:
        return self.error is not None

    def url(self, **changes: Any) -> str:
        """The first page of this list with some filters changed. None removes one."""
        return link(request.path, self.args, **changes)

    def url_without(self, *names: str) -> str:
        return self.url(**dict.fromkeys(names))

    def url_for_last(self, hours: int) -> str:
        start = clock.now().replace(second=0, microsecond=0) - timedelta(hours=hours)
        return self.url(since=start, until=None)


def without_blanks(given: MultiDict[str, str], ignore: Collection[str] = ()) -> MultiDict[str, str]:
    """A form sends its empty fields too."""
    pairs = given.items(multi=True)
    return MultiDict([(name, value) for name, value in pairs if value.strip() and name not in ignore])


def _with_zones(args: MultiDict[str, str]) -> MultiDict[str, str]:
    return MultiDict(
        [
            (name, instant(read_local_time(name, value)) if name in ("since", "until") else value)
            for name, value in args.items(multi=True)
        ]
    )


def read_filter(kind: type[Filter], given: MultiDict[str, str], ignore: Collection[str] = ()) -> Filter:
    """As the API reads it, except that blank values are dropped and a time may be in the user's zone."""
    return kind.from_query(_with_zones(without_blanks(given, ignore)))


def capped(count: int, cap: int = pagination.COUNT_CAP) -> str:
    return f"{cap:,}+" if count > cap else f"{count:,}"


def listing(kind: type[ListFilter[Listed]]) -> Listing[Listed]:
    """The page of the list that the request's query asks for."""
    args = without_blanks(request.args, ignore=("cursor", "limit", "resume"))
    cursor = request.args.get("cursor") or None
    try:
        args = _with_zones(args)
        matching = kind.from_query(args)
        if isinstance(matching, EventFilter) and matching.where:
            return _searched(matching, args.to_dict(flat=False), cursor)
        found = pagination.page(matching, cursor, _page_size())
    except (ValidationError, InvalidInput) as error:
        return Listing(args.to_dict(flat=False), error=mistakes(error))
    cap = pagination.SEARCH_COUNT_CAP if matching.search else pagination.COUNT_CAP
    return Listing(
        args.to_dict(flat=False),
        found.items,
        total=capped(
            pagination.count(matching, cap) if cursor or found.next_cursor else len(found.items), cap
        ),
        since=matching.since,
        until=matching.until,
        cursor=cursor,
        next_cursor=found.next_cursor,
        matching=matching,
    )


def _searched(matching: EventFilter, args: dict[str, list[str]], cursor: str | None) -> Listing[Any]:
    """The total would take a search through all events, so it says only what this page knows."""
    steps = fill_page(matching, cursor, _page_size(), request.args.get("resume"))
    found, paging = steps.page, {"cursor": cursor, "limit": request.args.get("limit")}
    return Listing(
        args,
        found.items,
        total=f"{len(found.items):,}{'+' if cursor or found.next_cursor else ''}",
        since=matching.since,
        until=matching.until,
        cursor=cursor,
        next_cursor=None if steps.resume else found.next_cursor,
        search=found.search,
        next_step=steps.resume and link(request.path, args | paging, resume=steps.resume),
    )


def _page_size() -> int:
    size = request.args.get("limit", 0, type=int) if request.args.get("limit") else PAGE_SIZE
    if not 1 <= size <= 500:
        raise InvalidInput("limit", "must be a number from 1 to 500")
    return size


def selection(kind: type[Filter], ids_field: str, ignore: Collection[str] = ()) -> Filter:
    """The rows that a bulk button applies to: the list's filter, or the ticked rows as the filter's `ids_field`.

    A plain link with a filter in its query works too. `ignore` names the request's other fields.
    """
    given = request.form if request.method == "POST" else request.args
    is_plain_link = request.method == "GET" and "scope" not in given and "id" not in given
    if given.get("scope") == "all" or is_plain_link:
        return read_filter(kind, given, (*_BULK_FIELDS, *ignore))
    if not given.getlist("id"):
        raise Conflict("No rows are ticked. Tick some, or choose all that match.")
    return kind.model_validate({ids_field: given.getlist("id")})
