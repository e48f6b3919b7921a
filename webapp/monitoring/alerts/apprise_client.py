"""Calls Apprise with a deadline, the address guard and the proxy, and keeps credentials out of its errors."""

import logging
import re
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from webapp.monitoring.alerts import connection_errors
from webapp.monitoring.alerts.messages import AlertMessage
from webapp.outbound import Proxy, origin, proxy_errors
from webapp.outbound.addresses import Network, refusal
from webapp.outbound.authorities import trust_in_libraries
from webapp.outbound.dns import look_up
from webapp.outbound.proxy import LOOKUP_SECONDS
from webapp.outbound.urls import name_to_look_up
from webapp.store.models.alerts import Occasion
from webapp.text import MASK, clean

if TYPE_CHECKING:
    from apprise import NotifyBase
    from requests import PreparedRequest, Response

DEADLINE_SECONDS = 30
_SHORTEST_SECRET = 6
_SENDING_EVENTS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_TUNNEL_STATUS = re.compile(r"Tunnel connection failed: ([0-9]{3})")  # as http.client words it
_NOTIFY_TYPES = {Occasion.OPENED: "failure", Occasion.REMINDER: "failure", Occasion.RESOLVED: "success"}


@dataclass
class _Guard:
    blocked: Sequence[Network]
    proxy: Proxy | None = None
    refused: str | None = None
    proxy_error: str | None = None
    connection_error: str | None = None


_guard: ContextVar[_Guard | None] = ContextVar("alert_guard", default=None)


def service_name(url: str, blocked: Sequence[Network]) -> str:
    """Such as "Slack". Raises `ValueError` for a URL that cannot be used. Connects to nothing."""
    service = _service(url)
    if reason := _refusal(service.host or "", blocked):
        raise ValueError(f"cannot be used: {reason}")
    return str(service.service_name)


def notify(
    url: str,
    message: AlertMessage,
    blocked: Sequence[Network],
    ca_file: Path | None = None,
    proxy: Proxy | None = None,
) -> str | None:
    """Returns None if the service accepted the message, and otherwise the error."""
    import apprise

    _watch_connections()
    _watch_errors()
    if proxy:
        _route_requests()
    guard = _Guard(blocked, proxy)
    token = _guard.set(guard)
    try:
        if ca_file:
            trust_in_libraries(ca_file)
        service = _service(url)
        _extend_timeouts(service)
        body, body_format = _body_for(service, message)
        title, notify_type = f"Casehook: {message.title}", _NOTIFY_TYPES.get(message.occasion, "info")
        result = apprise.Apprise(service).notify(
            body, title, notify_type, body_format, timeout=DEADLINE_SECONDS
        )
    except Exception as error:
        return _without_secrets(f"Apprise could not send it: {error}", url)
    finally:
        _guard.reset(token)
    if result:
        return None
    if guard.refused:
        return f"Not sent, because {guard.refused}."
    if guard.proxy_error:
        return guard.proxy_error
    if result.timeout_count:
        return f"The service did not answer within {DEADLINE_SECONDS} s."
    if guard.connection_error:
        return guard.connection_error
    logged = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
    if proxy:
        logged = proxy.without_password(logged.encode()).decode()
    return _without_secrets(logged, url) or "The service did not take the message."


def _extend_timeouts(service: "NotifyBase") -> None:
    """By default Apprise gives up after 4 s, and the retry then repeats a message that did arrive."""
    for timeout in ("socket_connect_timeout", "socket_read_timeout"):
        if timeout not in vars(service):  # the URL did not set it with `cto` or `rto`
            setattr(service, timeout, DEADLINE_SECONDS + 1)


def _body_for(service: "NotifyBase", message: AlertMessage) -> tuple[str, str]:
    """For a service that takes only Markdown, such as Teams, Apprise would escape the link with the rest."""
    from apprise import NotifyFormat
    from apprise.conversion import text_to_markdown

    if service.resolve_format(NotifyFormat.TEXT) != NotifyFormat.MARKDOWN:
        return f"{message.body}\n{message.link}", NotifyFormat.TEXT
    lines = [text_to_markdown(line) for line in message.body.splitlines() if line]  # type: ignore[no-untyped-call]
    return "\n\n".join([*lines, f"[Open in Casehook]({message.link})"]), NotifyFormat.MARKDOWN


