"""Sources and subscriptions, decrypted once and kept until the database shows another version."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from webapp.providers import PROVIDERS
from webapp.providers.base import Provider, SourceConfig
from webapp.store.database import rows
from webapp.store.install import shared
from webapp.store.models.destinations import Destination, PauseCause
from webapp.store.models.sources import Source, SourceSecret

# The share lock makes `cases.register_case` wait for a batch that may be about to reject that case's callback.
_SOURCE_VERSIONS = sa.select(Source.id, Source.version).order_by(Source.id)
_LOCKED_SOURCE_VERSIONS = _SOURCE_VERSIONS.with_for_update(read=True, key_share=True)
_DESTINATION_VERSIONS = sa.select(Destination.id, Destination.version).order_by(Destination.id)


@dataclass(frozen=True, slots=True)
class KnownSecret:
    id: int
    fingerprint: str
    expires_at: datetime | None
    text: str = field(repr=False)
    key: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class KnownSource:
    id: int
    name: str
    version: int
    provider: Provider
    config: SourceConfig
    secrets: tuple[KnownSecret, ...]  # newest first
    keeps_results: bool
    is_followed_up: bool

    def active_secrets(self, moment: datetime) -> list[KnownSecret]:
        return [secret for secret in self.secrets if secret.expires_at is None or secret.expires_at > moment]


@dataclass(frozen=True, slots=True)
class Subscription:
    destination_id: int
    marker: str
    sources: frozenset[str]
    event_types: frozenset[str]

    def wants(self, source_name: str, event_type: str) -> bool:
        return (not self.sources or source_name in self.sources) and (
            not self.event_types or event_type in self.event_types
        )

    def has_sent(self, via: str | None) -> bool:
        """Whether the event is one that came back from this very destination."""
        return via is not None and self.marker in via


@dataclass(frozen=True, slots=True)
class Catalog:
    versions: object
    sources: dict[str, KnownSource]
    subscriptions: tuple[Subscription, ...]


class _Cache:
    latest = Catalog(None, {}, ())


def catalog(*, lock: bool = False) -> Catalog:
    """Up to date as of this call. Do not call it from a transaction that has changed a source or destination."""
    versions = (rows(_LOCKED_SOURCE_VERSIONS if lock else _SOURCE_VERSIONS), rows(_DESTINATION_VERSIONS))
    cache = shared(_Cache)
    found = cache.latest
    if found.versions != versions:
        found = cache.latest = Catalog(versions, _load_sources(), _load_subscriptions())
    return found


def source_config(source: Any) -> SourceConfig:
    options = PROVIDERS[source.provider].options_model.model_validate(source.options)
    return SourceConfig(options, source.tolerance_seconds, source.legacy_signature)


def _load_sources() -> dict[str, KnownSource]:
    # Sources first: secrets newer than the version are judged again, older ones would not be.
    sources = rows(sa.select(Source))
    secrets = rows(sa.select(SourceSecret).order_by(SourceSecret.id.desc()))
    return {
        source.name: _known(source, [s for s in secrets if s.source_id == source.id]) for source in sources
    }


def _known(source: Any, secrets: list[Any]) -> KnownSource:
    provider = PROVIDERS[source.provider]
    return KnownSource(
        id=source.id,
        name=source.name,
        version=source.version,
        provider=provider,
        config=source_config(source),
        secrets=tuple(
            KnownSecret(row.id, row.fingerprint, row.expires_at, row.secret, provider.key(row.secret))
            for row in secrets
        ),
        keeps_results=source.keep_results,
        is_followed_up=source.keep_results or source.api_key is not None,
    )


def _load_subscriptions() -> tuple[Subscription, ...]:
    query = sa.select(Destination.id, Destination.marker, Destination.sources, Destination.event_types)
    query = query.where(Destination.pause_cause.is_distinct_from(PauseCause.RETIRED))
    return tuple(
        Subscription(row.id, row.marker, frozenset(row.sources), frozenset(row.event_types))
        for row in rows(query.order_by(Destination.id))
    )
