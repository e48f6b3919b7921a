"""Reads fields out of bodies of unknown shape."""

import json
import re
from codecs import BOM_UTF8
from datetime import UTC, datetime
from typing import Any

from webapp.inputs import in_utc
from webapp.providers.facts import NO_FLAGS, Flag, Reason, Unreadable
from webapp.providers.numbers import compact_json

MOST_ELEMENTS = 5000

_GZIP_START = b"\x1f\x8b"

# Numbers stay text: int() refuses more than 4,300 digits, and a float would round an id.
_NUMBERS_AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str)
_UNIX_TIME = re.compile(r"[0-9]{1,14}(\.[0-9]{1,9})?")
# As seconds this is the year 5138, and as milliseconds 1973.
MILLISECONDS_FROM = 10**11


def looks_like_json(body: bytes) -> bool:
    """Tells an object or a list from a form by the body, which is signed, and not by its content type."""
    return body.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"["))


def parse_json(body: bytes, decoder: json.JSONDecoder = _NUMBERS_AS_TEXT) -> Any:
    try:
        return decoder.decode(body.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError:
        raise Unreadable(Reason.NOT_JSON, _why_not_text(body)) from None
    except ValueError as error:
        raise Unreadable(Reason.NOT_JSON, f"The body is not JSON: {error}") from None
    except RecursionError:
        raise Unreadable(Reason.NOT_JSON, "The body is nested too deeply to read.") from None


def _why_not_text(body: bytes) -> str:
    if body.startswith(_GZIP_START):
        return "The body looks like gzip data. The sender must declare that with Content-Encoding: gzip."
    return "The body is not UTF-8 text. The sender must name any other charset in its Content-Type."


def parse_object(body: bytes) -> dict[str, Any]:
    """The body's JSON object, with each number as its text."""
    payload = parse_json(body)
    if not isinstance(payload, dict):
        raise Unreadable(Reason.MISSING_FIELD, "The body is JSON, but not an object.")
    return payload


def elements_of(found: Any) -> list[bytes]:
    """A body for each element of a batch. A lone object is a batch of one."""
    if isinstance(found, dict):
        found = [found]
    if not isinstance(found, list):
        raise Unreadable(Reason.MISSING_FIELD, "No list of events was found in the body.")
    if len(found) > MOST_ELEMENTS:
        detail = f"It holds {len(found):,} events, and one request may hold {MOST_ELEMENTS:,}."
        raise Unreadable(Reason.MISSING_FIELD, detail)
    try:
        # Half a surrogate pair has no UTF-8, and Python escapes it as JSON does.
        return [compact_json(each, ensure_ascii=False).encode(errors="backslashreplace") for each in found]
    except RecursionError:
        raise Unreadable(Reason.NOT_JSON, "The body is nested too deeply to read.") from None


def child(parent: dict[str, Any], name: str) -> dict[str, Any]:
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


def children(parent: dict[str, Any], name: str) -> list[dict[str, Any]]:
    value = parent.get(name)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text(parent: dict[str, Any], name: str) -> str | None:
    value = parent.get(name)
    return value if isinstance(value, str) and value and not value.isspace() else None


def required(value: str | None, name: str) -> str:
    if not value:
        raise Unreadable(Reason.MISSING_FIELD, f"The callback has no {name}.")
    return value


def iso_time(value: str | None) -> datetime | None:
    """An ISO 8601 time in UTC. One without a zone could be a day off, so it counts as unreadable."""
    try:
        moment = datetime.fromisoformat(value or "")
        return in_utc(moment) if moment.tzinfo else None
    except ValueError:
        return None


def unix_time(value: str | None) -> datetime | None:
    """A count of seconds or milliseconds since 1970."""
    if value is None or not _UNIX_TIME.fullmatch(value):
        return None
    count = float(value)
    return datetime.fromtimestamp(count / 1000 if count >= MILLISECONDS_FROM else count, UTC)


def time_flags(moment: datetime | None) -> Flag:
    return NO_FLAGS if moment else Flag.UNREADABLE_TIME


def to_json(payload: dict[str, Any]) -> bytes:
    """A body as the providers write theirs: a field with no value is left out."""
    return json.dumps(_without_nulls(payload), separators=(",", ":")).encode()


def _without_nulls(payload: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in payload.items()
        if value is not None
    }
