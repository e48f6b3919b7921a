"""Destinations through the API and the command line."""

import json

import pytest
import sqlalchemy as sa
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support import senders
from tests.support.callbacks import SECRET
from tests.support.deliveries import add_destination, build_backlog, send_events
from tests.support.verifiers import verify_accessful
from webapp.store.database import db

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def test_the_defaults_and_a_secret_that_is_given_once(app, api, handler):
    added = add_destination(api, handler, headers={"Authorization": "Bearer for-the-crm"})
    read = api.get("/destinations/crm")
    expected = {
        "format": "standard",
        "sources": [],
        "event_types": [],
        "status": "active",
        "timeout_seconds": 10,
        "max_concurrency": 8,
        "rate_per_second": None,
        "ordered": False,
        "skip_outdated": False,
        "sign_with_source_secret": False,
        "retry_delays": [10, 30, 90, 270, 810, 2400, 7200, 21600, 21600],
        "headers": {"Authorization": "•••"},
    }
    assert {field: read[field] for field in expected} == expected
    assert api.items("/destinations") == [read]
    with app.app_context():
        stored = str(tuple(db.session.execute(sa.text("SELECT * FROM destinations")).one()))
    for hidden in (added["secret"], "for-the-crm"):
        assert hidden not in stored + json.dumps(read)
    api.post("/destinations", {"name": "crm", "url": handler.url}, 409)


@sqlite_only
def test_bad_settings_are_refused_by_name_and_change_nothing(api, handler):
    add_destination(api, handler)
    before = api.get("/destinations/crm")
    for field, values in {
        "name": ["a/b", ""],
        "url": ["file:///tmp/x", "no host", handler.url.replace("//", "//user:password@"), None],
        "format": ["xml", None],
        "secret": ["", "whsec_not base64!"],
        "sources": [["absent"], None],
        "event_types": [[""], "case.failed\0"],
        "headers": [
            {"A": "1\r\nB: 2"},
            {"Content-Length": "0"},
            {"Webhook-Id": "x"},
            {"A B": "1"},
            {"A": "•••"},
        ],
        "retry_delays": [[-1], [1e99], [1] * 101, ["soon"]],
        "timeout_seconds": [0, 301, "NaN"],
        "max_concurrency": [0, 10**30, 1.5],
        "rate_per_second": [0, -1, "Infinity"],
        "colour": ["blue"],
    }.items():
        for value in values:
            new = {"name": "other", "url": handler.url, field: value}
            assert field in api.post("/destinations", new, 422)["detail"], value
            assert field in api.patch("/destinations/crm", {field: value}, 422)["detail"], value
    assert "never changes" in api.patch("/destinations/crm", {"name": "other"}, 422)["detail"]
    assert api.items("/destinations") == [before]


def test_a_change_keeps_the_other_settings_and_reaches_the_backlog(sending, api, handler, make_handler):
    add_destination(api, handler, headers={"X-Key": "for-the-old-host"}, max_concurrency=3)
    send_events(api, 1)
    api.wait_for("/deliveries", status="delivered")
    build_backlog(api, 1)
    moved = make_handler()
    assert api.patch("/destinations/crm", {"url": moved.url})["max_concurrency"] == 3
    api.post("/destinations/crm/resume")
    assert [each.wait_for()[0].headers["X-Key"] for each in (handler, moved)] == ["for-the-old-host", None]


@sqlite_only
def test_a_token_in_the_url_is_sent_but_never_shown(api, handler):
    shown = add_destination(api, handler, url=f"{handler.url}/hook?token=hidden")["url"]
    api.patch("/destinations/crm", {"url": shown})
    assert "hidden" not in json.dumps([shown, api.post("/destinations/crm/test")])
    assert handler.requests[0].path == "/hook?token=hidden"


@sqlite_only
def test_a_rotation_without_overlap_ends_the_old_secret_at_once(api, handler):
    old = add_destination(api, handler)["secret"]
    assert "secret" not in api.post(
        "/destinations/crm/rotate-secret", {"secret": senders.SECRET, "overlap_seconds": 0}
    )
    api.post("/destinations/crm/test")
    signed = handler.requests[0].body, dict(handler.requests[0].headers)
    Webhook(senders.SECRET).verify(*signed)
    with pytest.raises(WebhookVerificationError):
        Webhook(old).verify(*signed)


@sqlite_only
def test_a_test_send_shows_both_sides_and_leaves_no_trace(api, handler):
    handler.answer = (410, {"X-Trace": "t-1"}, b"gone")
    add_destination(api, handler, format="provider", sign_with_source_secret=True)
    assert "Add a source first" in api.post("/destinations/crm/test", status=409)["detail"]
    api.add_source()
    api.post("/destinations/crm/test", {"source": "absent"}, 422)

    shown = api.post("/destinations/crm/test", status=200)
    (request,) = handler.requests
    verify_accessful(request, SECRET)
    assert (json.loads(request.body)["type"], request.headers["Casehook-Origin"]) == ("casehook.test", "test")
    assert shown["request_body"].encode() == request.body
    assert shown["request_headers"].items() <= dict(request.headers).items()
    assert (shown["status_code"], shown["response_headers"]["x-trace"], shown["response_body"]) == (
        410,
        "t-1",
        "gone",
    )
    assert (api.get("/destinations/crm")["status"], api.items("/deliveries")) == ("active", [])


def test_a_retired_destination_collects_no_backlog_until_it_is_resumed(sending, api, client, handler):
    add_destination(api, handler)
    build_backlog(api, 2)
    retired = api.post("/destinations/crm/retire")
    assert (retired["status"], retired["pause_cause"]) == ("paused", "retired")
    assert "It is retired" in client.get("/destinations/crm").text
    send_events(api, 1)
    assert [each["status"] for each in api.items("/deliveries")] == ["canceled"] * 2
    assert "retired" in api.post("/redeliveries", {"filter": {}, "destination": "crm"}, 422)["detail"]

    api.post("/destinations/crm/resume")
    send_events(api, 1)
    api.wait_for("/deliveries", status="delivered")
    assert len(handler.requests) == 1


@sqlite_only
def test_the_commands_add_list_pause_and_resume(cli, api, handler):
    added = cli("destination", "add", "crm", handler.url, "--event-type", "case.failed")
    api.post("/destinations/crm/test")
    Webhook(added.stdout.split()[-1]).verify(handler.requests[0].body, dict(handler.requests[0].headers))
    for command, status in (("pause", "paused"), ("resume", "active")):
        cli("destination", command, "crm")
        (listed,) = json.loads(cli("destination", "list", "--json").stdout)
        assert (listed["status"], listed["event_types"]) == (status, ["case.failed"])

    for arguments in (("add", "crm", handler.url), ("add", "other", "nowhere"), ("pause", "absent")):
        refused = cli("destination", *arguments)
        assert (refused.exit_code != 0, len(refused.stderr.splitlines())) == (True, 1)
