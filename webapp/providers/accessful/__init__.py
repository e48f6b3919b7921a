"""Accessful turns PDF into PDF/UA. Each upload names its own callback URL and secret."""

from collections.abc import Sequence

from webapp.providers.accessful.callbacks import EVENT_STATES, callback_headers, read_callback
from webapp.providers.accessful.client import AccessfulApi, AccessfulOptions
from webapp.providers.base import Headers, Outgoing, Provider, Signature, SourceConfig
from webapp.providers.facts import Fact, Reason
from webapp.providers.signatures import parse_plain, parse_timestamped

_SIGNATURE = "x-accessful-signature"
_LEGACY_SIGNATURE = "x-signature"


class Accessful(Provider):
    name = "accessful"
    label = "Accessful"
    summary = "Converts PDF to accessible PDF/UA"
    secret_hint = "Enter the secret that your uploads send, or leave this blank to have one generated."
    setup_steps = (
        "Send the hook URL with each upload, as webhookUrl (by URL: callbackUrl).",
        "Send the secret with it, as secret (by URL: hmacSignature). Without both, no callback comes.",
    )
    event_types = tuple(EVENT_STATES)
    options_model = AccessfulOptions
    api = AccessfulApi()
    has_legacy_signature = True
    case_header = "x-accessful-case-id"
    attempt_header = "x-accessful-delivery-attempt"

    def signature_headers(self, config: SourceConfig) -> tuple[str, ...]:
        return (_SIGNATURE, _LEGACY_SIGNATURE) if config.legacy_signature else (_SIGNATURE,)

    def signature(self, headers: Headers, config: SourceConfig) -> Signature | Reason:
        header = headers.get(_SIGNATURE)
        if header is None and config.legacy_signature:
            return parse_plain(headers.get(_LEGACY_SIGNATURE), "base64")
        return parse_timestamped(header)

    def read(self, headers: Headers, body: bytes, config: SourceConfig) -> Fact:
        return read_callback(body)

    def sign(self, event: Outgoing, secrets: Sequence[str], config: SourceConfig) -> dict[str, str]:
        return callback_headers(event, secrets)
