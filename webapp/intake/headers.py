"""The copy of a callback's headers that its receipt keeps."""

from functools import lru_cache

from webapp.intake.catalog import KnownSource
from webapp.providers import PROVIDERS
from webapp.providers.base import PATH, Headers, SourceConfig
from webapp.providers.content import CONTENT_HEADERS
from webapp.store.install import current
from webapp.text import MASK, is_credential_header

MAX_HEADER_BYTES = 16 * 1024
_CUT_TO = 160
_URL_SIGNATURES = [
    name
    for provider in PROVIDERS.values()
    if provider.signs_url
    for name in provider.signature_headers(SourceConfig(provider.options_model()))
]

_is_credential = lru_cache(maxsize=256)(is_credential_header)


def with_path(headers: dict[str, str], path: str, query: bytes) -> dict[str, str]:
    """Adds the path and query if they are signed. It goes by the headers, since the source may be added later."""
    if headers.keys().isdisjoint(_URL_SIGNATURES):
        return headers
    return headers | {PATH: f"{path}?{query.decode('latin-1')}" if query else path}


def called_url(headers: Headers) -> str:
    """The URL that the sender signed, if it signs one. It follows the setting, so a wrong one can be corrected."""
    if PATH not in headers:
        return ""
    scheme = "https" if headers.get("x-forwarded-proto") == "https" else "http"
    return (current().settings.public_url or f"{scheme}://{headers.get('host', '')}") + headers[PATH]


def without_token(headers: dict[str, str], source: KnownSource) -> dict[str, str]:
    """For a sender that sends the secret itself, which may be in another header than the source expects."""
    expected = source.provider.signature_headers(source.config)
    tokens = {secret.text for secret in source.secrets}
    return {
        name: MASK if name in expected or not tokens.isdisjoint((value, value.partition(" ")[2])) else value
        for name, value in headers.items()
    }


def kept_headers(headers: dict[str, str], source: KnownSource | None) -> dict[str, str]:
    """Without credentials, and bounded. What it takes to verify and read the body again stays whole."""
    if source and source.provider.sends_secret:
        headers = without_token(headers, source)
    kept = dict(headers)
    if sum(map(len, headers.values())) + sum(map(len, headers)) > MAX_HEADER_BYTES:
        kept = {name[:_CUT_TO]: value[:_CUT_TO] for name, value in list(headers.items())[:100]}
    elif not any(map(_is_credential, headers)):
        return kept
    kept.update({name: MASK for name in kept if _is_credential(name)})
    for name in (
        *CONTENT_HEADERS,
        PATH,
        *(source.provider.signature_headers(source.config) if source else ()),
    ):
        if name in headers:
            kept[name] = headers[name][: MAX_HEADER_BYTES // 4]
    return kept
