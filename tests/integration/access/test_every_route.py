"""Walks the whole URL map. The roles are stated here afresh, so that a route that asks too little is caught.

`test_every_route_in_scope.py` walks it again as a department.
"""

import re

import pytest
import sqlalchemy as sa

from webapp.store.database import db

pytestmark = pytest.mark.parametrize("database", ["sqlite"])

ROLES = [None, "viewer", "operator", "admin"]
# The first that matches "METHOD path" counts. An API path is matched without its prefix.
NEEDS = [
    (None, r"\w+ /hooks/.*|GET /(healthz|readyz|openapi.json|static/.*|login/link)|\w+ /(login|setup)"),
    (None, r"GET /(login/oidc|login/oidc/callback|logout/oidc)"),
    (None, r"GET /results/1"),  # by a signed link
    ("viewer", r"POST /(account|logout|theme)"),
    ("operator", r"\w+ /(resubmissions/1/edit|redeliveries/1/(edit|copy|run))"),
    (
        "admin",
        r"\w+ /(settings.*|new-source|new-destination|.*/(edit|erase|retire|rotate-secret|end-overlap))",
    ),
    ("admin", r"(POST|PATCH|DELETE) /(sources|destinations)(/x|/x/secrets.*)?"),
    (
        "admin",
        r"\w+ /(sources/x/(resume|delete|provider)|destinations/(x/delete|preview)|receipts/1/fix-source)",
    ),
    ("operator", r"GET /sources/x/read-again"),
    ("admin", r"\w+ /(users|tokens|access-rules)(/1)?"),
    ("admin", r"\w+ /alert-(channels|rules).*"),
    ("admin", r"\w+ /(config|config/apply|audit|audit.csv|erasures|cases/1/keep-at-provider)"),
    ("operator", r"GET /.*/(body|result|results.zip|original|new|by-url|import|test)"),
    ("operator", r"GET /feed"),
    ("viewer", r"GET .*"),
    ("operator", r".*"),
]


def requests_of(app):
    """Every method of every route, with path values that name nothing."""
    for rule in app.url_map.iter_rules():
        path = re.sub(r"<int:\w+>", "1", rule.rule)
        path = re.sub(r"<[^>]*>", "x", re.sub(r"<any\((\w+)[^>]*>", r"\1", path))
        yield from ((method, path) for method in sorted(rule.methods - {"HEAD", "OPTIONS"}))


def needed_for(method, path):
    return next(
        role for role, pattern in NEEDS if re.fullmatch(pattern, f"{method} {path.removeprefix('/api/v1')}")
    )


def takes_token(path):
    return path.startswith(("/api/", "/metrics"))


def verdict(response):
    if response.status_code == 401 or (
        response.status_code == 302 and response.location.startswith("/login")
    ):
        return "must sign in"
    if response.status_code == 403 and " role." in response.text:
        return "forbidden"
    return "let in" if response.status_code < 500 and b"does not say who" not in response.data else "broken"


@pytest.mark.parametrize("role", ROLES)
def test_each_route_lets_in_exactly_the_roles_that_it_should(app, sign_in, make_token, role):
    sign_in(), make_token()  # these take id 1, so that the walk disables and revokes somebody else
    browser, program = sign_in(role) if role else app.test_client(), app.test_client()
    headers = {"Authorization": f"Bearer {make_token(role)}"} if role else {}
    seen, expected = {}, {}
    for method, path in sorted(requests_of(app), key=lambda request: request[1] == "/logout"):
        client, extra = (program, headers) if takes_token(path) else (browser, {})
        seen[method, path] = verdict(client.open(path, method=method, headers=extra, buffered=True))
        is_allowed = ROLES.index(role) >= ROLES.index(needed_for(method, path))
        expected[method, path] = "let in" if is_allowed else "forbidden" if role else "must sign in"
    assert seen == expected
    assert len(seen) > 150


def test_a_cookie_opens_no_api_route_and_a_token_no_page(app, client, make_token):
    program, headers = app.test_client(), {"Authorization": f"Bearer {make_token()}"}
    for method, path in requests_of(app):
        if needed_for(method, path):
            wrong, extra = (client, {}) if takes_token(path) else (program, headers)
            assert verdict(wrong.open(path, method=method, headers=extra)) == "must sign in", (method, path)


def test_every_page_that_changes_something_wants_a_csrf_token(app, client):
    app.config["WTF_CSRF_ENABLED"] = True
    for method, path in requests_of(app):
        if method != "GET" and not takes_token(path) and not path.startswith("/hooks/"):
            assert client.open(path, method=method).status_code == 400, path


@pytest.mark.own_app
def test_a_route_that_names_no_role_is_refused_even_to_an_admin(app, sign_in):
    app.add_url_rule("/forgotten", view_func=lambda: "secret", endpoint="forgotten")
    assert sign_in().get("/forgotten").status_code == app.test_client().get("/forgotten").status_code == 403


def test_every_page_says_when_the_database_is_away(app, client):
    def refuse(*_):
        raise sa.exc.OperationalError(None, None, OSError("Connection refused"))

    with app.app_context():
        sa.event.listen(db.engine, "engine_connect", refuse)
        engine = db.engine
    try:
        for method, path in requests_of(app):
            if needed_for(method, path) and not takes_token(path):
                answer = client.open(path, method=method)
                assert answer.status_code == 503, path
                assert "The database is not available" in answer.text, path
    finally:
        sa.event.remove(engine, "engine_connect", refuse)
