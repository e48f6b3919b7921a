import hashlib
import hmac
import json

import pytest

from tests.support.callbacks import SECRET, Signed, accessful, smartpdf
from tests.support.documents import add_ended
from tests.support.maintenance import (
    add_idle_destination,
    add_submitting_source,
    stored_files,
    submit,
    tables_that_hold,
)
from tests.support.redeliveries import copy_event
from webapp.monitoring.rollups.update import catch_up
from webapp.privacy import orders, pending
from webapp.store.jobs import stopping

NAME = "zebediah"

on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


def add_plain_source(api, **options):
    api.add_source(provider="hmac", options={"signature_header": "x-signature", **options})


def send(api, payload):
    body = json.dumps(payload).encode()
    signature = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
    return api.hook(Signed(body, {"X-Signature": signature, "X-Batch": "seven"})).json["outcome"]


def test_cases_are_counted_first_and_only_those_are_erased(app, api):
    api.add_source()
    for name in (f"{NAME}-1.pdf", f"{NAME}-2.pdf", "other.pdf"):
        api.accept(accessful(name=name))
    order = {"filter": {"q": NAME}}

    counted = api.post("/cases/erase", {**order, "dry_run": True}, 200)
    assert (counted["matched"], counted["erased"]) == (2, 0)
    assert "2 match now" in api.post("/cases/erase", {**order, "at_most": 1}, 409)["detail"]
    assert len(api.items("/cases", q=NAME)) == 2
    assert api.items("/audit", q="erased") == []

    assert api.post("/cases/erase", {**order, "at_most": 2}, 200)["erased"] == 2
    assert tables_that_hold(app, NAME) == set()
    cases = [(case["title"], bool(case["erased_at"])) for case in api.items("/cases")]
    assert cases == [("other.pdf", False), (None, True), (None, True)]
    entry = api.one("/audit", q="erased")
    assert (entry["channel"], entry["subject_kind"], entry["detail"]) == ("api", "cases", "ids 1, 2")


@on_sqlite
def test_a_filter_that_narrows_nothing_erases_only_if_that_is_asked_for(api):
    api.add_source()
    api.accept(accessful())
    for nouns, order in [
        ("cases", {}),
        ("cases", {"filter": {}}),
        ("cases", {"filter": {"q": ""}}),
        ("cases", {"filter": {"q": " "}}),
        ("cases", {"filter": {"case_ids": []}}),
        ("cases", {"filter": {"title": "report"}}),
        ("cases", {"filter": {"q": "report"}, "names": ["ab"]}),
        ("documents", {"filter": {"folder": "/"}}),
        ("events", {"filter": {"flagged": None}}),
        ("events", {"filter": {"q": "report"}, "delete_at_provider": True}),
    ]:
        api.post(f"/{nouns}/erase", order, 422)
    assert api.one("/cases")["title"] == "report.pdf"
    assert api.post("/cases/erase", {"filter": {}, "everything": True})["erased"] == 1


def test_an_event_without_a_case_is_erased_and_is_still_known(app, api):
    add_plain_source(api)
    add_idle_destination(api)
    send(api, {"customer": NAME})
    event = api.one("/events")
    send(api, {"customer": "other"})
    assert (event["case_id"], event["erased_at"]) == (None, None)

    assert api.post(f"/events/{event['id']}/erase", status=200)["erased_at"]
    assert [each["status"] for each in api.items("/deliveries")] == ["pending", "canceled"]
    assert send(api, {"customer": NAME}) == "duplicate"
    assert tables_that_hold(app, NAME) == set()
    assert tables_that_hold(app, "other") == {"bodies"}
    api.post("/events/999/erase", status=404)


