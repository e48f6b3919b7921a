"""Callbacks as the providers document them, signed with nothing from the product."""

import hashlib
import hmac
import json
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

SECRET = "a-secret-for-tests"


@dataclass
class Signed:
    body: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.body)


def timestamped_signature(body, secret=SECRET, signed_at=None):
    timestamp = int(time.time()) if signed_at is None else signed_at
    digest = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()
    return f"t={timestamp},v1={digest}"


def accessful(
    status="completed",
    *,
    case=None,
    event=None,
    at=None,
    name="report.pdf",
    secret=SECRET,
    signed_at=None,
    attempt=1,
    body=None,
    **fields,
):
    case, event = case or str(uuid.uuid4()), event or str(uuid.uuid4())
    payload = {
        "id": event,
        "type": f"case.{status}",
        "apiVersion": "2026-06-05",
        "occurredAt": at or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "data": {"caseId": case, "fileName": name, "jobStatus": status},
        **fields,
    }
    body = json.dumps(payload).encode() if body is None else body
    headers = {
        "Content-Type": "application/json",
        "X-Accessful-Signature": timestamped_signature(body, secret, signed_at),
        "X-Accessful-Event-Id": event,
        "X-Accessful-Event-Type": payload["type"],
        "X-Accessful-Case-Id": case,
        "X-Accessful-Delivery-Attempt": str(attempt),
    }
    return Signed(body, headers)


def smartpdf(status="done", *, task=None, name="scan.pdf", secret=SECRET, signed_at=None, **fields):
    task = task or str(uuid.uuid4())
    link = f"http://127.0.0.1:1/v1/tasks/{task}/file?token=link-token"
    payload = {
        "event": f"task.{status}",
        "task_id": task,
        "operation_type": "compress",
        "status": status,
        "timestamp": datetime.now(UTC).isoformat(),
        "filename": name,
        **({"download_url": link} if status == "done" else {"error_message": "Файл повреждён"}),
        **fields,
    }
    body = json.dumps(payload).encode()
    headers = {
        "Content-Type": "application/json",
        "X-SmartPDF-Event": payload["event"],
        "X-SmartPDF-Delivery": task,
        "X-SmartPDF-Signature": timestamped_signature(body, secret, signed_at),
    }
    return Signed(body, headers)
