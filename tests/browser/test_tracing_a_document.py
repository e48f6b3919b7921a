import re

from playwright.sync_api import expect

from tests.support.callbacks import accessful


def test_find_out_what_happened_to_a_document_by_keyboard(page, api):
    api.add_source()
    api.accept(accessful("failed", name="Straße.pdf"))
    page.goto("/receipts")
    page.keyboard.press("Control+k")
    page.keyboard.type("STRASSE\n")
    page.get_by_role("table", name="Cases").get_by_role("link", name="Straße.pdf").press("Enter")
    expect(page.get_by_text("Accessful reported a failure")).to_be_visible()
    page.wait_for_load_state()
    page.evaluate("window.notReloaded = true")

    page.get_by_label("Add a note").fill("Sent to support")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".timeline")).to_contain_text("Sent to support")
    expect(page.get_by_label("Add a note")).to_have_value("")
    page.get_by_role("button", name="Mark as handled").press("Enter")
    expect(page.get_by_role("button", name="Reopen")).to_be_focused()
    expect(page.locator("#notices")).to_have_text("Marked as handled.")
    assert page.evaluate("window.notReloaded")


def test_copy_the_whole_of_a_shortened_id(page_as, api):
    api.add_source()
    api.accept(accessful())
    page = page_as(permissions=["clipboard-read", "clipboard-write"])
    page.goto("/cases")
    page.get_by_role("button", name="Copy the provider’s id").click()
    expect(page.locator("#announcer")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == api.one("/cases")["external_id"]


def test_read_times_in_ones_own_zone_and_choose_a_theme(page_as, api):
    api.add_source()
    api.accept(accessful(at="2020-07-01T10:00:00Z"))
    page = page_as(timezone_id="Asia/Tokyo")
    page.goto("/events/1")
    page.get_by_label("Account menu").click()
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.get_by_text("1 Jul 2020, 19:00:00")).to_have_attribute(
        "title", re.compile("2020-07-01T10:00:00Z")
    )
