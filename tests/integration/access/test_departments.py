"""What a caller who is limited to some sources can do, and how an admin sets that."""

import json

import pytest

from tests.support.callbacks import accessful
from tests.support.departments import LATER, api_of, run_jobs
from tests.support.linked_numbers import length_of_list, linked_numbers
from tests.support.maintenance import add_idle_destination, add_submitting_source, submit
from tests.support.pages import error_beside, text_of
from tests.support.redeliveries import end_deliveries, made_by, settle, update
from webapp import clock
from webapp.documents.resubmissions.runs import advance_all
from webapp.store.database import transaction
from webapp.store.models.cases import Case
from webapp.store.models.deliveries import Attempt
from webapp.store.models.resubmissions import Resubmission
from webapp.store.models.submissions import Submission

on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def legal(app, api, make_token):
    """The API as an operator of `legal`. The other source is `finance`, and both feed `crm`."""
    for name in ("legal", "finance"):
        add_submitting_source(api, name)
    add_idle_destination(api)
    return api_of(app, make_token, "legal")


def test_a_stored_redelivery_keeps_its_scope_whoever_edits_or_runs_it(app, api, legal):
    order = legal.post("/redeliveries", {"filter": {}, "cron": "0 2 * * *", "timezone": "UTC"})
    ours, _ = (api.accept(accessful(), name) for name in ("legal", "finance"))
    path = f"/redeliveries/{order['id']}"

    assert "filter.source" in api.patch(path, {"filter": {"source": "finance"}}, 422)["errors"]
    api.patch(path, {"filter": {"type": "case.completed"}})
    api.post(f"{path}/run")
    settle(app)

    assert made_by(api, order) == [(ours["id"], "crm")]
    assert api.get(path)["scope"] == ["legal"]


@on_sqlite
def test_an_order_is_seen_only_by_those_who_have_all_its_sources(app, api, legal, make_token):
    both = api_of(app, make_token, "legal", "finance")
    key = {"Idempotency-Key": "nightly"}
    for name, author in {"admin": api, "both": both, "legal": legal}.items():
        author.post("/redeliveries", {"name": name, "filter": {}, "run_at": LATER}, headers=key)

    assert [each["name"] for each in legal.items("/redeliveries")] == ["legal"]
    assert [each["name"] for each in both.items("/redeliveries")] == ["legal", "both"]
    legal.post("/redeliveries", {"name": "admin", "filter": {}, "run_at": LATER}, 409)


@on_sqlite
def test_an_admin_who_takes_a_source_away_is_told_of_the_orders_that_keep_it(
    app, api, legal, make_token, client
):
    both = api_of(app, make_token, "legal", "finance")
    for author in (both, legal):
        author.post("/redeliveries", {"filter": {}, "run_at": LATER})
    both.post("/resubmissions", {"filter": {}, "run_at": LATER})
    (token,) = [each for each in api.get("/tokens")["items"] if each["sources"] == ["finance", "legal"]]

    path = f"/settings/tokens/{token['id']}/sources"
    told = client.post(path, data={"sources": ["", "legal"]}, follow_redirects=True)

    left = "until canceled: redelivery 1, resubmission 1."
    assert left in told.text
    assert left in api.request("GET", "/audit.jsonl").text
    assert [each["id"] for each in both.items("/redeliveries")] == [2]
    # A later source of the same name would fall within those orders.
    assert "redelivery 1 and resubmission 1" in api.call("DELETE", "/sources/finance", 409)["detail"]


def fail_a_document(app, api, source):
    submission = submit(api, f"{source}.pdf", source=source)
    case_id = api.accept(accessful("failed"), source)["case_id"]
    with app.app_context(), transaction() as session:
        row, case = session.get(Submission, submission["id"]), session.get(Case, case_id)
        row.status, row.due_at, row.case_id, case.work_id = "sent", None, case_id, row.work_id


