import json
from urllib.parse import urlencode

import pytest

from tests.support.senders import fixture, signed_headers
from webapp.providers import PROVIDERS
from webapp.providers.base import SourceConfig


def read(provider, body, name="ping"):
    return PROVIDERS[provider].read(signed_headers(provider, body, name), body, SourceConfig(None))


def example(provider, name):
    return read(provider, fixture(provider, name), name)


@pytest.mark.parametrize(
    ("event_type", "subject", "state", "final"),
    [
        ("payment_intent.created", {}, "queued", False),
        ("payment_intent.payment_failed", {}, "failed", False),
        ("payment_intent.succeeded", {}, "completed", True),
        ("payment_intent.canceled", {}, "canceled", True),
        ("charge.succeeded", {"captured": True}, "completed", True),
        ("charge.succeeded", {"captured": False}, "running", False),
        ("charge.refunded", {"captured": True}, None, False),
        ("charge.refunded", {"captured": False}, "canceled", True),
        ("charge.dispute.created", {"status": "needs_response"}, None, False),
        ("invoice.marked_uncollectible", {}, "failed", False),
        ("invoice.paid", {}, "completed", True),
        ("checkout.session.completed", {"payment_status": "paid"}, "completed", True),
        ("checkout.session.completed", {"payment_status": "unpaid"}, "running", False),
        ("checkout.session.async_payment_failed", {}, "failed", True),
        ("refund.created", {"status": "pending"}, "running", False),
        ("refund.created", {"status": "succeeded"}, "completed", True),
        ("charge.refund.updated", {"status": "failed"}, "failed", True),
        ("payout.failed", {"status": "failed"}, None, False),
    ],
)
def test_stripe_events_give_their_states(event_type, subject, state, final):
    payload = {
        "id": "evt_1",
        "type": event_type,
        "created": 1791198000,
        "data": {"object": {"id": "x", **subject}},
    }
    fact = read("stripe", json.dumps(payload).encode())
    assert (fact.case_id, fact.state, fact.final, fact.flags) == ("x", state, final, 0)
    assert fact.occurred_at.isoformat() == "2026-10-05T11:00:00+00:00"


def test_a_declined_payment_says_why():
    fact = example("stripe", "payment_intent.payment_failed__declined")
    assert (fact.title, fact.error) == ("Order 1042", "The card was declined.")


def test_a_stripe_object_without_an_id_has_no_case():
    assert example("stripe", "balance.available__no_id").case_id is None


def test_a_ping_has_no_case_and_needs_no_time():
    fact = example("github", "ping__plain")
    assert (fact.type, fact.case_id, fact.flags) == ("ping", None, 0)


def test_a_rerun_is_its_own_case():
    first, rerun = (example("github", f"workflow_run__{name}") for name in ("first_failed", "rerun_passed"))
    assert (first.case_id, first.state, first.title) == ("workflow_run:9001:1", "failed", "example/shop / CI")
    assert (rerun.case_id, rerun.state) == ("workflow_run:9001:2", "completed")
    assert rerun.title == "example/shop / CI (attempt 2)"


def test_a_form_body_reads_like_json():
    name = "workflow_job__failed_step"
    fact = read("github", urlencode({"payload": fixture("github", name)}).encode(), name)
    assert (fact.type, fact.case_id) == ("workflow_job.completed", "workflow_job:555:1")
    assert fact.error == "Step failed: Run the tests"


def test_asking_for_a_check_again_moves_no_state():
    fact = example("github", "check_run__rerequested")
    assert (fact.case_id, fact.state) == ("check_run:555", None)


@pytest.mark.parametrize(
    ("status", "conclusion", "state", "final"),
    [
        ("waiting", None, "queued", False),
        ("in_progress", None, "running", False),
        ("completed", "skipped", "completed", True),
        ("completed", "timed_out", "failed", True),
        ("completed", "cancelled", "canceled", True),
        ("completed", "brand_new", None, False),
    ],
)
def test_github_statuses_give_their_states(status, conclusion, state, final):
    body = json.dumps({"workflow_job": {"id": 1, "status": status, "conclusion": conclusion}}).encode()
    fact = read("github", body, "workflow_job")
    assert (fact.state, fact.final, fact.status) == (state, final, conclusion or status)
