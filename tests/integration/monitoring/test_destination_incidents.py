import pytest

from tests.support.callbacks import accessful
from tests.support.deliveries import add_destination, wait_for_retry, wait_for_status
from tests.support.incidents import click, summaries
from tests.support.redeliveries import copy_event, end_deliveries, settle, update
from tests.support.waiting import eventually
from webapp.store.models.deliveries import Delivery
from webapp.worker import working

pytestmark = pytest.mark.usefixtures("docs")


def test_a_failure_that_lasts_is_an_incident_until_a_retry_succeeds(app, api, client, handler, review, later):
    handler.answer = 500
    add_destination(api, handler, retry_delays=[3600])
    api.hook(accessful())
    with working(app, 0.1):
        wait_for_retry(api)
    later(seconds=16)
    (incident,) = review(kind="destination_failing")
    assert incident["summary"] == "crm is failing, with 1 delivery waiting"

    handler.answer = 200
    click(client, incident, "Retry now")
    with working(app, 0.1):
        api.wait_for("/deliveries", status="delivered")
    assert review() == []


def test_a_destination_that_is_gone_is_resumed_from_its_incident(app, api, client, handler, review):
    handler.answer = 410
    add_destination(api, handler)
    api.hook(accessful())
    with working(app, 0.1):
        wait_for_status(api, "paused")
    (incident,) = review(kind="destination_failing")
    assert "410 Gone" in incident["summary"]
    click(client, incident, "Resume")
    assert review() == []


def test_a_pause_by_an_operator_is_no_incident(api, handler, review, later):
    add_destination(api, handler)
    api.post("/destinations/crm/pause")
    api.hook(accessful())
    later(hours=1)
    assert review() == []


def test_missed_events_count_once_each_until_they_are_delivered(app, api, client, handler, review):
    def redeliver():
        api.post("/redeliveries", {"filter": {"delivery_status": "failed"}, "destination": "crm"})
        settle(app)

    add_destination(api, handler)
    for _ in range(3):
        api.hook(accessful())
    end_deliveries(app, "failed")
    (incident,) = review()
    assert incident["summary"] == "crm missed 3 events"
    assert "3 deliveries" in click(client, incident, "Redeliver").text

    redeliver()
    assert review() == [incident]
    end_deliveries(app, "delivered", Delivery.event_id == 1)
    end_deliveries(app, "failed")
    assert summaries(review()) == ["crm missed 2 events"]

    redeliver()
    with working(app, 0.1):
        eventually(lambda: len(api.items("/deliveries", status="delivered")) == 3)
    assert review() == []

    api.hook(accessful())
    end_deliveries(app, "failed")
    assert summaries(review()) == ["crm missed 1 event"]


def test_a_missed_repeat_is_made_good_by_the_event_that_it_repeats(app, api, handler, review):
    add_destination(api, handler)
    first = api.accept(accessful())["id"]
    (repeat,) = copy_event(app, first, repeats_id=first)
    update(app, Delivery, event_id=repeat)
    end_deliveries(app, "failed")
    assert len(review()) == 1

    api.post("/redeliveries", {"filter": {"delivery_status": "failed"}})
    settle(app)
    end_deliveries(app, "delivered")
    assert api.one("/deliveries", status="delivered")["event_id"] == first
    assert review() == []
