import re
from datetime import timedelta

import pytest
import time_machine

from tests.support.forms import hidden_fields
from tests.support.incidents import click
from tests.support.maintenance import prune_in
from tests.support.pages import links_of, press, text_of
from tests.support.sites import taking_callbacks
from tests.support.submissions import Desk, run_until_quiet
from webapp import clock
from webapp.monitoring.incidents.lifecycle import review_incidents
from webapp.privacy import provider_copies
from webapp.sandbox import Behaviour, Sandbox
from webapp.store.jobs import stopping

ERASE = "/settings/privacy/erase"


@pytest.fixture
def desk(app, api, monkeypatch):
    """With one completed case at Accessful, which has the id 1."""
    monkeypatch.setattr(provider_copies, "_PAUSE_SECONDS", 0)
    with taking_callbacks(app), Sandbox(Behaviour(speed=1000)) as sandbox:
        desk = Desk(api, sandbox)
        desk.submit("theirs.pdf")
        run_until_quiet(app, sandbox)
        yield desk


def take_turn(app):
    with app.app_context():
        stopping().clear()
        provider_copies.delete_waiting()
        review_incidents()


def is_deleted(desk):
    return desk.sandbox.accessful.job(desk.api.get("/cases/1")["external_id"]).deleted


def test_the_providers_copy_is_deleted_only_on_request_and_once(app, api, client, desk):
    desk.submit("other.pdf", "smartpdf")
    run_until_quiet(app, desk.sandbox)
    order = {"filter": {"case_ids": [1, 2]}}
    assert api.post("/cases/erase", order)["at_provider"] == 1
    api.post("/cases/erase", {**order, "delete_at_provider": True, "dry_run": True})
    take_turn(app)
    assert not is_deleted(desk)
    assert "This did not delete the copy at Accessful" in text_of(client.get("/cases/1"))

    for _ in range(2):
        api.post("/cases/erase", {**order, "delete_at_provider": True})
        take_turn(app)
    assert is_deleted(desk)
    assert len(desk.calls("delete")) == 1
    assert "It was deleted at Accessful" in text_of(client.get("/cases/1"))
    assert api.items("/audit", q="also at the provider")


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_deletion_that_fails_is_reported_and_tried_again(app, api, client, desk):
    desk.sandbox.accessful.fail_next(503, call="delete")
    api.post("/documents/erase", {"filter": {"q": "theirs"}, "delete_at_provider": True})
    take_turn(app)

    (waiting,) = api.get("/erasures")["provider_deletions"]
    assert "503" in waiting["error"]
    assert "still to be deleted at Accessful" in text_of(client.get("/cases/1"))
    assert waiting["error"] in text_of(
        click(client, api.one("/incidents", kind="set_aside"), "Show the list")
    )
    prune_in(app, 30, history=1)
    with time_machine.travel(clock.now() + timedelta(minutes=2)):
        take_turn(app)
    assert is_deleted(desk)
    assert api.one("/incidents", kind="set_aside")["resolution"] == "recovered"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_deletion_that_waits_can_be_called_off(app, api, client, desk):
    page = client.get(links_of(client.get("/cases/1"), ERASE)[0])
    assert re.search(r'name="delete_at_provider"[^>]* checked', page.text)
    fields = {**hidden_fields(page, ERASE), "step": "erase", "delete_at_provider": "true"}
    assert "will delete 1 case at the provider" in press(client, ERASE, **fields)
    assert "no longer tries" in press(client, "/cases/1/keep-at-provider")
    take_turn(app)
    assert not is_deleted(desk)
    api.post("/cases/1/keep-at-provider", status=409)


@pytest.mark.parametrize("database", ["sqlite"])
def test_an_open_case_that_was_deleted_there_is_no_longer_waited_for(app, api, client, desk):
    desk.submit("stuck.pdf")
    run_until_quiet(app, desk.sandbox)
    api.post("/cases/erase", {"filter": {"case_ids": [2]}, "delete_at_provider": True})
    take_turn(app)
    assert "Waiting for Accessful" not in text_of(client.get("/cases/2"))

    press(client, "/cases/2/check")
    take_turn(app)

    assert "polling has stopped" in text_of(client.get("/cases/2"))
    assert api.get("/cases/2")["handled_at"]
    assert api.items("/incidents", kind="cases_stuck") == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_nothing_advises_fetching_or_resending_what_was_erased(app, api, cli, client, desk, tmp_path):
    desk.submit("fail.pdf")
    run_until_quiet(app, desk.sandbox)
    api.post("/cases/erase", {"filter": {"case_ids": [1, 2]}})
    take_turn(app)

    case = text_of(client.get("/cases/2"))
    assert "Any reason that it gave was erased." in case
    assert "Resubmit" not in case
    assert "cannot be resubmitted, because they were erased" in text_of(client.get("/attention"))
    assert "holds no result" not in cli("results", "--to", tmp_path / "out").output
    assert (tmp_path / "out/manifest.csv").read_text().count("It was erased.") == 2
