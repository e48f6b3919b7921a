"""A document's state, its path, and the list and sums that show them."""

import random
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from tests.support.documents import add_ended
from tests.support.maintenance import add_submitting_source
from tests.support.submissions import hash_of
from webapp import clock
from webapp.sandbox import sample_pdf
from webapp.store.columns import Instant
from webapp.store.database import transaction
from webapp.store.models.documents import Document, Work
from webapp.store.schema import alembic_config

STATES = {
    "done.pdf": "completed",
    "copies/done.pdf": "completed",
    "fail.pdf": "failed",
    "cancel.pdf": "canceled",
    "stuck.pdf": "processing",
    "overquota.pdf": "quota_exceeded",
    "failonce.pdf": "completed",
    "refused.pdf": "failed",
    "doubtful.pdf": "unconfirmed",
    "queued.pdf": "waiting",
    "taken-back.pdf": "canceled",
}


def states(api, **filters):
    return {each["path"]: each["state"] for each in api.items("/documents", **filters)}


@pytest.fixture
def every_state(idle_desk, api, sandbox, at_work):
    desk = idle_desk
    with at_work():
        *_, once = desk.process("done.pdf", "fail.pdf", "cancel.pdf", "overquota.pdf", "failonce.pdf")
        assert desk.sent("done.pdf", path="copies/done.pdf", reference="COPY")["status"] == "duplicate"
        desk.resubmit(filter={"case_ids": once["id"]})
        api.wait_for("/documents", 3, state="completed")
        desk.sent("stuck.pdf")
        sandbox.smartpdf.fail_next(400, call="operation")
        desk.sent("refused.pdf", "smartpdf", parameters={"password": "one"})
        sandbox.smartpdf.fail_next(504, call="operation")
        desk.sent("doubtful.pdf", "smartpdf")
    desk.submit("queued.pdf")
    api.post(f"/submissions/{desk.submit('taken-back.pdf')['id']}/cancel")
    return desk


def test_each_document_has_one_state_in_the_list_its_filter_and_the_sums(every_state, api):
    assert states(api) == STATES
    summary = api.get("/documents/summary")
    assert summary["total"] == len(STATES)
    for state, count in summary["states"].items():
        assert states(api, state=state) == {path: each for path, each in STATES.items() if each == state}
        assert count == list(STATES.values()).count(state)
    assert [(each["name"], each["total"]) for each in summary["references"] + summary["folders"]] == [
        ("COPY", 1),
        ("copies", 1),
    ]

    copy, first = api.items("/documents", q="DONE.pdf")
    assert api.get(f"/documents/{copy['id']}") == copy
    assert (copy["case_id"], copy["sha256"], copy["error"]) == (first["case_id"], hash_of("done.pdf"), None)
    assert "400" in api.one("/documents", source="smartpdf", state="failed")["error"]
    assert api.one("/documents", reference="COPY") == copy
    assert api.get("/documents/summary", source="smartpdf")["total"] == 2
    api.call("GET", "/documents/summary?status=failed", 422)
    api.call("GET", "/documents/999", 404)

    order = every_state.order(run_at=(clock.now() + timedelta(days=1)).isoformat(), max_documents=2)
    assert states(api) == STATES | {"fail.pdf": "waiting", "cancel.pdf": "waiting"}
    assert api.get("/documents/summary")["states"]["waiting"] == len(states(api, state="waiting")) == 3
    api.post(f"/resubmissions/{order['id']}/cancel")
    assert states(api) == STATES


def test_the_migration_finds_the_same_documents_in_the_submissions_and_cases(every_state, api, app):
    for password in ("one", "two"):
        every_state.submit("refused.pdf", "smartpdf", parameters={"password": password})
    failed = api.one("/documents", q="fail.pdf")
    for name, replaced in (("theirs", failed["case_id"]), ("theirs again", "theirs")):
        api.post("/cases", {"source": "accessful", "external_id": name, "replaces": replaced})

    def documents():
        shown = ("reference", "sha256", "state", "case_id", "error")
        return [[each[name] for name in shown] for each in api.items("/documents")]

    before = documents()
    with app.app_context(), transaction() as session:
        for statement in ("cases SET work_id = NULL", "submissions SET work_id = NULL, canceled = FALSE"):
            session.execute(sa.text(f"UPDATE {statement}"))
        session.execute(sa.delete(Work))
        fill_as_migration(session, "0009", *map(as_stored, (Work, Document)))
        fill_as_migration(session, "0027")

    assert documents() == before
    assert len(before) == len(STATES) + 1
    assert api.one("/documents", q="fail.pdf")["state"] == "processing"
    assert api.one("/submissions", canceled=True)["filename"] == "taken-back.pdf"
    assert every_state.submit("new.pdf")["document_id"] > len(before)


