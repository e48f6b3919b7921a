import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa
import time_machine

from tests.support.access import EMAIL, PASSWORD, add_user, browser_of, is_signed_in, log_in
from tests.support.api import Api, flask_sender
from webapp import clock
from webapp.access.users import disable_user, set_role
from webapp.errors import Conflict
from webapp.queries.access import all_users
from webapp.store.database import rows
from webapp.store.models.access import Role, Token

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])
OPERATOR = "operator@example.com"


def test_commands_add_change_and_disable_a_user(app, cli):
    cli("user", "add", OPERATOR, "--role", "operator", input=f"{PASSWORD}\n{PASSWORD}\n")
    client = browser_of(app, OPERATOR)
    cli("user", "passwd", OPERATOR, "--password-stdin", input="another password\n")
    assert not is_signed_in(client)
    assert log_in(client, OPERATOR, "another password").status_code == 303

    cli("user", "disable", OPERATOR)
    assert log_in(app.test_client(), OPERATOR, "another password").status_code == 422
    (listed,) = json.loads(cli("user", "list", "--json").stdout)
    assert (listed["email"], listed["role"], listed["status"]) == (OPERATOR, "operator", "disabled")
    cli("user", "enable", OPERATOR)
    assert not is_signed_in(client)
    assert log_in(client, OPERATOR, "another password").status_code == 303


@sqlite_only
@pytest.mark.parametrize(
    ("command", "typed", "cause"),
    [
        ("user add ADMIN@example.com --role viewer --password-stdin", PASSWORD, "already a user"),
        ("user add nobody --role viewer --password-stdin", PASSWORD, "email address"),
        ("user add a@example.com --role viewer --password-stdin", "short", "at least 8"),
        ("user add a@example.com --role owner", "", "--role"),
        ("user passwd nobody@example.com", "", "no user"),
        (f"user disable {EMAIL}", "", "last active admin"),
        (f"user role {EMAIL} viewer", "", "last active admin"),
        ("token revoke nothing", "", "no token"),
    ],
)
def test_a_mistake_gets_one_line(app, cli, command, typed, cause):
    add_user(app)
    result = cli(*command.split(), input=typed)
    assert result.exit_code != 0
    (line,) = result.stderr.splitlines()
    assert cause in line


@sqlite_only
def test_the_last_admin_goes_only_by_force(app, cli):
    admin, client = add_user(app), browser_of(app)
    client.post(f"/settings/users/{admin}/disable")
    client.post(f"/settings/users/{admin}/role", data={"role": "viewer"})
    assert client.get("/settings").text.count("This is the last active admin.") == 2
    cli("user", "disable", EMAIL, "--force")
    assert not is_signed_in(client)


def test_two_admins_cannot_remove_each_other_at_once(app, actor):
    first, second = add_user(app), add_user(app, "second@example.com")

    def attempt(change):
        with app.app_context(), suppress(Conflict):
            change()

    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                attempt, [lambda: disable_user(first, actor), lambda: set_role(second, Role.VIEWER, actor)]
            )
        )
    with app.app_context():
        assert [(user.role, user.status) for user in all_users()].count(("admin", "active")) == 1


@sqlite_only
def test_an_admin_manages_a_user_on_the_settings_page(app, client):
    refused = client.post("/settings", data={"email": "<b>x</b>", "role": "viewer", "password": PASSWORD})
    assert refused.status_code == 422
    assert "&lt;b&gt;x&lt;/b&gt;" in refused.text
    assert PASSWORD not in refused.text
    client.post("/settings", data={"email": OPERATOR, "role": "operator", "password": PASSWORD})
    page = re.search(rf'href="([^"]+)">{OPERATOR}', client.get("/settings").text)[1]
    theirs = browser_of(app, OPERATOR)
    assert theirs.get("/settings").status_code == 403
    client.post(f"{page}/role", data={"role": "admin"})
    assert theirs.get("/settings").status_code == 200
    client.post(page, data={"password": "another password"})
    assert not is_signed_in(theirs)


def test_a_token_is_stored_hashed_shows_its_use_expires_and_is_revoked(app, cli):
    (token,) = cli("token", "create", "ci", "--role", "viewer", "--days", 2).stdout.splitlines()
    assert "already a token" in cli("token", "create", "ci", "--role", "admin").stderr
    api = Api(flask_sender(app), token)
    api.get("/cases", 200)
    assert json.loads(cli("token", "list", "--json").stdout)[0]["last_used_at"]
    with app.app_context():
        assert token[4:] not in repr(rows(sa.select(Token.__table__)))
    with time_machine.travel(clock.now() + timedelta(days=3)):
        api.get("/cases", 401)
        assert "expired" in cli("token", "list").stdout
    cli("token", "revoke", "ci")
    api.get("/cases", 401)
    assert cli("token", "create", "ci", "--role", "admin").exit_code == 0


@sqlite_only
def test_the_page_shows_a_new_token_once(app, client):
    past = {"name": "ci", "role": "viewer", "expires_at": "2001-01-01T00:00"}
    assert "Must be in the future" in client.post("/settings/tokens", data=past).text
    token = re.search(r"chk_[\w-]+", client.post("/settings/tokens", data=past | {"expires_at": ""}).text)[0]
    api, page = Api(flask_sender(app), token), client.get("/settings/tokens").text
    api.get("/cases", 200)
    assert token not in page
    client.post(re.search(r'action="([^"]+/revoke)"', page)[1])
    api.get("/cases", 401)


def test_the_audit_log_hears_from_pages_api_and_commands_and_is_filtered_and_exported(api, client, cli):
    api.add_source()
    client.post("/settings/tokens", data={"name": "=1+1", "role": "viewer"})
    cli("token", "revoke", "=1+1")

    def exported(**query):
        text = client.get("/settings/audit.csv", query_string=query).text.lstrip("\ufeff")
        return [(row["channel"], row["action"], row["subject"]) for row in csv.DictReader(io.StringIO(text))]

    assert exported(q="1+1") == [("command", "revoked", "'=1+1"), ("page", "created", "'=1+1")]
    assert exported(kind="source") == exported(channel="api") == [("api", "added", "docs")]
    assert exported(q="%") == exported(q="\0") == []
    page = client.get("/settings/audit?kind=source").text
    assert ">docs</a>" in page
    assert "=1+1" not in page


@pytest.mark.parametrize("database", ["postgresql"])
def test_the_settings_in_effect_show_no_secret(environment, request):
    environment["CASEHOOK_DATABASE_URL"] = environment["CASEHOOK_DATABASE_URL"].replace("@", ":hidden-1@")
    environment["CASEHOOK_HEARTBEAT_URL"] = "http://127.0.0.1:1/hidden-2"
    environment["CASEHOOK_OLD_SECRET_KEY"] = "hidden-3" * 4
    environment["CASEHOOK_KEEP_FILES_DAYS"] = "123"
    page = request.getfixturevalue("client").get("/settings/install").text
    assert ">123<" in page
    assert "hidden-" not in page
    assert environment["CASEHOOK_SECRET_KEY"] not in page
