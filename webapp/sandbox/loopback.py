"""The sandbox's only outgoing connections: to this machine, with no proxy and no redirect."""

import http.client
import ipaddress
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote, urlsplit

FAILURES = (OSError, http.client.HTTPException)
CONNECT_SECONDS = 5
ANSWER_SECONDS = 10


def is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            url.isprintable()
            and parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
        )
    except ValueError:
        return False


def is_loopback(url: str) -> bool:
    if not is_web_url(url):
        return False
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@contextmanager
def exchange(
    method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> Iterator[http.client.HTTPResponse]:
    if not is_loopback(url):
        raise ConnectionError("The sandbox connects to loopback addresses only.")
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    with closing(
        kind(parts.hostname or "", parts.port or kind.default_port, timeout=CONNECT_SECONDS)
    ) as link:
        link.connect()
        link.sock.settimeout(ANSWER_SECONDS)
        link.request(method, quote(target, safe="%/?&=+:;,@!$'()*[]"), body, headers or {})
        with link.getresponse() as answer:
            yield answer
