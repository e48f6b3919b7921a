from playwright.sync_api import expect

from tests.support.callbacks import accessful
from tests.support.deliveries import add_destination
from webapp.delivery.redeliveries import orders


def test_an_operator_backfills_a_destination_and_sees_the_count_first(
    api, page, handler, worker, monkeypatch
):
    monkeypatch.setattr(orders, "_FEW_EVENTS", 1)  # so the page asks for its count, as over a long history
    api.add_source()
    for _ in range(3):
        api.accept(accessful())
    add_destination(api, handler)

    page.goto("/destinations/crm")
    page.get_by_role("link", name="Backfill").click()
    expect(page.get_by_role("region", name="Count")).to_contain_text("3 to crm")
    page.get_by_role("button", name="Redeliver").click()

    expect(page.get_by_text("3 of 3 delivered")).to_be_visible()
    assert len(handler.requests) == 3
