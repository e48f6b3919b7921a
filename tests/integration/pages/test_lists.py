import csv
import io
import json
import time

import pytest

from tests.support.callbacks import accessful, smartpdf
from tests.support.pages import HTMX, links_of, press, rows_of, text_of

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def cases(api):
    """The ids of a completed, a failed and an over-quota case, oldest first."""
    api.add_source()
    return [
        api.accept(accessful(state, name=f"{state}.pdf"))["case_id"]
        for state in ("completed", "failed", "quota_exceeded")
    ]


def test_an_empty_list_says_what_to_do_next(client):
    for path in ("/cases", "/events", "/receipts", "/sources"):
        assert links_of(client.get(path), "^/new-source$"), path


def test_filters_come_from_the_url_and_a_repeated_one_means_or(client, cases):
    assert rows_of(client.get("/cases")) == cases[::-1]
    assert rows_of(client.get("/cases?state=failed&state=quota_exceeded")) == cases[:0:-1]
    assert rows_of(client.get("/cases?q=COMPLETED.p&since=&until=&handled=")) == cases[:1]
    assert "No cases match" in text_of(client.get("/cases?state=canceled"))
    assert "Type case.failed" in text_of(client.get("/events?type=case.failed"))


def test_older_pages_keep_the_filter(client, cases):
    first = client.get("/cases?state=failed&state=completed&limit=1")
    (older,) = links_of(first, "cursor=")
    assert rows_of(first) == [cases[1]]
    assert rows_of(client.get(older)) == [cases[0]]
    assert "2 cases" in text_of(first)


@sqlite_only
def test_a_filter_that_is_not_understood_shows_and_exports_nothing(client, cases):
    for query, named in [
        ("state=faild", "State"),
        ("stat=failed", "Stat: is not known"),
        ("since=yesterday", "Since"),
        ("since=0001-01-01T00:00", "Since"),
        ("handled=true&handled=false", "Handled"),
        ("case_ids=99999999999999999999", "Case ids"),
        ("%00=%00", "is not known"),
    ]:
        response = client.get(f"/cases?{query}")
        assert named in text_of(response, 422)
        assert rows_of(response) == []
        assert client.get(f"/cases.csv?{query}").status_code == 422
    assert "Cursor" in text_of(client.get("/cases?cursor=x"), 422)
    assert "Limit" in text_of(client.get("/cases?limit=x"), 422)


@sqlite_only
def test_a_typed_time_is_read_in_the_browsers_zone(client, cases):
    client.set_cookie("timezone", "Europe/Berlin")
    assert links_of(client.get("/cases?since=2020-07-01T12:00"), r"csv\?since=2020-07-01T10:00:00Z")
    assert "does not exist in Europe/Berlin" in text_of(client.get("/cases?since=2026-03-29T02:30"), 422)
    client.set_cookie("timezone", "../../etc/passwd")
    assert "times in UTC" in text_of(client.get("/cases"))


@sqlite_only
def test_htmx_gets_only_the_block_it_aims_at(client, cases):
    fragment = client.get("/cases", headers=HTMX | {"HX-Target": "results"})
    assert fragment.text.lstrip().startswith('<div id="results"')
    assert rows_of(fragment) == cases[::-1]
    assert {"HX-Request", "HX-Target"} <= set(fragment.vary)


def test_a_bulk_action_takes_the_ticked_rows_or_all_that_match(client, api, cases):
    def handled():
        return [case["id"] for case in api.items("/cases", handled="true")]

    assert "No rows are ticked" in press(client, "/cases/handle", scope="ticked")
    assert "is not known" in press(client, "/cases/handle", scope="all", stat="failed")
    assert "No rows are ticked" in press(client, "/cases/handle")
    assert handled() == []
    assert press(client, "/cases/handle", scope="ticked", id=cases[0]) == "1 case marked as handled."
    assert (
        press(client, "/cases/handle", scope="all", state="failed", id=cases[2])
        == "1 case marked as handled."
    )
    assert handled() == [cases[1], cases[0]]


def test_stale_receipts_are_accepted_by_filter(client, api):
    for name in ("docs", "other"):
        api.add_source(name)
        api.hook(accessful(signed_at=int(time.time()) - 900), name)
        api.hook(accessful(secret="wrong"), name)
    assert press(client, "/receipts/accept", scope="all", source="docs") == "1 stale receipt accepted."
    assert api.one("/events")["source"] == "docs"
    assert "nothing was accepted" in press(client, "/receipts/accept", scope="all", source="docs")


def test_a_csv_opens_in_a_spreadsheet_and_runs_no_formula(client, api):
    api.add_source()
    names = ["=1+1", "@SUM(A1)", " -2+3", 'отчёт; "итог",😀.pdf']
    for name in names:
        api.accept(accessful(name=name))
    api.accept(accessful("failed"))
    export = client.get("/cases.csv?state=completed", buffered=True)
    assert export.data.startswith(b"\xef\xbb\xbf")
    assert export.headers["Content-Disposition"].startswith("attachment")
    titles = [row["title"] for row in csv.DictReader(io.StringIO(export.data.decode("utf-8-sig")))]
    assert [title.replace("' ", "'") for title in titles[::-1]] == ["'=1+1", "'@SUM(A1)", "'-2+3", names[3]]


def test_json_lines_are_the_apis_items_without_credentials(client, api):
    api.add_source(provider="smartpdf")
    callback = smartpdf()
    callback.headers["Authorization"] = "Bearer hunter2"
    api.accept(callback)
    for name in ("cases", "events", "receipts", "sources"):
        lines = client.get(f"/{name}.jsonl", buffered=True).text
        assert [json.loads(line) for line in lines.splitlines()] == api.items(f"/{name}")
        exported = lines + client.get(f"/{name}.csv", buffered=True).text
        assert "hunter2" not in exported
        assert "link-token" not in exported


def test_a_download_that_stalls_holds_no_connection(app, client, api):
    api.add_source()
    for _ in range(120):
        api.post("/cases", {"source": "docs", "external_id": f"{time.time_ns()}" * 40})
    with client.get("/cases.csv") as export:
        chunks = iter(export.response)
        first = next(chunks)
        assert app.extensions["sqlalchemy"].engine.pool.checkedout() == 0
        assert (first + b"".join(chunks)).count(b"\r\n") == 121