def _service(url: str) -> "NotifyBase":
    import apprise  # slow to load, and most processes never need it

    asset = apprise.AppriseAsset(
        app_id="Casehook", app_desc="Casehook", image_url_mask="", image_url_logo="", http_redirects=False
    )
    service = None
    with suppress(Exception):  # each of its many parsers fails in its own way, and may quote the URL
        service = apprise.Apprise.instantiate(url, asset)
    if service is None and url.lower().startswith(("http://", "https://")):
        raise ValueError(
            "is not the URL of a service that Apprise knows. "
            "For your own service, write jsons:// in place of https://, or json:// in place of http://"
        )
    if service is None:
        raise ValueError("is not a complete URL of a service that Apprise knows")
    return service


def _refusal(host: str, blocked: Sequence[Network]) -> str | None:
    try:
        return refusal(ip_address(host.strip("[]")), blocked)
    except ValueError:
        return None  # a name, or for many services a token


@cache
def _watch_connections() -> None:
    """Apprise opens its own sockets, through many libraries. Only an audit hook sees where they all lead.

    The hook is the whole process's, but acts only in the context of `notify`, which Apprise hands to its pool.
    """

    def check_address(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SENDING_EVENTS and (guard := _guard.get()) and isinstance(arguments[1], tuple):
            sock, (host, *_) = arguments
            # Most callers give an address. A name comes as it was typed, not as the socket resolved it.
            for *_, address in socket.getaddrinfo(host, None, sock.family):
                if reason := _refusal(str(address[0]), guard.blocked):
                    guard.refused = reason
                    raise PermissionError(reason)

    sys.addaudithook(check_address)


def _watch_errors() -> None:
    """Apprise drops the exception behind a failure, but logs a line while it is still being handled."""
    logger = logging.getLogger("apprise")
    logger.addFilter(_note_cause)
    logger.setLevel(logging.DEBUG)  # a mail server's refusal is logged at no higher level


def _note_cause(record: logging.LogRecord) -> bool:
    if (guard := _guard.get()) and (cause := connection_errors.explain(sys.exception())):
        guard.connection_error = cause
    return record.levelno >= logging.WARNING  # the lower levels quote URLs and payloads


@cache
def _route_requests() -> None:
    """Apprise has no option for a proxy, and `https_proxy` would hide the host from the guard.

    Like the audit hook, this acts only in the context of `notify`.
    """
    from requests.adapters import HTTPAdapter

    unchanged = HTTPAdapter.send

    def send(adapter: HTTPAdapter, request: "PreparedRequest", *arguments: Any, **options: Any) -> "Response":
        call: Callable[..., Response] = partial(unchanged, adapter, request, *arguments, **options)
        if (guard := _guard.get()) is None or guard.proxy is None:
            return call()
        request.headers.pop("Proxy-Authorization", None)  # the environment's, added on a redirect
        parts = urlsplit(request.url or "")
        target = origin(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")
        if guard.proxy.carries(target):
            return _through_proxy(call, target, guard, guard.proxy)
        return call(proxies={})

    HTTPAdapter.send = send  # type: ignore[method-assign,assignment]


def _through_proxy(call: Callable[..., "Response"], target: str, guard: _Guard, proxy: Proxy) -> "Response":
    from requests.exceptions import ProxyError

    name, host = name_to_look_up(target), target.partition("://")[2]
    if reason := proxy.refusal(target, look_up(name[0], LOOKUP_SECONDS) if name else [], guard.blocked):
        guard.refused = reason
        raise ProxyError(reason)
    token = _guard.set(_Guard(blocked=()))  # the proxy itself may well be in a blocked network
    try:
        response = call(proxies={"all": proxy.secret_url()})
    except ProxyError as error:
        if status := _TUNNEL_STATUS.search(str(error)):
            guard.proxy_error = proxy_errors.refused(proxy, host, int(status[1])).message
        else:
            guard.proxy_error = f"The proxy {proxy.origin} could not be used. `casehook doctor` says why."
        raise ProxyError(guard.proxy_error) from None
    finally:
        _guard.reset(token)
    if not response.ok:
        own = proxy_errors.own_answer(
            proxy, target, response.status_code, response.reason.encode(), response.headers
        )
        guard.proxy_error = own.message if own else None
    return response


def _without_secrets(text: str, url: str) -> str:
    """Any part of the URL may be a credential, even the one where a host would stand."""
    rest = url.partition("://")[2]
    parts = [part for part in re.split(r"[/:@?&=,]", rest) if len(part) >= _SHORTEST_SECRET]
    parts += re.findall(r"^[^/:@]*:([^/@]+)@", rest)  # a password, however short
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        text = text.replace(part, MASK)
    return clean(text, 300)
