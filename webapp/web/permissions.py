"""Each route declares who may use it. A route that declares nothing is refused to everyone."""

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from flask import Flask, Response, abort, current_app, g, make_response, redirect, request
from flask_login import LoginManager, current_user
from flask_wtf.csrf import CSRFProtect
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized
from werkzeug.wrappers import Response as AnyResponse

from webapp.access.audit import Actor
from webapp.access.sessions import signed_in_user
from webapp.access.tokens import TokenSuspended, authenticate_token
from webapp.store.models.access import Role
from webapp.store.scope import set_scope

View = TypeVar("View", bound=Callable[..., Any])

PUBLIC = "public"


def _marking(**marks: object) -> Callable[[View], View]:
    def mark(view: View) -> View:
        vars(view).update(marks)
        return view

    return mark


def requires(role: Role) -> Callable[[View], View]:
    """For a page: a signed-in user with at least this role, and a CSRF token for anything but reading."""
    return _marking(needs=role)


def requires_token(role: Role) -> Callable[[View], View]:
    """For a program: a bearer token with at least this role. Cookies are ignored, so there is no CSRF check."""
    return _marking(needs=role, by_token=True, skips_csrf=True)


def public(view: View) -> View:
    return _marking(needs=PUBLIC)(view)


def skips_csrf(view: View) -> View:
    return _marking(skips_csrf=True)(view)


def streams_upload(max_bytes: int) -> Callable[[View], View]:
    """The body is not buffered, and none of it is read before the sign-in has been checked."""
    return _marking(upload_limit=max_bytes)


def actor() -> Actor:
    return Actor(f"token {g.token.name}", "api") if "token" in g else Actor(current_user.email, "page")


def can(role: Role) -> bool:
    holder = g.token if "token" in g else current_user if current_user.is_authenticated else None
    return holder is not None and bool(holder.role.includes(role))


def is_signed_in_page() -> bool:
    """Whether the request's route is one that `requires` guards."""
    marks = vars(current_app.view_functions[request.endpoint]) if request.endpoint else {}
    return isinstance(marks.get("needs"), Role) and not marks.get("by_token")


def init_app(app: Flask) -> None:
    # Its context processor would read the user for every template, even the one that reports an outage.
    logins = LoginManager(app, add_context_processor=False)
    logins.session_protection = None  # it ties a sign-in to an address, and laptops move
    logins.user_loader(signed_in_user)
    # The referrer check fails behind proxies that rewrite the host. Tokens last as long as the session.
    app.config.update(WTF_CSRF_CHECK_DEFAULT=False, WTF_CSRF_SSL_STRICT=False, WTF_CSRF_TIME_LIMIT=None)
    CSRFProtect(app)
    app.before_request(_guard)
    public(app.view_functions["static"])


def _guard() -> AnyResponse | None:
    if request.endpoint is None:
        return None  # Flask is about to answer 404 or 405
    marks = vars(current_app.view_functions[request.endpoint])
    needs = marks.get("needs")
    if needs is None:
        abort(403, "This route does not say who may use it.")
    if needs != PUBLIC:
        if marks.get("by_token"):
            _check_token()
        elif not current_user.is_authenticated:
            return _to_sign_in()
        if not can(needs):
            abort(403, f"This needs the {needs} role.")
        holder = g.token if "token" in g else current_user
        g.role = holder.role
        set_scope(holder.sources)
    if "upload_limit" in marks:
        request.max_content_length = marks["upload_limit"]
    if not marks.get("skips_csrf") and current_app.config["WTF_CSRF_ENABLED"]:
        current_app.extensions["csrf"].protect()
    return None


def _check_token() -> None:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    try:
        token = authenticate_token(offered.strip()) if scheme.lower() == "bearer" else None
    except TokenSuspended as refusal:
        raise Unauthorized(str(refusal), www_authenticate=WWWAuthenticate("bearer")) from None
    if token is None:
        message = "Send a valid token as `Authorization: Bearer <token>`. `casehook token create` makes one."
        raise Unauthorized(message, www_authenticate=WWWAuthenticate("bearer"))
    g.token = token


def _to_sign_in() -> AnyResponse:
    """A fragment must not become a sign-in form, so htmx is told to redirect the whole page."""
    is_htmx = "HX-Request" in request.headers
    if request.method == "GET" and not is_htmx:
        back = request.script_root + request.full_path.removesuffix("?")
    else:
        back = _path_of(request.headers.get("HX-Current-URL") or request.referrer or "")
    url = f"{request.script_root}/login" + (f"?{urlencode({'next': back})}" if back else "")
    if not is_htmx:
        return redirect(url)
    response: Response = make_response("", 401)
    response.headers["HX-Redirect"] = url
    return response


def _path_of(url: str) -> str:
    try:
        return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()
    except ValueError:
        return ""
