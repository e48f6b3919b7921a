import re

import pytest
from standardwebhooks import Webhook

from tests.support.callbacks import accessful
from tests.support.deliveries import add_destination, wait_for_retry

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def post(client, path, **fields):
    return client.post(path, data=fields, follow_redirects=True, headers={"Referer": "/deliveries"})


def generated_secret(response):
    return re.search(r"whsec_[A-Za-z0-9+/=]+", response.text)[0]


def test_the_form_adds_a_destination_and_shows_its_secret_once(api, client, handler):
    api.add_source()
    added = post(
        client,
        "/new-destination",
        name="crm",
        url=handler.url,
        sources="docs",
        event_types="case.completed\r\ncase.failed",
        headers="Authorization: Bearer a:b\r\n\r\n",
        retries="own",
        retry_delays="30, 5 min, 1.5h, 1 d",
    )
    secret = generated_secret(added)
    stored = api.get("/destinations/crm")
    assert stored["retry_delays"] == [30, 300, 5400, 86400]
    assert (stored["sources"], stored["event_types"]) == (["docs"], ["case.completed", "case.failed"])

    tested = post(client, "/destinations/crm/test")
    (request,) = handler.requests
    assert "The test arrived" in tested.text
    assert request.headers["Authorization"] == "Bearer a:b"
    assert Webhook(secret).verify(request.body, dict(request.headers))["type"] == "casehook.test"
    for text in (
        tested.text,
        *(client.get(f"/destinations{path}").text for path in ("", ".csv", "/crm", "/crm/edit")),
    ):
        assert "crm" in text
        assert secret not in text
        assert "Bearer a:b" not in text
    assert "30 s, 5 min, 90 min, 1 d" in client.get("/destinations/crm/edit").text


@pytest.mark.parametrize(
    ("field", "typed", "said"),
    [
        ("retry_delays", "soon", "is not a delay"),
        ("retry_delays", "9 d", "less than or equal"),
        ("headers", "no colon", "Line 1 needs"),
        ("headers", "A: 1\nA: 2", "given twice"),
        ("url", "ftp://example.com", "http://"),
        ("max_concurrency", "0", "greater than or equal"),
    ],
)
def test_a_mistake_is_shown_beside_its_field_and_kept(api, client, handler, field, typed, said):
    refused = post(
        client, "/new-destination", **{"name": "crm", "url": handler.url, "retries": "own", field: typed}
    )
    assert refused.status_code == 422
    assert said in refused.text.partition(f'id="notes-{field}"')[2].partition("</div>")[0]
    assert typed in refused.text
    assert api.items("/destinations") == []


def test_a_masked_header_is_kept_until_the_host_changes(api, client, handler, make_handler):
    add_destination(api, handler, headers={"X-Key": "hidden"})
    post(client, "/destinations/crm/edit", url=f"{handler.url}/other", headers="X-Key: •••")
    api.post("/destinations/crm/test")
    assert handler.requests[0].headers["X-Key"] == "hidden"

    moved = post(client, "/destinations/crm/edit", url=make_handler().url, headers="X-Key: •••")
    assert "Casehook removed X-Key." in moved.text
    assert api.get("/destinations/crm")["headers"] == {}


def test_rotating_shows_the_new_secret(api, client, handler):
    old = add_destination(api, handler)["secret"]
    assert client.get("/destinations/crm/rotate-secret").status_code == 200
    assert generated_secret(post(client, "/destinations/crm/rotate-secret", overlap_seconds=3600)) != old
    assert "Overlap ends" in client.get("/destinations/crm").text


def test_a_delivery_shows_its_request_and_answer_as_text(api, client, handler, worker):
    api.add_source()
    handler.answer = (500, {"X-Trace": "t-1"}, b"<b>broken</b>")
    add_destination(api, handler, retry_delays=[3600])
    api.accept(accessful(name="<i>x</i>.pdf"))
    path = f"/deliveries/{wait_for_retry(api)['id']}"

    shown = client.get(path).text
    for part in ("Answered 500", "\nwebhook-id: msg_", "\nx-trace: t-1", "&lt;b&gt;broken"):
        assert part in shown
    for page, part in (("/deliveries", "results"), ("/destinations/crm", "destination"), (path, "delivery")):
        refreshed = client.get(page, headers={"HX-Request": "true", "HX-Target": part}).text
        assert "&lt;i&gt;x" in refreshed
        assert "<html" not in refreshed

    handler.answer = 200
    post(client, f"{path}/send-now")
    api.wait_for("/deliveries", status="delivered")
    assert "already delivered" in post(client, f"{path}/cancel").text


def test_bulk_actions_take_the_ticked_rows_or_all_that_match(api, client, handler):
    api.add_source()
    add_destination(api, handler)
    add_destination(api, handler, "other")
    for _ in range(3):
        api.accept(accessful())
    first = api.items("/deliveries", destination="crm")[0]

    assert "Canceled 1 delivery." in post(client, "/deliveries/cancel", scope="ticked", id=first["id"]).text
    assert "Canceled 2 deliveries." in post(client, "/deliveries/cancel", scope="all", destination="crm").text
    assert "Brought 3 deliveries" in post(client, "/deliveries/send-now", scope="all").text
    post(client, "/destinations/other/pause")
    assert "None of them can be sent" in post(client, "/deliveries/send-now", scope="all").text
    assert client.get("/deliveries.csv?status=canceled").text.count('"canceled"') == 3


def test_roles_limit_who_acts_and_who_configures(api, sign_in, handler):
    add_destination(api, handler)
    viewer, operator = sign_in("viewer"), sign_in("operator")
    for path in (
        "destinations/crm/pause",
        "destinations/crm/test",
        "deliveries/cancel",
        "deliveries/1/send-now",
    ):
        assert viewer.post(f"/{path}").status_code == 403
    for path in ("/new-destination", "/destinations/crm/edit", "/destinations/crm/rotate-secret"):
        assert operator.post(path).status_code == 403
    assert "Pause" not in viewer.get("/destinations/crm").text.partition("<main")[2].partition("Latest")[0]
