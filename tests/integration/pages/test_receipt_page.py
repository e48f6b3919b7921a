import gzip
import hashlib
import hmac
import json
import time

import pytest

from tests.support.callbacks import SECRET, Signed, accessful, smartpdf
from tests.support.pages import links_of, press, text_of


@pytest.fixture
def shown(client, api):
    """Sends a callback and gives the text of its receipt's page."""
    api.add_source()

    def send(callback, source="docs"):
        api.hook(callback, source)
        return text_of(client.get(f"/receipts/{api.get('/receipts', limit=1)['items'][0]['id']}"))

    return send


def test_a_bad_signature_names_the_secrets_tried_and_any_other_that_fits(api, shown):
    fingerprint = hashlib.sha256(SECRET.encode()).hexdigest()[:8]
    api.add_source("staging", secret="stagings-secret")
    api.post("/sources/docs/secrets", {"secret": "old", "expires_at": "2020-01-01T00:00:00Z"})
    unknown = shown(accessful(secret="wrong"))
    assert f"1 secret tried: {fingerprint}." in unknown
    assert "matches," not in unknown
    assert "A secret of the source staging matches" in shown(accessful(secret="stagings-secret"))
    assert "matches, but it expired on 1 Jan 2020" in shown(accessful(secret="old"))


def test_a_stale_receipt_shows_its_skew_and_can_be_accepted_once(client, api, shown):
    assert "signed 2 h before it arrived. The source allows up to 5 min" in shown(
        accessful(signed_at=int(time.time()) - 7200)
    )
    assert press(client, "/receipts/1/accept") == "Receipt accepted."
    assert "it is accepted" in press(client, "/receipts/1/accept")
    assert "answered 401 at the time" in text_of(client.get("/receipts/1"))
    assert api.one("/cases")["state"] == "completed"


def test_headers_that_belong_elsewhere_are_recognised(shown):
    assert "look like SmartPDF’s" in shown(smartpdf())
    assert "legacy signature only" in shown(Signed(b"{}", {"X-Signature": "A" * 43 + "="}))
    assert "header reads “t=abc”" in shown(Signed(b"{}", {"X-Accessful-Signature": "t=abc"}))
    assert "look like" not in shown(Signed(b"{}", {}))
    misaddressed = shown(accessful(), "dosc")
    assert "close to that of the source docs" in misaddressed
    assert "look like Accessful’s" in misaddressed


def test_credentials_are_masked_on_pages_and_only_an_operator_gets_the_bytes(client, sign_in, api):
    api.add_source(provider="smartpdf")
    callback = smartpdf()
    callback.headers["Authorization"] = "Bearer hunter2"
    api.accept(callback)
    for path in ("/receipts/1", "/receipts/1?body=as-sent", "/events/1", "/cases/1", "/cases/1/history.json"):
        page = client.get(path, buffered=True)
        assert page.status_code == 200
        assert b"hunter2" not in page.data
        assert b"link-token" not in page.data
    assert "file?token=•••" in text_of(client.get("/receipts/1"))
    assert json.loads(callback.body)["filename"] in text_of(sign_in("viewer").get("/receipts/1?body=as-sent"))
    for path in ("/receipts/1/body", "/events/1/body"):
        assert sign_in("operator").get(path, buffered=True).data == callback.body
        assert sign_in("viewer").get(path).status_code == 403


def test_markup_from_outside_stays_text_on_every_page(client, api):
    markup = '<b hx-get="/x">x</b>"\'><td>'
    api.add_source()
    api.accept(accessful(name=markup, case=markup, event=markup, type=markup))
    api.hook(Signed(markup.encode(), {"X-Accessful-Signature": markup, "Content-Type": markup}))
    api.hook(Signed(b"{}", {}), '<b hx-get="x">')
    pages = [
        "/cases",
        "/cases/1",
        "/events",
        "/events/1",
        "/receipts",
        "/receipts/1",
        "/receipts/2",
        "/receipts/3",
    ]
    for path in [
        *pages,
        "/sources/docs",
        f"/search?q={markup}",
        f"/cases?q={markup}",
        f"/events?type={markup}",
    ]:
        response = client.get(path)
        assert "<b hx-get" in text_of(response), path
        assert "<b hx-get" not in response.text, path


def test_odd_bodies_all_render(shown):
    assert "The body is empty" in shown(Signed(b"", {}))
    assert "\ufffd" in shown(Signed(b"\xff\x00", {}))
    assert "\ufffd" in shown(Signed(b'"\\ud800"', {}))
    assert "Only the first 100,000" in shown(Signed(b'"' + b"\\" * 300_000, {}))
    assert "Indented" not in shown(Signed(b"[" * 900 + b"]" * 900, {}))
    assert "Indented" not in shown(Signed(b"[" * 50_000, {}))
    assert "9" * 5000 in shown(Signed(b"9" * 5000, {}))
    assert "The body was not read" in shown(Signed(b"x" * (2 * 2**20 + 1), {}))
    assert "signed" in shown(accessful(signed_at=10**11))
    assert "Authentic, but not JSON" in shown(accessful(body=b"plain"))


def test_a_missing_item_gets_an_error_page_in_the_same_frame(client):
    for path in ("/receipts/7", "/cases/7", "/events/7", "/sources/none", "/cases/99999999999999999999"):
        response = client.get(path)
        assert "Nothing is here" in text_of(response, 404)
        assert links_of(response, "^/destinations$")


def test_a_body_that_decompresses_beyond_the_limit_leads_to_the_limit(api, client):
    api.add_source("docs", "hmac", secret="key", options={"event_id": "body.id"}, max_body_bytes=2048)
    body = gzip.compress(b'{"id": 1}'.ljust(3000))
    signature = hmac.digest(b"key", body, "sha256").hex()
    api.hook(Signed(body, {"X-Signature": signature, "Content-Encoding": "gzip"}))
    page = client.get("/receipts/1").text
    assert ">Raise the limit</a>" in page
    assert 'action="/sources/docs/read-again"' in page
    assert "Fix the mapping" not in page
