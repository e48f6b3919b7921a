import re

import pytest

from tests.support.callbacks import accessful
from tests.support.pages import text_of
from tests.support.waiting import eventually
from webapp.worker import working

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def prefixed(environment):
    environment["CASEHOOK_PUBLIC_URL"] = "http://localhost:8443/casehook"


def test_every_address_follows_a_path_prefix(prefixed, client, api):
    api.add_source()
    api.accept(accessful("failed"))
    for name in ("cases", "events", "receipts"):
        for path in (f"/casehook/{name}?source=docs", f"/casehook/{name}/1", "/casehook/sources/docs"):
            page = client.get(path)
            assert page.status_code == 200
            addresses = re.findall(r' (?:href|src|action|hx-get|hx-post)="([^"#][^"]*)"', page.text)
            assert [each for each in addresses if not each.startswith("/casehook/")] == []
    assert "http://localhost:8443/casehook/hooks/docs" in page.text
    assert (
        client.post("/casehook/cases/1/handle", data={"back": "/casehook/cases/1"}).location
        == "/casehook/cases/1"
    )


def test_a_banner_says_when_no_worker_runs(app, client):
    assert "No worker is running" in text_of(client.get("/cases"))
    with working(app, 0.1):
        eventually(lambda: "No worker is running" not in text_of(client.get("/cases")))


def test_a_demo_says_so_on_every_page(app, client):
    assert "This is a demo" not in text_of(client.get("/cases"))
    app.config["DEMO"] = True
    assert "This is a demo" in text_of(client.get("/cases"))
    assert "This is a demo" in text_of(app.test_client().get("/nowhere"), 404)


def test_assets_are_kept_by_the_browser_under_a_version(client):
    for address in re.findall(r'"(/static/[^"]+)"', client.get("/cases").text):
        with client.get(address) as asset:
            assert asset.status_code == 200
            assert "immutable" in asset.headers["Cache-Control"]
