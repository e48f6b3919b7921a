"""Reads a body by its `Content-Encoding` and charset. Signatures and deliveries use the bytes as they arrived."""

import codecs
import re
import zlib
from collections.abc import Callable, Mapping
from typing import TypeVar

from webapp.providers.base import Headers, Provider, SourceConfig
from webapp.providers.facts import Fact, Reason, Unreadable
from webapp.text import clean

Found = TypeVar("Found")

# The headers that describe a body. They are stored with it, and forwarded with it.
CONTENT_HEADERS = ("content-type", "content-encoding", "content-language", "content-disposition")
OVER_LIMIT = "Decompressed, it is larger than the source’s limit"  # how such a receipt's detail starts

_GZIP = 16 + zlib.MAX_WBITS
_WINDOW_BITS = {"gzip": _GZIP, "x-gzip": _GZIP, "deflate": zlib.MAX_WBITS}
_MOST_CODINGS = 2
_MOST_MEMBERS = 100
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([\w.:+-]{1,40})', re.IGNORECASE | re.ASCII)
# Python has these codecs, but they are not character sets, and some take quadratic time.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


def read_fact(provider: Provider, headers: Headers, body: bytes, config: SourceConfig, limit: int) -> Fact:
    return _read(lambda content: provider.read(headers, content, config), headers, body, limit)


def read_elements(
    provider: Provider, headers: Headers, body: bytes, config: SourceConfig, limit: int
) -> list[bytes] | None:
    """The body of each event in a request that the source splits, or else None."""
    return _read(lambda content: provider.split(headers, content, config), headers, body, limit)


def element_headers(headers: Headers) -> dict[str, str]:
    """An element is plain JSON, however its request was encoded."""
    others = {name: value for name, value in headers.items() if name not in CONTENT_HEADERS}
    return others | {"content-type": "application/json"}


def _read(read: Callable[[bytes], Found], headers: Headers, body: bytes, limit: int) -> Found:
    """A body that can be read as it arrived is taken so, since senders often mislabel plain UTF-8."""
    try:
        return read(body)
    except Unreadable as error:
        if error.reason is not Reason.NOT_JSON or (content := decoded(headers, body, limit)) == body:
            raise
    return read(content)


def decoded(headers: Headers, body: bytes, limit: int) -> bytes:
    """Decompressed to at most `limit` bytes, and converted to UTF-8. Raises `Unreadable`."""
    if _is_plain_text(body):
        return body
    declared = headers.get("content-encoding", "").lower().replace(",", " ").split()
    codings = [coding for coding in declared if coding != "identity"]
    if len(codings) > _MOST_CODINGS or not all(coding in _WINDOW_BITS for coding in codings):
        named = clean(", ".join(codings), 60)
        raise _unreadable(f"Its Content-Encoding is {named}, and Casehook reads only gzip and deflate.")
    for coding in reversed(codings):
        body = _decompressed(body, coding, limit)
    charset = _CHARSET.search(headers.get("content-type", ""))
    return _in_utf8(body, charset[1]) if charset and not _is_plain_text(body) else body


def content_headers(headers: Headers, body: bytes) -> dict[str, str]:
    found = {name: headers[name] for name in CONTENT_HEADERS if headers.get(name)}
    if "content-encoding" in found and _is_plain_text(body):
        del found["content-encoding"]  # it is untrue, and a handler that believed it would refuse the body
    return found


def decoded_if_possible(headers: Mapping[str, str], body: bytes, limit: int) -> bytes:
    try:
        return decoded(headers, body, limit)
    except Unreadable:
        return body


def _is_plain_text(body: bytes) -> bool:
    # UTF-16 and ISO-2022 can be valid UTF-8 too, but then they hold NUL or ESC.
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return b"\x00" not in body and b"\x1b" not in body


def _decompressed(rest: bytes, coding: str, limit: int) -> bytes:
    content = bytearray()
    for _ in range(_MOST_MEMBERS):  # a gzip body may be several streams in a row
        stream = zlib.decompressobj(_WINDOW_BITS[coding])
        try:
            content += stream.decompress(rest, limit + 1 - len(content))
        except zlib.error:
            break
        if len(content) > limit:
            raise _unreadable(f"{OVER_LIMIT} of {limit:,} bytes. Raise the limit, then read it again.")
        if not stream.eof:
            break
        if not (rest := stream.unused_data):
            return bytes(content)
    raise _unreadable(f"Its Content-Encoding is {coding}, but the body is not whole {coding} data.")


def _in_utf8(body: bytes, charset: str) -> bytes:
    try:
        if codecs.lookup(charset).name in _NOT_CHARSETS:
            raise LookupError(charset)
        return body.decode(charset).encode()
    except LookupError:
        raise _unreadable(f"Its charset is {charset}, which Casehook does not know.") from None
    except UnicodeError:
        raise _unreadable(f"Its charset is {charset}, but the body is not valid {charset} text.") from None


def _unreadable(detail: str) -> Unreadable:
    return Unreadable(Reason.NOT_JSON, detail)
