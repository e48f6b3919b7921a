from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import time_machine

from tests.support.access import EMAIL, PASSWORD, add_user, browser_of, is_signed_in, log_in
from webapp import clock
from webapp.access.setup import setup_path
from webapp.queries.access import all_users

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def copy_of(app, client):
    thief = app.test_client()
    thief.set_cookie("casehook_session", client.get_cookie("casehook_session").value)
    return thief


def test_the_setup_link_makes_one_admin_however_many_use_it_at_once(app):
    with app.app_context():
        path = setup_path()
    assert "Create the first admin" in app.test_client().get(path).text

    def use(number):
        client = app.test_client()
        client.post(path, data={"email": f"admin{number}@example.com", "password": PASSWORD})
        return is_signed_in(client)

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(use, range(3))) == [False, False, True]
    with app.app_context():
        assert [user.role for user in all_users()] == ["admin"]
    assert app.test_client().get(path).location == "/login"


@sqlite_only
@pytest.mark.parametrize("query", ["", "?token=", "?token=" + "0" * 32, "?token=é%00"])
def test_setup_needs_its_token(app, query):
    answer = app.test_client().post("/setup" + query, data={"email": EMAIL, "password": PASSWORD})
    assert answer.status_code == 403
    assert "There are no users yet" in app.test_client().get("/login").text


def test_a_wrong_password_and_an_unknown_email_are_answered_alike(app):
    add_user(app)
    client = app.test_client()
    for email, password in [
        (EMAIL, "wrong"),
        ("nobody@example.com", PASSWORD),
        ("\0é" * 900, "\0"),
        ("", ""),
    ]:
        answer = log_in(client, email, password)
        assert answer.status_code == 422
        assert "The email or the password is wrong." in answer.text
    assert not is_signed_in(client)
    log_in(client, " Admin@Example.COM ")
    assert is_signed_in(client)


@sqlite_only
def test_next_leads_only_to_our_own_pages(app):
    add_user(app)
    assert log_in(app.test_client(), next="/cases?state=failed").location == "/cases?state=failed"
    client = browser_of(app)
    for wanted, reached in [
        ("//example.org", "/"),
        ("https://example.org/", "/"),
        ("javascript:alert(1)", "/"),
        ("/a/..//example.org", "/"),
        ("/%2e%2e//example.org", "/"),
        ("/\\example.org", "/%5Cexample.org"),
        ("/\t/example.org", "/%09/example.org"),
        ("/\r\nSet-Cookie: a", "/%0D%0ASet-Cookie:%20a"),
    ]:
        assert client.get("/login", query_string={"next": wanted}).location == reached


def test_signing_out_kills_that_cookie_and_no_other(app):
    add_user(app)
    laptop, phone = browser_of(app), browser_of(app)
    thief = copy_of(app, laptop)
    assert is_signed_in(thief)
    laptop.post("/logout")
    assert [is_signed_in(each) for each in (laptop, thief, phone)] == [False, False, True]


@sqlite_only
def test_a_sign_in_ends_after_fourteen_days_however_much_it_is_used(app):
    add_user(app)
    client, start = browser_of(app), clock.now()
    for days, expected in [(13, True), (15, False)]:
        with time_machine.travel(start + timedelta(days=days)):
            assert is_signed_in(client) is expected


def test_changing_a_password_ends_the_other_sign_ins(app):
    add_user(app)
    laptop, phone = browser_of(app), browser_of(app)
    thief = copy_of(app, laptop)
    refused = laptop.post("/account", data={"current_password": "wrong", "password": "a newer password"})
    assert (refused.status_code, is_signed_in(phone)) == (422, True)
    laptop.post("/account", data={"current_password": PASSWORD, "password": " caf\u00e9 au lait "})
    assert [is_signed_in(each) for each in (laptop, thief, phone)] == [True, False, False]
    assert log_in(phone).status_code == 422
    assert log_in(phone, password=" cafe\u0301 au lait ").status_code == 303


@sqlite_only
def test_a_one_time_link_works_once_and_is_no_cookie(app, cli):
    add_user(app)
    first, second = (urlsplit(cli("user", "link", EMAIL).stdout.strip()) for _ in range(2))
    client, latecomer = app.test_client(), app.test_client()
    with client.session_transaction() as cookie:
        cookie["_user_id"] = second.query.removeprefix("token=")
    assert not is_signed_in(client)
    with time_machine.travel(clock.now() + timedelta(minutes=61)):
        assert latecomer.get(first.path, query_string=first.query).location == "/login"
    app.test_client().head(first.path, query_string=first.query)
    for each in (client, latecomer):
        each.get(first.path, query_string=first.query)
    assert (is_signed_in(client), is_signed_in(latecomer)) == (True, False)


@sqlite_only
def test_times_are_shown_in_the_chosen_zone(client):
    assert client.post("/account", data={"timezone": "Mars/Olympus"}).status_code == 422
    client.post("/account", data={"timezone": "Asia/Tokyo"})
    assert "times in Asia/Tokyo" in client.get("/account").text
    client.post("/account", data={"timezone": ""})
    assert "times in UTC" in client.get("/account").text