def test_a_stored_resubmission_keeps_its_scope(app, api, legal):
    order = legal.post("/resubmissions", {"filter": {}, "run_at": LATER})
    for name in ("legal", "finance"):
        fail_a_document(app, api, name)
    states = {each["source"]: each["state"] for each in api.items("/documents")}
    assert states == {"legal": "waiting", "finance": "failed"}
    assert api.patch(f"/resubmissions/{order['id']}", {"max_documents": 5})["matched"] == 1

    update(app, Resubmission, run_at=clock.now())
    with app.app_context():
        advance_all()

    assert [each["source"] for each in api.items("/submissions", status="queued")] == ["legal"]


@on_sqlite
def test_a_document_that_an_admin_has_ordered_again_is_waiting_for_its_department_too(app, api, legal):
    fail_a_document(app, api, "legal")
    run_jobs(app, "all")
    # This makes the most deeply nested query, which an older SQLite can only just parse.
    api.post(
        "/resubmissions",
        {"filter": {"incident": api.one("/incidents", kind="cases_failed")["id"]}, "run_at": LATER},
    )
    assert legal.one("/documents", state="waiting")["source"] == "legal"
    assert legal.items("/resubmissions") == []


@on_sqlite
def test_only_a_destination_of_its_own_is_a_departments_to_pause(app, api, legal):
    add_idle_destination(api, "own", sources=["legal"])
    add_idle_destination(api, "theirs", sources=["finance"])
    for action in ("pause", "resume", "test"):
        assert "also serves other sources" in legal.post(f"/destinations/crm/{action}", {}, 403)["detail"]
        legal.post(f"/destinations/theirs/{action}", {}, 404)
    legal.post("/jobs/redeliveries/run", status=403)
    assert legal.post("/destinations/own/pause")["status"] == "paused"

    event = api.accept(accessful(), "finance")
    api.post("/redeliveries", {"filter": {"event_ids": [event["id"]]}, "destination": "own"})
    settle(app)
    legal.post("/destinations/own/resume", status=403)


def test_totals_charts_and_metrics_count_only_its_own_sources(app, api, legal, sign_in):
    add_idle_destination(api, "own", sources=["legal"])
    for name in ("legal", "finance", "finance"):
        api.accept(accessful("failed"), name)
    end_deliveries(app, "failed")
    run_jobs(app, "all")
    for name in ("legal", "finance"):
        api.accept(accessful("failed"), name)

    assert [(each["source"], each["failed"]) for each in legal.get("/reports")["items"]] == [("legal", 2)]
    counts = {each["name"]: (each["missed"], each["waiting"]) for each in legal.items("/destinations")}
    assert counts == {"crm": (1, 1), "own": (1, 1)}
    assert {each["subject"] for each in legal.items("/incidents")} == {"legal", "own"}
    viewer = sign_in("viewer", ["legal"])
    linked = linked_numbers(viewer.get("/").text, {"/cases", "/receipts", "/deliveries"})
    numbers = {url: number for url, number in linked if "incident=" not in url}  # it is not yet up to date
    assert numbers == {url: length_of_list(viewer, url) for url in numbers}
    assert {url.partition("?")[0] for url, number in numbers.items() if number == 2} == {
        "/cases",
        "/receipts",
        "/deliveries",
    }
    metrics = app.test_client().get("/metrics", headers={"Authorization": f"Bearer {legal.token}"}).text
    assert 'casehook_missed_events{destination="crm"} 1.0' in metrics
    assert 'casehook_deliveries_total{destination="own",status="failed"} 1.0' in metrics
    assert 'casehook_deliveries_total{destination="crm"' not in metrics

    api.patch("/destinations/crm", {"sources": ["finance"]})
    numbers = dict(linked_numbers(viewer.get("/?last=30d").text, {"/deliveries"}))
    assert numbers == {url: length_of_list(viewer, url) for url in numbers}
    assert any("status=failed" in url for url in numbers)


