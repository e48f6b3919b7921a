import html
import json

import pytest

from tests.support.callbacks import accessful
from tests.support.deliveries import add_destination
from webapp.delivery import routing_preview

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])
TYPO = "Its sources are not known to send the event type case.complete. Did you mean case.completed?"
NO_MATCH = "None of the latest 3 events of its sources matches."


@pytest.fixture
def events(api):
    link = "https://files.example.com/a?token=abcdef123456"
    callbacks = (accessful(code="A<b>", link=link), accessful(code=7), accessful("failed", code="B"))
    return [api.accept(each)["id"] for each in callbacks]


def test_a_preview_counts_and_shows_the_output_beside_the_input(api, events):
    api.add_source("other")
    api.hook(accessful(code="A2"), "other")
    settings = {
        "sources": ["docs"],
        "filter": "starts_with(body.code, 'A')",
        "transform": "[body.code, body.link]",
    }

    found = api.post("/destinations/preview", settings, 200)

    assert (found["checked"], found["matched"], found["failed"], found["warnings"]) == (3, 1, 1, [])
    fails, matches = found["examples"]
    assert (fails["event_id"], "cannot take the number" in fails["error"]) == (events[1], True)
    assert json.loads(matches["input"])["body"]["code"] == json.loads(matches["output"])[0] == "A<b>"
    assert "abcdef123456" not in json.dumps(found)
    assert api.items("/deliveries") == api.items("/destinations") == []


@sqlite_only
def test_a_preview_that_runs_out_of_time_counts_only_what_it_checked(api, events, monkeypatch):
    monkeypatch.setattr(routing_preview, "_SECONDS", -1)
    found = api.post("/destinations/preview", {"filter": "body.code"}, 200)
    assert (found["checked"], found["matched"]) == (1, 1)


def test_a_subscription_that_would_get_nothing_is_warned_about(api, client, handler, events, monkeypatch):
    def warnings(**changes):
        return api.patch("/destinations/crm", changes).get("warnings", [])

    assert add_destination(api, handler, event_types=["case.complete"])["warnings"] == [TYPO, NO_MATCH]
    assert TYPO in client.get("/destinations/crm").text
    assert warnings(event_types=["case.*"]) == []
    assert warnings(filter="body.code == 'Z'") == [NO_MATCH]
    assert warnings(filter=None, event_types=["case.failed", "task.*"]) == [
        "Its sources are not known to send the event type task.*."
    ]

    # A type that the provider does not list is known once a source has sent it, however long ago.
    api.accept(accessful("archived"))
    api.accept(accessful("failed"))
    monkeypatch.setattr(routing_preview, "RECENT", 1)
    assert warnings(event_types=["case.failed", "case.archived"]) == []
    api.add_source("other")
    assert len(warnings(sources=["other"])) == 1


@sqlite_only
def test_the_form_previews_saves_and_clears_the_expressions(api, client, handler, events):
    typed = {
        "name": "crm",
        "url": handler.url,
        "filter": "body.code == 'A<b>'",
        "transform": "{c: body.code}",
    }
    asked = {"HX-Request": "true", "HX-Target": "preview"}

    shown = client.post("/new-destination", data=typed | {"preview": "1"}, headers=asked).text
    assert "1 of 3 recent events matches." in shown
    assert "A&lt;b&gt;" in shown
    assert "A<b>" not in shown
    assert api.items("/destinations") == []

    mistyped = typed | {"filter": "startswith(type, 'a')"}
    assert (
        "startswith()"
        in client.post("/new-destination", data=mistyped | {"preview": "1"}, headers=asked).text
    )
    refused = client.post("/new-destination", data=mistyped)
    assert (refused.status_code, mistyped["filter"] in html.unescape(refused.text)) == (422, True)

    client.post("/new-destination", data=typed)
    assert typed["filter"] in html.unescape(client.get("/destinations/crm").text)
    client.post("/destinations/crm/edit", data=typed | {"filter": " "})
    saved = api.get("/destinations/crm")
    assert (saved["filter"], saved["transform"]) == (None, typed["transform"])


@sqlite_only
def test_the_commands_and_the_file_set_preview_and_warn(api, cli, handler, events, tmp_path):
    expressions = ("--filter", "body.code == 'B'", "--transform", "{t: type}")
    shown = cli("destination", "preview", *expressions).stdout
    assert "Matching: 1." in shown
    assert '{"t":"case.failed"}' in shown
    assert (
        TYPO
        in cli("destination", "add", "crm", handler.url, "--event-type", "case.complete", *expressions).stderr
    )

    file = tmp_path / "casehook.yml"
    entry = {
        "url": handler.url,
        "event_types": ["case.complete"],
        "filter": "body.code",
        "transform": "{t: type}",
    }
    file.write_text(json.dumps({"version": 1, "destinations": {"crm": entry}}))
    assert TYPO in cli("config", "apply", str(file)).output
    assert api.get("/config")["destinations"]["crm"].items() >= entry.items()

    (warning,) = cli("destination", "set", "crm", "filter=", "event_types=case.*").stderr.splitlines()
    assert "is managed by casehook.yml" in warning
    assert api.get("/destinations/crm")["filter"] is None
