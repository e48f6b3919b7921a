"""The Documents page, and the scores and causes on the list of cases."""

import io

import pytest
import sqlalchemy as sa

from tests.support.documents import add_ended
from tests.support.linked_numbers import length_of_list, linked_numbers
from tests.support.maintenance import PDF, add_submitting_source, submit
from tests.support.pages import links_of, text_of
from webapp.documents.submissions import originals
from webapp.store.database import execute_write, transaction
from webapp.store.models.cases import Case
from webapp.store.models.resubmissions import ChosenCase


@pytest.fixture(autouse=True)
def documents(app, api):
    add_submitting_source(api)
    add_ended(app, "2026/07/low.pdf", b"low", reference="<b>JULY</b>", score=61.5)
    add_ended(app, "2026/08/high.pdf", b"high", score=97)
    for name, error in (("a", "It is encrypted."), ("b", "It is encrypted."), ("c", None)):
        add_ended(app, f"2025/{name}.pdf", state="failed", error=error)
    submit(api, path="2026/07/unsent.pdf")


def keep_original(app, title):
    with app.app_context():
        stored = originals.store(io.BytesIO(PDF))
        with transaction() as session:
            case_id = session.scalar(sa.select(Case.id).where(Case.title == title))
            originals.add(stored, case_id=case_id, filename="a.pdf")


def test_the_page_sums_up_what_matches_and_each_number_opens_its_list(client, sign_in):
    page = client.get("/documents")
    assert "2 of 6 documents completed" in text_of(page)
    assert "1 waiting, 2 completed" in text_of(page)
    assert "<b>JULY" not in page.text
    (original,) = links_of(page, "/original$")
    assert client.get(original, buffered=True).data == PDF
    assert links_of(sign_in("viewer").get("/documents"), r"/(original|result|results\.zip)$") == []

    narrowed = client.get("/documents?folder=2026/07")
    assert links_of(narrowed, "results.zip") == ["/documents/results.zip?folder=2026%2F07"]
    numbers = [*linked_numbers(page.text + narrowed.text, {"/documents"})]
    assert ("/documents?folder=2026%2F07", 2) in numbers
    assert [(url, length_of_list(client, url)) for url, _ in numbers] == numbers
    assert client.get("/documents?score_below=nan").status_code == 422


def test_further_folders_are_on_a_page_of_their_own_under_the_same_filter(app, client, monkeypatch):
    assert not links_of(client.get("/documents"), "summary")
    for name in ("a", "b", "c"):
        add_ended(app, f"{name}/x.pdf", state="failed")

    listed = client.get("/documents?state=failed")
    (more,) = links_of(listed, "summary")
    page = client.get(more)

    assert links_of(listed, "folder=") == [f"/documents?state=failed&folder={name}" for name in "cba"]
    numbers = [each for each in linked_numbers(page.text, {"/documents"}) if "folder=" in each[0]]
    assert (
        [count for _, count in numbers] == [length_of_list(client, url) for url, _ in numbers] == [1, 1, 1, 3]
    )
    assert "These are the latest" not in page.text
    monkeypatch.setattr("webapp.pages.documents.MOST_GROUPS", 2)
    assert "These are the latest 2." in client.get(more).text
    assert "0 of 0 documents" in text_of(client.get("/documents/summary?q=nothing"))
    assert client.get("/documents/summary?state=lost").status_code == 422


@pytest.mark.parametrize("tried_first", [2, 4, 100])
def test_the_latest_references_are_summed_whole_however_far_back_they_reach(
    app, client, monkeypatch, tried_first
):
    monkeypatch.setattr("webapp.queries.document_totals._NEWEST_TRIED_FIRST", tried_first)
    for number, reference in enumerate("ABABCDE"):
        add_ended(app, f"{number}.pdf", reference=reference)

    def references(path):
        linked = linked_numbers(client.get(path).text, {"/documents"})
        return [(url.rpartition("=")[2], count) for url, count in linked if "reference=" in url]

    assert references("/documents") == [("E", 1), ("D", 1), ("C", 1)]
    assert references("/documents/summary")[3:5] == [("B", 2), ("A", 2)]


def test_the_overview_counts_queued_documents_and_those_that_an_order_will_send(app, api, client):
    assert "Waiting documents 1 Not yet sent" in text_of(client.get("/"))
    keep_original(app, "2025/a.pdf")
    api.post("/resubmissions", {"filter": {"state": "failed"}, "run_at": "2099-01-01T00:00:00Z"})

    ((url, number),) = linked_numbers(client.get("/").text, {"/documents"})
    assert number == length_of_list(client, url) == 2


def test_cases_show_and_filter_the_score_and_failures_group_by_cause(client, api):
    assert "61.5" in text_of(client.get("/cases"))
    assert api.one("/cases", score_below=97)["score"] == 61.5

    page = client.get("/cases?state=failed")
    causes = [*linked_numbers(page.text, {"/cases"})]
    assert [count for _, count in causes] == [length_of_list(client, url) for url, _ in causes] == [2, 1]
    assert "It is encrypted. 2 cases" in text_of(page)
    assert "Failures by cause" not in client.get("/cases").text


def test_an_order_from_the_last_release_keeps_the_cases_that_are_marked_as_handled(app, api, client):
    keep_original(app, "2025/a.pdf")
    order = api.post("/resubmissions", {"filter": {"handled": False}, "run_at": "2099-01-01T00:00:00Z"})
    with app.app_context():
        assert execute_write(sa.delete(ChosenCase)) == 1  # that release stored only the filter

    client.post("/cases/handle", data={"scope": "all", "state": "failed"})

    assert len(api.items("/cases", handled="true")) == 3
    assert api.one("/documents", state="waiting", folder="2025")["path"] == "2025/a.pdf"
    assert api.patch(f"/resubmissions/{order['id']}", {"run_at": None})["matched"] == 1
