import uuid

from tests.support.callbacks import accessful


def register(api, external_id, status=201, **fields):
    return api.post("/cases", {"source": "docs", "external_id": external_id, **fields}, status)


def test_a_case_is_registered_before_or_after_its_callbacks_any_number_of_times(docs):
    external_id = str(uuid.uuid4())
    first = register(docs, external_id.upper(), title="Annual report")
    assert (first["state"], first["external_id"]) == ("unknown", external_id)

    docs.accept(accessful(case=external_id))
    again = register(docs, external_id, reference="INV-7", sha256="AB" * 32)
    assert docs.one("/cases", reference="INV-7") == docs.one("/cases", q="inv-7") == again
    assert (again["id"], again["state"], again["title"]) == (first["id"], "completed", "Annual report")
    assert again["sha256"] == "ab" * 32


def test_a_secret_is_set_once_and_never_after_verified_events(docs):
    register(docs, "a", secret="own")
    docs.accept(accessful(case="a", secret="own"))
    register(docs, "a", secret="own")
    register(docs, "a", 409, secret="another")

    docs.accept(accessful(case="b"))
    register(docs, "b", 409, secret="own", title="not stored")
    assert docs.one("/cases", external_id="b")["title"] == "report.pdf"


def test_a_replacement_and_the_old_case_point_at_each_other(docs):
    old = register(docs, "old", reference="INV-7")
    new = register(docs, "new", replaces=old["id"])
    assert register(docs, "new", replaces="old") == new
    assert (new["replaces"], new["reference"]) == (old["id"], "INV-7")
    assert docs.get(f"/cases/{old['id']}")["replaced_by"] == new["id"]
    register(docs, "newer", 409, replaces="old")
    register(docs, "newer", 422, replaces="nothing")
    register(docs, "newer", 422, replaces="newer")
    assert list(register(docs, "newer", 422, replaces=True)["errors"]) == ["replaces"]


def test_replacements_never_form_a_ring(docs):
    register(docs, "first")
    register(docs, "second", replaces="first")
    register(docs, "first", 409, replaces="second")
    register(docs, "third", replaces="second")
    register(docs, "first", 409, replaces="third")
    assert docs.one("/cases", external_id="third")["replaced_by"] is None


def test_handled_lasts_until_the_state_changes(docs):
    case_id = docs.accept(accessful("running", case="c"))["case_id"]
    docs.patch(f"/cases/{case_id}", {"handled": True})
    docs.post(f"/cases/{case_id}/notes", {"text": "Asked support"}, 201)
    docs.accept(accessful("running", case="c"))
    assert docs.one("/cases", handled=True)["id"] == case_id

    docs.accept(accessful("failed", case="c"))
    assert docs.one("/cases", handled=False)["id"] == case_id
    history = docs.get(f"/cases/{case_id}/history")
    assert [note["text"] for note in history["notes"]] == ["Asked support"]
    assert [action["action"] for action in history["actions"]] == ["marked as handled"]
    assert len(history["events"]) == len(history["receipts"]) == 3
