import re

import pytest
import sqlalchemy as sa

from tests.support.callbacks import SECRET, Signed, accessful
from tests.support.pages import HTMX, error_beside, links_of, press, text_of
from tests.support.senders import signed_headers
from webapp.providers import PROVIDERS
from webapp.store.database import execute_write
from webapp.store.models.events import Event, Origin
from webapp.store.models.receipts import Receipt

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])

SHOP = {"options.signature_header": "X-Shopify-Hmac-SHA256", "options.encoding": "base64"}
ORDER = b'{"id": 12, "name": "#1001", "status": "paid"}'


def test_a_generated_secret_is_shown_once_and_verifies_callbacks(client, api):
    created = client.post("/new-source?provider=accessful", data={"name": "docs", "secret": ""})
    (secret,) = re.findall(r"whsec_\w+", text_of(created))
    waiting = client.get("/sources/docs")
    assert "Waiting for the first verified callback" in text_of(waiting)
    assert "http://localhost/hooks/docs" in waiting.text
    assert secret not in waiting.text
    api.accept(accessful(secret=secret))
    assert "The latest verified callback, case.completed" in text_of(client.get("/sources/docs"))


@sqlite_only
def test_the_page_shows_the_size_limit_in_force_and_whether_open_payloads_expire(client, api):
    api.add_source("code", "github")
    assert "Size limit 25 MiB Payloads of open cases Kept" in text_of(client.get("/sources/code"))
    api.patch("/sources/code", {"max_body_bytes": 1024 * 1024, "expire_open_payloads": True})
    assert "Size limit 1 MiB Payloads of open cases Expire" in text_of(client.get("/sources/code"))


@sqlite_only
def test_each_provider_offers_only_what_it_can_do(client):
    for name, provider in PROVIDERS.items():
        form = client.get(f"/new-source?provider={name}").text
        assert ('name="api_key"' in form) == (provider.api is not None)
        assert ('name="legacy_signature"' in form) == provider.has_legacy_signature
        assert ('name="tolerance_seconds"' in form) == provider.signs_time
        assert set(re.findall(r'name="options\.(\w+)"', form)) == set(provider.options_model.model_fields)
        client.post(f"/new-source?provider={name}", data={"name": name})
        assert ("API key" in text_of(client.get(f"/sources/{name}"))) == (provider.api is not None)
        assert client.get(f"/sources/{name}/edit").status_code == 200


@sqlite_only
@pytest.mark.parametrize(
    ("provider", "field", "typed", "says"),
    [
        ("accessful", "name", "two words", "letters, digits"),
        ("accessful", "name", "taken", "already"),
        ("accessful", "tolerance_seconds", "soon", "integer"),
        ("accessful", "api_base_url", "ftp://127.0.0.1", "http"),
        ("accessful", "options.download_path", "nowhere", "{caseId}"),
        ("standard", "secret", "whsec_???", "base64"),
        ("hmac", "options.case_id", "body..id", "JMESPath"),
        ("hmac", "options.states", "paid", "Line 1"),
        ("hmac", "options.states", "paid = finished", "value for “paid” is wrong. Input should be"),
    ],
)
def test_a_mistake_is_shown_beside_its_field_and_what_was_typed_stays(
    client, api, provider, field, typed, says
):
    api.add_source("taken")
    fields = {"name": "docs", "silent_after_seconds": "4321", field: typed}
    response = client.post(f"/new-source?provider={provider}", data=fields)
    assert says in error_beside(response, field)
    assert typed in response.text
    assert 'value="4321"' in response.text
    assert len(api.items("/sources")) == 1


def test_editing_keeps_the_key_unless_it_is_removed_or_its_host_changes(client, api):
    base = "http://127.0.0.1:1/api"
    api.add_source(api_key="stored-key", api_base_url=base, keep_results=True, silent_after_seconds=60)
    assert "stored-key" not in client.get("/sources/docs/edit").text
    edit = {"api_key": "", "api_base_url": base, "keep_results": "false", "silent_after_seconds": ""}
    assert press(client, "/sources/docs/edit", **edit, legacy_signature=["false", "true"]) == "Source saved."
    saved = api.get("/sources/docs")
    assert (saved["has_api_key"], saved["legacy_signature"], saved["keep_results"]) == (True, True, False)
    assert saved["silent_after_seconds"] is None
    assert "key was removed" in press(client, "/sources/docs/edit", api_base_url="http://127.0.0.1:2")
    press(client, "/sources/docs/edit", api_key="another")
    press(client, "/sources/docs/edit", remove_api_key="true")
    assert not api.get("/sources/docs")["has_api_key"]


