"""Handlers' checks, written from the providers' documents. They share no code with the product."""

import base64
import hashlib
import hmac
import json
import re
import time


def _mac(secret, message):
    return hmac.new(secret.encode(), message, hashlib.sha256).digest()


def _timestamped(header, body, secret):
    """As strict as a handler may be: one `t`, then one `v1`."""
    timestamp, digest = re.fullmatch(r"t=([0-9]+),v1=([0-9a-f]{64})", header).groups()
    assert digest == _mac(secret, timestamp.encode() + b"." + body).hex(), "bad signature"
    assert abs(time.time() - int(timestamp)) <= 300
    return timestamp


def verify_accessful(request, secret):
    """Gives the attempt's number."""
    headers, payload = request.headers, json.loads(request.body)
    timestamp = _timestamped(headers["X-Accessful-Signature"], request.body, secret)
    assert headers["X-Accessful-Webhook-Timestamp"] == timestamp
    assert headers["X-Signature"] == base64.b64encode(_mac(secret, request.body)).decode()
    assert headers["X-Accessful-Event-Id"] == payload["id"]
    assert headers["X-Accessful-Event-Type"] == payload["type"]
    assert headers["X-Accessful-Case-Id"] == payload["data"].get("caseId")
    assert headers["Content-Type"] == "application/json"
    return int(headers["X-Accessful-Delivery-Attempt"])


def verify_smartpdf(request, secret):
    headers, payload = request.headers, json.loads(request.body)
    _timestamped(headers["X-SmartPDF-Signature"], request.body, secret)
    assert headers["X-SmartPDF-Event"] == payload["event"]
    assert headers["X-SmartPDF-Delivery"] == payload["task_id"]