def test_an_erased_element_leaves_every_request_that_carried_it(app, api):
    add_plain_source(api, split="body.events", event_id="body.id")
    add_idle_destination(api)
    theirs, other = {"id": "a", "to": NAME}, {"id": "b", "to": "other"}
    assert send(api, {"events": [theirs, other]}) == "accepted"
    assert send(api, {"events": [other, theirs]}) == "duplicate"
    ids = {event["external_id"]: event["id"] for event in api.items("/events")}

    api.post(f"/events/{ids['a']}/erase")
    assert send(api, {"events": [theirs, other]}) == "duplicate"
    assert tables_that_hold(app, NAME) == set()
    assert json.loads(api.request("GET", f"/events/{ids['b']}/body").data) == other
    assert sorted(each["status"] for each in api.items("/deliveries")) == ["canceled", "pending"]
    assert tables_that_hold(app, "seven") == {"receipts"}  # the other event may be sent with these headers

    api.post(f"/events/{ids['b']}/erase")
    assert tables_that_hold(app, "seven") == set()


@on_sqlite
def test_an_event_takes_with_it_the_title_and_error_that_it_gave_its_case(app, api):
    api.add_source(provider="smartpdf")
    api.accept(smartpdf("failed", name=f"{NAME}.pdf", error_message=f"Cannot read {NAME}.pdf"))
    assert api.post("/events/erase", {"filter": {"q": NAME}})["erased"] == 1
    assert api.one("/cases")["state"] == "failed"
    assert tables_that_hold(app, NAME) == set()


def test_documents_lose_their_paths_and_files_whether_or_not_they_were_sent(app, api):
    add_submitting_source(api)
    add_ended(app, "staff/other/done.pdf", b"another result")
    others_files = stored_files(app)
    add_ended(app, f"staff/{NAME}/done.pdf", b"a result", reference=NAME)
    submit(api, "cv.pdf", path=f"staff/{NAME}/cv.pdf")
    submit(api, "cv.pdf", path=f"{NAME}/copy.pdf")

    assert api.post("/documents/erase", {"filter": {"folder": f"staff/{NAME}"}})["erased"] == 2
    assert tables_that_hold(app, NAME) == set()
    assert stored_files(app) == others_files
    assert [(each["path"], each["state"]) for each in api.items("/documents")] == [
        (None, "canceled"),
        (None, "canceled"),
        (None, "completed"),
        ("staff/other/done.pdf", "completed"),
    ]


def test_the_worker_finishes_a_long_erasure_and_leaves_later_cases_alone(app, api, monkeypatch):
    monkeypatch.setattr(orders, "_WAIT_SECONDS", 0)
    api.add_source()
    copy_event(app, api.accept(accessful(name=NAME))["id"], 120)

    result = api.post("/cases/erase", {"filter": {"source": "docs"}})
    assert (result["erased"], result["waiting"], api.get("/erasures")["waiting"]) == (0, 1, 1)
    api.accept(accessful(name="later.pdf"))
    with app.app_context():
        stopping().clear()
        assert pending.has_work()
        assert pending.erase_waiting() == "Erased 1 record."
    assert api.get("/erasures")["waiting"] == 0
    assert tables_that_hold(app, NAME) == set()
    assert api.one("/cases", q="later.pdf")


def test_names_are_removed_where_no_case_leads(app, api):
    name = "Zebediah Müller"
    api.add_source(provider="smartpdf")
    add_idle_destination(api)
    api.accept(smartpdf("failed", error_message=f"Cannot read {name}"))
    api.hook(smartpdf(name=name, secret="wrong"))  # its JSON escapes the ü
    api.hook(smartpdf(name="other.pdf", secret="wrong"))
    nightly = {"cron": "0 2 * * *", "timezone": "UTC"}
    theirs = api.post("/redeliveries", {"filter": {"q": name}, "description": f"For {name}", **nightly})
    other = api.post("/redeliveries", {"filter": {"q": "other"}, **nightly})
    with app.app_context():
        catch_up()
    order = {"filter": {"q": name}, "names": ["zebediah muller"]}

    found = api.post("/cases/erase", {**order, "dry_run": True})["mentions"]
    assert (found["receipts"], found["canceled_redeliveries"]) == (1, [theirs["id"]])
    assert tables_that_hold(app, NAME) >= {"bodies", "redeliveries", "rollups"}

    api.post("/cases/erase", order)
    assert tables_that_hold(app, NAME) == set()
    assert api.one("/receipts", outcome="rejected")
    assert api.get(f"/redeliveries/{theirs['id']}")["status"] == "canceled"
    assert api.get(f"/redeliveries/{other['id']}") == other
