"""Pruning, erasing and restoring reach documents and their paths."""

from datetime import timedelta

import pytest
import time_machine

from tests.support.maintenance import prune_in, row_counts
from tests.support.submissions import hash_of
from webapp import clock
from webapp.documents.retention import hold_after_restore
from webapp.sandbox import sample_pdf
from webapp.store.database import find, transaction
from webapp.store.models.cases import Case


def days_later(days):
    return time_machine.travel(clock.now() + timedelta(days=days))


@pytest.fixture
def tries(idle_desk, sandbox, at_work):
    """Two cases of one document that do not replace each other. The first completed, and the second did not."""
    with at_work():
        (completed,) = idle_desk.process("a.pdf", source="smartpdf", path="Müller/a.pdf", reference="Müller")
        sandbox.smartpdf.set_quota(0)
        return completed, *idle_desk.process(
            "a.pdf", source="smartpdf", path="Müller/a.pdf", reference="Müller"
        )


def test_the_completed_case_is_pruned_last_and_the_document_goes_with_it(tries, idle_desk, api, app):
    with days_later(5):
        api.post(f"/cases/{tries[1]['id']}/notes", {"text": "Still looking."})

    prune_in(app, 6, history=3)

    assert (api.one("/documents")["state"], api.one("/documents")["case_id"]) == ("completed", tries[0]["id"])
    assert idle_desk.order(200, dry_run=True)["matched"] == 0
    prune_in(app, 9, history=3)
    assert set(row_counts(app, "documents", "works", "cases", "submissions", "originals").values()) == {0}


def test_a_document_that_outlives_its_case_loses_that_cases_score(idle_desk, sandbox, at_work, api, app):
    sandbox.configure(duplicates="accept")
    with at_work():
        (first,), (second,) = idle_desk.process("a.pdf"), idle_desk.process("a.pdf")
    with app.app_context(), transaction():
        find(Case, second["id"]).score = 61
    with days_later(5):
        api.post(f"/cases/{first['id']}/notes", {"text": "Keep this one."})
    assert api.one("/documents", score_below=101)["case_id"] == second["id"]

    prune_in(app, 6, history=3)

    assert (api.one("/documents")["case_id"], api.one("/documents")["score"]) == (None, None)
    assert api.items("/documents", score_below=101) == []


def test_a_new_copy_keeps_the_case_that_it_shares(tries, api, app, cli, tmp_path):
    (tmp_path / "copy.pdf").write_bytes(sample_pdf("a.pdf"))
    with days_later(5):
        cli("submit", "smartpdf", tmp_path / "copy.pdf", "--operation", "compress")

    prune_in(app, 6, history=3)

    assert api.one("/documents", q="copy")["case_id"] == tries[0]["id"]
    assert len(api.items("/submissions")) == 2


def test_erasing_a_case_takes_the_names_of_its_documents(tries, api):
    api.post(f"/cases/{tries[0]['id']}/erase")

    erased = api.one("/documents")
    assert (erased["path"], erased["reference"], erased["state"]) == (None, None, "completed")
    assert api.items("/documents", q="müller") == api.get("/documents/summary")["folders"] == []
    assert erased["sha256"] == hash_of("a.pdf")  # the other case still holds it
    api.post(f"/cases/{tries[1]['id']}/erase")
    assert api.one("/documents")["sha256"] is None


def test_a_restore_makes_a_waiting_document_unconfirmed(idle_desk, api, app):
    idle_desk.submit()
    with app.app_context():
        hold_after_restore()

    assert api.one("/documents")["state"] == "unconfirmed"