@on_sqlite
def test_an_admin_can_hide_bodies_from_viewers(app, api, legal, client, sign_in, make_token):
    event = api.accept(accessful(customer="Erika Mustermann"), "legal")
    with app.app_context(), transaction() as session:
        session.add(Attempt(delivery_id=1, number=1, outcome="failed", response_body="Unknown: Mustermann"))
    viewer, operator = sign_in("viewer"), sign_in("operator")
    program = api_of(app, make_token, "legal", role="viewer")
    pages = [f"/events/{event['id']}", "/receipts/1", "/deliveries/1", "/cases/1/history.json"]

    def shown(browser):
        answers = [browser.get(path).text for path in pages]
        answers += [json.dumps(program.get(path)) for path in ("/cases/1/history", "/deliveries/1/attempts")]
        return ["Mustermann" in text for text in answers]

    assert all(shown(viewer))
    client.post("/settings/access-rules", data={"hide_bodies_from_viewers": "true"})
    assert not any(shown(viewer))
    assert "hidden bodies from viewers" in text_of(viewer.get(pages[0]))
    assert all(shown(operator)[: len(pages)])
    assert api.patch("/access-rules", {"hide_bodies_from_viewers": False}) == api.get("/access-rules")
    assert all(shown(viewer))


@on_sqlite
def test_the_pages_set_sources_and_never_widen_them_by_mistake(api, legal, client):
    person = {"email": "clerk@example.com", "password": "correct horse battery", "role": "viewer"}
    refused = client.post("/settings", data=person | {"role": "admin", "sources": "legal"})
    assert "always has all sources" in error_beside(refused, "sources")
    client.post("/settings", data=person | {"sources": ["", "*", "legal"]})

    def clerk():
        return next(each for each in api.get("/users")["items"] if each["email"] == person["email"])

    path = f"/settings/users/{clerk()['id']}/sources"
    for ticked in ([""], ["", "*", "legal"], ["", "nowhere"]):
        assert error_beside(client.post(path, data={"sources": ticked}), "sources")
    assert clerk()["sources"] == ["legal"]
    assert "the user clerk@example.com and the token" in api.call("DELETE", "/sources/legal", 409)["detail"]
    client.post(path, data={"sources": ["", "*"]})
    assert clerk()["sources"] is None


@on_sqlite
def test_a_changed_limit_counts_from_the_next_request(api, legal):
    (token,) = [each for each in api.get("/tokens")["items"] if each["sources"]]
    api.patch(f"/tokens/{token['id']}", {"sources": []}, 422)
    api.patch(f"/tokens/{token['id']}", {"sources": ["finance"]})
    assert [each["name"] for each in legal.items("/sources")] == ["finance"]
    legal.patch(f"/tokens/{token['id']}", {"sources": None}, 403)


@on_sqlite
def test_commands_set_sources_and_hide_bodies(cli):
    cli("source", "add", "legal", "--provider", "accessful")
    cli(
        "user",
        "add",
        "a@example.com",
        "--role",
        "viewer",
        "--source",
        "legal",
        "--password-stdin",
        input="x" * 12,
    )
    cli("token", "create", "ci", "--role", "operator", "--source", "legal")
    for group, name in (("user", "a@example.com"), ("token", "ci")):
        assert cli(group, "sources", name).exit_code == 2
        assert "no source named" in cli(group, "sources", name, "--source", "leagl").stderr
        assert cli(group, "list").stdout.endswith(" legal\n")
        assert cli(group, "sources", name, "--all").stdout == f"{name} now has all sources.\n"
    assert (
        cli("user", "bodies", "--hide").stdout
        == cli("user", "bodies").stdout
        == "Bodies are hidden from viewers.\n"
    )


@on_sqlite
def test_a_department_whose_source_is_not_added_yet_is_not_told_that_it_is_retired(sign_in):
    assert "No source is in use." in text_of(sign_in("viewer", ["library"]).get("/"))
