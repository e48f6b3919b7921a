from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from tests.support.callbacks import accessful

NOON = datetime(2026, 6, 5, 12, tzinfo=UTC)


def test_lists_page_newest_first_without_gaps_even_within_one_instant(api):
    api.add_source()
    for minute in (0, 1, 1, 1, 2):
        with time_machine.travel(NOON + timedelta(minutes=minute), tick=False):
            api.hook(accessful("failed" if minute else "completed"))

    first = api.get("/cases", limit=2)
    api.accept(accessful("running"))
    second = api.get("/cases", limit=2, cursor=first["next_cursor"])
    last = api.get("/cases", limit=2, cursor=second["next_cursor"])
    assert [case["id"] for page in (first, second, last) for case in page["items"]] == [5, 4, 3, 2, 1]
    assert last["next_cursor"] is None

    window = {"since": "2026-06-05T14:01:00+02:00", "until": "2026-06-05T12:02:00Z"}
    assert [event["id"] for event in api.items("/events", **window)] == [4, 3, 2]
    assert [case["id"] for case in api.items("/cases", state=["completed", "running"])] == [6, 1]
    assert api.items("/cases", source="nobody") == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_what_is_not_understood_is_a_problem_that_names_it(api):
    table = {
        "/cases?colour=red": "colour",
        "/cases?state=purple": "state",
        "/cases?state=": "state",
        "/cases?limit=501": "limit",
        "/cases?cursor=x": "cursor",
        "/cases?handled=true&handled=false": "handled",
        "/events?since=2026-06-05T12:00:00": "since",
        "/events?until=0001-01-01T00:00:00%2B05:00": "until",
        f"/events?case={2**63}": "case",
        "/cases/1?colour=red": "colour",
    }
    for path, culprit in table.items():
        response = api.request("GET", path)
        assert (response.status_code, response.mimetype) == (422, "application/problem+json"), path
        assert list(response.json["errors"]) == [culprit]


def test_malformed_requests_get_a_problem_and_never_a_500(api):
    table = [
        ("GET", f"/cases/{2**63}", None, 404),
        ("GET", "/cases/7", None, 404),
        ("GET", "/sources/%00", None, 404),
        ("GET", "/nothing", None, 404),
        ("PUT", "/cases", None, 405),
        ("POST", "/cases", b"{", 422),
        ("POST", "/cases", b"\xff", 422),
        ("POST", "/cases", b"[" * 100_000, 422),
        ("POST", "/cases", b'{"source": "\\u0000", "external_id": "x"}', 422),
        ("POST", "/cases", b" " * 2_000_000, 413),
    ]
    for method, path, body, status in table:
        response = api.request(method, path, data=body)
        assert (response.status_code, response.json["status"]) == (status, status), path


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_openapi_document_describes_every_route(app):
    document = app.test_client().get("/api/v1/openapi.json").json
    described = sum(len(operations) for operations in document["paths"].values())
    assert described == sum(rule.rule.startswith("/api/v1/") for rule in app.url_map.iter_rules()) - 1
    parameters = {each["name"] for each in document["paths"]["/cases"]["get"]["parameters"]}
    assert parameters >= {
        "source",
        "state",
        "external_id",
        "reference",
        "handled",
        "q",
        "limit",
        "cursor",
        "since",
    }