def test_secrets_are_added_expired_and_deleted(client, api, worker):
    api.add_source()
    api.hook(accessful(secret="right"))
    assert "added" in press(client, "/sources/docs/secrets", secret="right\n")
    api.wait_for("/events")
    client.set_cookie("timezone", "Europe/Berlin")
    skipped = client.post("/sources/docs/secrets", data={"secret": "x", "expires_at": "2099-03-29T02:30"})
    assert "clocks skip" in error_beside(skipped, "expires_at")
    press(client, "/sources/docs/secrets/1/expiry", expires_at="2020-01-01T01:00")
    assert api.items("/sources/docs/secrets")[1]["expires_at"] == "2020-01-01T00:00:00Z"
    assert "deleted" in press(client, "/sources/docs/secrets/2/delete")
    assert "has no secret 2" in press(client, "/sources/docs/secrets/2/delete")
    assert "No active secret" in text_of(client.get("/sources"))


def test_a_mapping_is_previewed_mended_and_its_receipts_read_again(client, api):
    press(
        client,
        "/new-source?provider=hmac",
        name="shop",
        secret=SECRET,
        **SHOP,
        **{"options.event_id": "body.no"},
    )
    api.hook(Signed(ORDER, signed_headers("hmac", ORDER, secret=SECRET)), "shop")
    (mend,) = links_of(client.get("/receipts/1"), "/edit")
    assert "body.no, found no text" in text_of(client.get(mend))
    assert "No unreadable receipt could be read" in press(client, "/sources/shop/read-again")

    mended = SHOP | {
        "options.case_id": "body.id",
        "options.status": "body.status",
        "options.states": "paid = completed",
    }
    preview = client.post(mend, data=mended | {"preview": "1"}, headers=HTMX | {"HX-Target": "preview"})
    assert re.search("Signature Verified .* Case id 12 Status paid State Completed", text_of(preview))
    assert api.get("/sources/shop")["options"]["event_id"] == "body.no"
    assert "Malformed signature" in text_of(
        client.post(mend, data=mended | {"preview": "1", "options.encoding": "hex"})
    )

    press(client, "/sources/shop/edit", **mended)
    assert press(client, "/sources/shop/read-again") == "1 receipt could be read this time."
    assert api.one("/cases")["state"] == "completed"


@sqlite_only
def test_a_source_may_be_named_new(client, api):
    api.add_source("new")
    assert "/hooks/new" in client.get("/sources/new").text


def test_a_source_says_that_it_is_rejecting_until_a_callback_is_verified(client, api):
    api.add_source()
    api.hook(Signed(b"{}", {}))
    assert "No callback yet" in text_of(client.get("/sources"))
    api.hook(accessful(secret="another secret"))
    for path in ("/sources", "/"):
        assert "Rejecting callbacks" in text_of(client.get(path))
    api.accept(accessful())
    assert "Connected" in text_of(client.get("/sources"))


def test_a_source_is_judged_by_its_own_callbacks_and_not_by_polls(app, client, api):
    api.add_source()
    api.add_source("other")
    called_back, polled = (api.accept(accessful(status)) for status in ("running", "completed"))
    with app.app_context():
        execute_write(sa.update(Event).where(Event.id == polled["id"]).values(origin=Origin.RECONCILED))
        execute_write(sa.delete(Receipt).where(Receipt.event_id == polled["id"]))
    api.hook(Signed(b"{}", {}))
    api.hook(accessful(secret="another secret"), "other")

    page = client.get("/sources/docs")
    assert f"The latest verified callback, {called_back['type']}" in text_of(page)
    assert "Rejecting callbacks" not in text_of(page)
    assert "Rejecting callbacks" in text_of(client.get("/sources/other"))


@sqlite_only
def test_the_forms_choose_to_keep_results_once_they_can_be_fetched(client, api):
    def is_ticked(path):
        return bool(
            re.search(r'<input type="checkbox"[^>]* name="keep_results"[^>]* checked', client.get(path).text)
        )

    assert is_ticked("/new-source?provider=accessful")
    client.post("/new-source?provider=accessful", data={"name": "docs", "keep_results": "true"})
    assert (api.get("/sources/docs")["keep_results"], is_ticked("/sources/docs/edit")) == (False, True)

    with_key = {"api_key": "key", "api_base_url": "http://127.0.0.1:9"}
    client.post("/sources/docs/edit", data={"keep_results": "true", **with_key})
    assert api.get("/sources/docs")["keep_results"]
    assert "does not keep results" not in client.get("/submissions/new").text

    client.post("/sources/docs/edit", data={"keep_results": "false"})
    assert not is_ticked("/sources/docs/edit")
    for path in ("/sources/docs/edit", "/submissions/new"):
        assert "does not keep results" in client.get(path).text
