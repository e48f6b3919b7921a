"""The Standard Webhooks signature, for both directions: the `standard` provider and the `standard` format."""

import base64
from collections.abc import Sequence
from datetime import datetime
from secrets import token_bytes

from webapp.providers.base import Headers, Signature
from webapp.providers.facts import Reason
from webapp.providers.signatures import TIMESTAMP, decode_base64, decode_digests, make_digest

SECRET_PREFIX = "whsec_"


def generate_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(token_bytes(32)).decode()


def signing_key(secret: str) -> bytes:
    """Base64, with or without `whsec_`, is decoded as the reference libraries do. Other text is its own key.

    Raises `ValueError` for a `whsec_` secret that is not base64, which can only be a bad paste.
    """
    try:
        key = decode_base64(secret.removeprefix(SECRET_PREFIX))
    except ValueError:
        key = b""
    if not key and secret.startswith(SECRET_PREFIX):
        raise ValueError("must be base64 after whsec_; copy the whole secret again")
    return key or secret.encode()


def signed_headers(message_id: str, sent_at: datetime, body: bytes, secrets: Sequence[str]) -> dict[str, str]:
    """The three headers, with one signature per secret. `message_id` must be visible ASCII."""
    timestamp = str(int(sent_at.timestamp()))
    signed = f"{message_id}.{timestamp}.".encode() + body
    signatures = (f"v1,{make_digest(signing_key(secret), signed, 'base64')}" for secret in secrets)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(signatures),
    }


def header_family(headers: Headers) -> str:
    """`webhook` or `svix`. All three values come from one family, or an unsigned id could pass as signed."""
    return "webhook" if "webhook-signature" in headers else "svix"


def parse_signature(headers: Headers) -> Signature | Reason:
    family = header_family(headers)
    offered = headers.get(f"{family}-signature")
    if offered is None:
        return Reason.MISSING_SIGNATURE
    message_id = headers.get(f"{family}-id", "")
    timestamp = headers.get(f"{family}-timestamp", "")
    # A proxy joins repeated headers with a comma.
    versions = (part.rstrip(",").partition(",") for part in offered.split())
    digests = decode_digests((digest for version, _, digest in versions if version == "v1"), "base64")
    if not digests or not message_id or not TIMESTAMP.fullmatch(timestamp):
        return Reason.MALFORMED_SIGNATURE
    return Signature(digests, f"{message_id}.{timestamp}.".encode("latin-1", "replace"), int(timestamp))
