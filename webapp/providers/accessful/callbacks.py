"""Accessful's callback: its body and its headers."""

from collections.abc import Sequence

from webapp.providers.base import Outgoing
from webapp.providers.facts import CaseState, Fact, Flag
from webapp.providers.payloads import child, iso_time, parse_object, required, text, time_flags
from webapp.providers.signatures import header_text, make_digest, sign_timestamped

API_VERSION = "2026-06-05"
EVENT_STATES = {
    "case.running": CaseState.RUNNING,
    "case.completed": CaseState.COMPLETED,
    "case.failed": CaseState.FAILED,
    "case.canceled": CaseState.CANCELED,
    "case.quota_exceeded": CaseState.QUOTA_EXCEEDED,
}


def read_callback(body: bytes) -> Fact:
    payload = parse_object(body)
    data = child(payload, "data")
    event_id = required(text(payload, "id"), "id")
    event_type = required(text(payload, "type"), "type")
    state = EVENT_STATES.get(event_type)
    case_id = text(data, "caseId")
    occurred_at = iso_time(text(payload, "occurredAt"))
    api_version = text(payload, "apiVersion")
    flags = time_flags(occurred_at)
    if api_version not in (API_VERSION, None):
        flags |= Flag.API_VERSION_CHANGED
    return Fact(
        external_id=event_id,
        type=event_type,
        occurred_at=occurred_at,
        # A type that Accessful adds later may be about no case.
        case_id=required(case_id, "data.caseId") if state else case_id,
        state=state,
        final=state is not None and state.is_outcome,
        status=text(data, "jobStatus"),
        title=text(data, "fileName"),
        api_version=api_version,
        flags=flags,
    )


def callback_headers(event: Outgoing, secrets: Sequence[str]) -> dict[str, str]:
    # Accessful sends one `v1`, so a handler written for it may not cope with two.
    newest = secrets[0]
    headers = {
        "X-Accessful-Signature": sign_timestamped(event.body, event.sent_at, [newest]),
        "X-Accessful-Webhook-Timestamp": str(int(event.sent_at.timestamp())),
        "X-Accessful-Event-Id": header_text(event.event_id),
        "X-Accessful-Event-Type": header_text(event.event_type),
        "X-Accessful-Delivery-Attempt": str(event.attempt),
        "X-Signature": make_digest(newest.encode(), event.body, "base64"),
    }
    if event.case_id:
        headers["X-Accessful-Case-Id"] = header_text(event.case_id)
    return headers
