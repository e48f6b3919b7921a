import re

import pytest
from playwright.sync_api import expect

from tests.support.callbacks import accessful
from webapp.access.users import NewUser, create_user
from webapp.monitoring.incidents.lifecycle import review_incidents
from webapp.monitoring.rollups.update import catch_up
from webapp.worker import working


@pytest.fixture(autouse=True)
def cases(api):
    api.add_source()
    for name, state in [("alpha", "completed"), ("beta", "failed"), ("gamma", "failed")]:
        api.accept(accessful(state, name=f"{name}.pdf"))


def rows(page):
    return page.locator("tbody tr")


def refresh(page):
    """Moves the page's clock to its next refresh, and waits for the answer."""
    with page.expect_response(lambda response: response.request.headers.get("hx-target") == "results"):
        page.clock.fast_forward(5000)


def test_filter_open_a_row_and_come_back(page):
    page.goto("/cases")
    page.evaluate("window.notReloaded = true")
    page.locator("summary", has_text="State").click()
    page.get_by_role("checkbox", name="Failed").check()
    expect(rows(page)).to_have_count(2)
    expect(page.get_by_role("checkbox", name="Failed")).to_be_focused()
    page.get_by_label("Filter by text").focus()
    page.keyboard.type("BET")  # "BE" alone is in one random id out of ten
    expect(rows(page)).to_have_count(1)
    page.keyboard.type("A")
    expect(page).to_have_url(re.compile(r"/cases\?(q=BETA&state=failed|state=failed&q=BETA)$"))
    assert page.evaluate("window.notReloaded")

    page.get_by_role("link", name="beta.pdf").click()
    expect(page.get_by_role("heading", name="beta.pdf")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    expect(page.get_by_label("Filter by text")).to_have_value("BETA")
    expect(rows(page)).to_have_count(1)
    page.go_back()
    expect(rows(page)).to_have_count(3)


def test_ticks_and_focus_outlast_refreshes(page, api):
    page.clock.install()
    page.goto("/cases")
    page.get_by_label("Tick case 2").check()
    page.get_by_role("link", name="alpha.pdf").focus()
    for count in (4, 5):
        api.accept(accessful())
        refresh(page)
        expect(rows(page)).to_have_count(count)
    expect(page.get_by_label("Tick case 2")).to_be_checked()
    expect(page.get_by_role("link", name="alpha.pdf")).to_be_focused()
    expect(page.get_by_text("Ticked rows (1)")).to_be_visible()


def test_focus_stays_on_a_total_that_changes_while_an_incident_appears_above_it(page, api, app):
    page.clock.install()
    page.goto("/")
    total = page.locator(".stats").get_by_role("link", name="Failed cases")
    total.focus()
    with app.app_context():
        catch_up()
        review_incidents()
    page.clock.fast_forward(5000)
    expect(page.get_by_role("heading", name="2 cases failed")).to_be_visible()
    expect(total).to_contain_text("2")
    expect(total).to_be_focused()


def test_a_page_left_open_learns_of_incidents_and_of_the_worker(page, api, app):
    page.clock.install()
    page.goto("/cases")
    expect(page.get_by_text("No worker is running")).to_be_visible()
    expect(page.locator("#attention-count")).to_be_empty()
    with working(app):
        api.wait_for("/incidents")
        refresh(page)
        expect(page.locator("#attention-count")).to_have_text("1")
    expect(page.get_by_text("No worker is running")).to_have_count(0)


def test_mark_the_ticked_cases_as_handled(page, api):
    def mark():
        page.get_by_role("button", name="Mark as handled").click()
        page.get_by_role("dialog").get_by_role("button", name="Mark as handled").click()

    page.goto("/cases?state=failed")
    mark()
    expect(page.get_by_text("No rows are ticked")).to_be_visible()
    page.get_by_label("Tick all rows").check()
    mark()
    expect(page.get_by_text("2 cases marked as handled.")).to_be_visible()
    expect(page).to_have_url(re.compile(r"/cases\?state=failed$"))
    assert api.one("/cases", handled="false")["title"] == "alpha.pdf"


def test_a_sign_in_that_ends_takes_the_whole_window_to_the_sign_in_page_and_back(page_as, app, actor):
    user = NewUser(email="viewer@example.com", role="viewer", password="a password for this test")
    with app.app_context():
        create_user(user, actor)
    page = page_as(statuses=[401])
    page.clock.install()
    page.goto("/cases?state=failed")
    page.context.clear_cookies()
    page.clock.fast_forward(5000)  # the page may be gone before the browser reports the answer
    expect(page).to_have_url(re.compile(r"/login\?next=%2Fcases%3Fstate%3Dfailed$"))
    expect(page.get_by_role("navigation", name="Main")).to_have_count(0)

    page.get_by_label("Email").fill(user.email)
    page.get_by_label("Password").fill("a password for this test")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/cases\?state=failed$"))
    expect(rows(page)).to_have_count(2)


def test_a_list_that_cannot_refresh_says_so_until_it_can(page_as):
    page = page_as(statuses=[503])
    page.clock.install()
    page.goto("/cases")
    page.route("**/cases", lambda route: route.fulfill(status=503), times=1)
    refresh(page)
    expect(page.get_by_text("could not be refreshed")).to_be_visible()
    refresh(page)
    expect(page.get_by_text("could not be refreshed")).to_be_hidden()


def test_filter_and_act_without_javascript(page_as, api):
    page = page_as(java_script_enabled=False)
    page.goto("/cases")
    page.locator("summary", has_text="State").click()
    page.get_by_role("checkbox", name="Failed").check()
    page.get_by_role("button", name="Apply", exact=True).click()
    expect(rows(page)).to_have_count(2)
    page.get_by_label("All matching").check()
    page.get_by_role("button", name="Mark as handled").click()
    page.get_by_role("dialog").get_by_role("button", name="Mark as handled").click()
    expect(page.get_by_text("2 cases marked as handled.")).to_be_visible()
    assert len(api.items("/cases", handled="true")) == 2
