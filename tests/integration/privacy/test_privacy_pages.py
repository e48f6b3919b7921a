import pytest

from tests.support.callbacks import accessful
from tests.support.forms import hidden_fields
from tests.support.pages import error_beside, links_of, press, text_of

pytestmark = pytest.mark.parametrize("database", ["sqlite"])

ERASE = "/settings/privacy/erase"


@pytest.fixture(autouse=True)
def events(api):
    api.add_source()
    return [api.accept(accessful(name=name)) for name in ("zebediah-1.pdf", "zebediah-2.pdf", "other.pdf")]


def confirm(client, page, **typed):
    fields = {**hidden_fields(page, ERASE), "step": "erase", **typed}
    return client.post(ERASE, data=fields, follow_redirects=True)


def erased(api, path):
    return sorted(item["id"] for item in api.items(path) if item["erased_at"])


def test_a_person_is_found_and_what_was_counted_is_erased(api, client):
    found = client.get("/settings/privacy?name=Zebediah")
    assert "2 cases" in text_of(found)
    page = client.get(links_of(found, "list=cases")[0])
    assert "2 cases match" in text_of(page)
    assert links_of(page, "/settings/privacy.name=Zebediah")  # Cancel leads back to the search
    api.accept(accessful(name="zebediah-3.pdf"))

    assert "names have changed" in text_of(confirm(client, page, names="other"), 422)
    assert erased(api, "/cases") == []
    after = text_of(confirm(client, page, names="Zebediah"))
    assert "Erased 2 cases." in after
    assert "What is kept 1 case" in after
    assert erased(api, "/cases") == [1, 2]
    assert error_beside(client.get("/settings/privacy?name=ab"), "name")


def test_ticked_events_are_erased(api, client, sign_in):
    assert ERASE in client.get("/events").text
    assert ERASE not in sign_in("operator").get("/events").text
    page = client.get(f"{ERASE}?list=events&scope=ticked&id=1&id=3&source=docs")
    assert "Erased 2 events." in text_of(confirm(client, page))
    assert erased(api, "/events") == [1, 3]
    assert "No rows are ticked" in text_of(client.get(f"{ERASE}?list=events&scope=ticked"), 409)


def test_erasing_a_whole_list_needs_a_tick(api, client):
    page = client.get(f"{ERASE}?list=cases&scope=all")
    assert "must be ticked" in error_beside(confirm(client, page), "everything").lower()
    assert erased(api, "/cases") == []
    assert "Erased 3 cases." in text_of(confirm(client, page, everything="true"))


def test_an_event_is_erased_from_its_page(client):
    assert "erased" in press(client, "/events/1/erase")
    shown = text_of(client.get("/events/1"))
    assert "Its content was erased" in shown
    assert "zebediah" not in shown