def test_the_migration_gives_documents_their_folder_state_and_score(app, api):
    add_submitting_source(api)
    add_ended(app, "2026/07/a.pdf", score=61.5)
    add_ended(app, "Übrige/b.pdf", state="failed")
    for path in ("c.pdf", "é" * 255 + "/d.pdf", "é" * 256 + "/e.pdf"):
        add_ended(app, path)
    before = api.get("/documents/summary"), api.items("/documents")

    with app.app_context(), transaction() as session:
        session.execute(sa.update(Document).values(folder=None, work_state="waiting", score=None))
        fill_as_migration(session, "0027")

    assert (api.get("/documents/summary"), api.items("/documents")) == before
    assert [each["name"] for each in before[0]["folders"]] == ["é" * 255, "Übrige", "2026"]
    assert api.one("/documents", score_below=62)["score"] == 61.5


def test_a_folder_too_long_for_an_index_is_stored_and_found(app, api):
    add_submitting_source(api)
    folder = "".join(map(chr, random.Random(1).sample(range(0x4E00, 0x9FFF), 1500)))
    add_ended(app, f"{folder}/a.pdf")

    assert api.get("/documents/summary", folder=folder)["total"] == 1


def fill_as_migration(session, revision, *tables):
    with Operations.context(MigrationContext.configure(session.connection())):
        ScriptDirectory.from_config(alembic_config()).get_revision(revision).module.fill(*tables)


def as_stored(model):
    names = model.__table__.c.keys()
    return sa.table(
        model.__tablename__, *(sa.column(n, Instant if n == "created_at" else None) for n in names)
    )


def test_a_path_is_relative_to_the_folder_named_and_copies_share_one_submission(
    idle_desk, cli, api, tmp_path
):
    for name in ("2026/07/a.pdf", "2026/b.pdf", "2026-old/b.pdf", "50%_/c.pdf"):
        (tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "scans" / name).write_bytes(sample_pdf(name[-5:]))
    (tmp_path / "alone.pdf").write_bytes(sample_pdf("alone"))

    for _ in range(2):
        cli("submit", "accessful", tmp_path / "scans", tmp_path / "alone.pdf", "--no-wait")

    assert (len(states(api)), len(api.items("/submissions"))) == (5, 4)
    assert "alone.pdf" in states(api)
    for folder in ("2026", "2026/", "./2026"):
        assert set(states(api, folder=folder)) == {"2026/07/a.pdf", "2026/b.pdf"}
    assert set(states(api, folder=["2026/07", "50%_"])) == {"2026/07/a.pdf", "50%_/c.pdf"}
    assert states(api, folder="202") == states(api, folder="%") == {}


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_path_cannot_leave_its_folder(idle_desk, api):
    for path in ("../a.pdf", "/etc/a.pdf", "a/../../b.pdf", "a/", "a/.", "x" * 5000):
        assert idle_desk.submit(path=path, status=422)["detail"].startswith("path")
    for given, stored in (
        ("", "a.pdf"),
        ("./a//b.pdf", "a/b.pdf"),
        (" 2026\\07\0/Q:1.pdf", " 2026\\07\ufffd/Q:1.pdf"),
    ):
        assert api.get(f"/documents/{idle_desk.submit(path=given)['document_id']}")["path"] == stored


def test_documents_given_by_url_share_nothing(idle_desk, api):
    order = {"source": "accessful", "url": "http://127.0.0.1:9/a.pdf", "filename": "a.pdf"}
    first, second = (api.post("/submissions/by-url", order) for _ in range(2))
    api.post(f"/submissions/{first['id']}/cancel")

    assert [each["state"] for each in api.items("/documents")] == ["waiting", "canceled"]
    assert api.one("/submissions", document=second["document_id"])["id"] == second["id"]


def test_the_score_filters(polling, desk, api):
    desk.process("a.pdf")
    score = desk.once(f"/documents/{api.one('/documents')['id']}", lambda item: item["score"])["score"]

    assert (len(states(api, score_below=score)), len(states(api, score_below=score + 1))) == (0, 1)
