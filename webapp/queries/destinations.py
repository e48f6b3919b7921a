from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from pydantic import Field, PrivateAttr, computed_field, field_validator

from webapp.errors import InvalidInput, NotFound
from webapp.outbound.certificates import Certificate
from webapp.queries.pagination import COUNT_CAP, Condition, Item, ListFilter
from webapp.store.database import db
from webapp.store.models import owed
from webapp.store.models.deliveries import Delivery, DeliveryStatus
from webapp.store.models.destinations import Destination, DestinationStatus, Format, PauseCause
from webapp.store.query_plans import unindexed
from webapp.text import MASK, clean, mask_links

PAUSE_REASONS = {
    PauseCause.OPERATOR: "An operator paused it.",
    PauseCause.GONE: "It answered 410 Gone, which asks senders to stop.",
    PauseCause.GAVE_UP: "Every probe failed for three days.",
    PauseCause.RESTORE: "It was restored from a backup.",
    PauseCause.RETIRED: "It is retired, and gets no events.",
}
# A destination's two queues, in the order in which they are served. Each has its own index.
QUEUES: tuple[Condition, ...] = tuple(
    sa.and_(Delivery.next_attempt_at.is_not(None), kind)
    for kind in (Delivery.run_id.is_(None), Delivery.run_id.is_not(None))
)


def destination_named(name: str, *, field: str | None = None) -> Destination:
    """With `field`, the name came from that input field, and an unknown one is invalid input."""
    query = sa.select(Destination).where(Destination.name == clean(name))
    destination = db.session.scalar(query.execution_options(populate_existing=True))
    if destination is None:
        if field:
            raise InvalidInput(field, f"there is no destination named {clean(name, 80)!r}")
        raise NotFound(f"There is no destination named {clean(name, 80)!r}.")
    return destination


def all_destinations() -> Sequence[Destination]:
    return db.session.scalars(sa.select(Destination).order_by(Destination.name)).all()


def destinations_in_use() -> list[Destination]:
    return [each for each in all_destinations() if not each.is_retired]


def all_destination_ids() -> Sequence[int]:
    return db.session.scalars(sa.select(Destination.id)).all()


def destination_ids(names: Sequence[str]) -> Sequence[int]:
    return (
        db.session.scalars(sa.select(Destination.id).where(Destination.name.in_(names))).all()
        if names
        else ()
    )


# These three are columns for a query of destinations, so that one query serves any number of them.


def missed_count(cap: int | None = COUNT_CAP) -> sa.ColumnElement[int]:
    """The events that it has missed, or `cap + 1` if there are more than `cap`."""
    missed = sa.select(Delivery.id).where(owed.may_be_missed_at([Destination.id]), owed.STILL_MISSED)
    first = missed.limit(cap and cap + 1).correlate(Destination).subquery()
    return sa.select(sa.func.count()).select_from(first).scalar_subquery()


def waiting_count(cap: int | None = COUNT_CAP) -> sa.ColumnElement[int]:
    """The events that wait for it, or `cap + 1` if there are more than `cap`."""
    waiting = sa.select(_waiting(cap, owed.IS_FIRST_IN_LINE)).limit(cap and cap + 1).subquery()
    return sa.select(sa.func.count()).select_from(waiting).scalar_subquery()


def waiting_since(cap: int | None = COUNT_CAP) -> sa.ColumnElement[datetime]:
    """The oldest delivery that waits is always its event's first in line, so that need not be tested."""
    return sa.select(sa.func.min(_waiting(cap).c.created_at)).scalar_subquery()


def _waiting(cap: int | None, *conditions: Condition) -> sa.Subquery:
    made_at = sa.select(Delivery.created_at).where(*conditions).correlate(Destination)
    queued = made_at.where(Delivery.destination_id == Destination.id).order_by(Delivery.next_attempt_at)
    sending = made_at.where(
        Delivery.status == DeliveryStatus.SENDING, unindexed(Delivery.destination_id) == Destination.id
    )
    parts = [sa.select(queued.where(queue).limit(cap and cap + 1).subquery()) for queue in QUEUES]
    return sa.union_all(*parts, sending).subquery()


class DestinationItem(Item):
    name: str
    url: str = Field(description="A credential in its query is masked.")
    format: Format
    sources: list[str]
    event_types: list[str]
    headers: dict[str, str] = Field(description="The values are masked.")
    retry_delays: list[int | float]
    timeout_seconds: float
    max_concurrency: int
    rate_per_second: float | None
    ordered: bool
    skip_outdated: bool
    sign_with_source_secret: bool
    old_secret_expires_at: datetime | None
    status: DestinationStatus
    status_since: datetime | None
    pause_cause: PauseCause | None
    failing_since: datetime | None
    last_error: str | None
    next_probe_at: datetime | None
    created_at: datetime
    # Given out below, since exports list the computed fields last and new columns must follow them.
    stored_description: str | None = Field(exclude=True, validation_alias="description")
    stored_auth_type: str | None = Field(exclude=True, validation_alias="auth_type")
    certificate: Certificate | None = Field(exclude=True)
    stored_filter: str | None = Field(exclude=True, validation_alias="filter")
    stored_transform: str | None = Field(exclude=True, validation_alias="transform")
    _counts: dict[str, tuple[int, int]] = PrivateAttr(default_factory=dict)

    @field_validator("url")
    @classmethod
    def _masked_url(cls, url: str) -> str:
        return mask_links(url)

    @field_validator("headers", mode="before")
    @classmethod
    def _masked_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        return dict.fromkeys(headers, MASK)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pause_reason(self) -> str | None:
        return PAUSE_REASONS[self.pause_cause] if self.pause_cause else None

    @computed_field(description="The events that it has missed.")  # type: ignore[prop-decorator]
    @property
    def missed(self) -> int:
        return self._counted()[0]

    @computed_field(description="The events that wait for it.")  # type: ignore[prop-decorator]
    @property
    def waiting(self) -> int:
        return self._counted()[1]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def description(self) -> str | None:
        return self.stored_description

    @computed_field(description="basic, oauth2 or null.")  # type: ignore[prop-decorator]
    @property
    def auth_type(self) -> str | None:
        return self.stored_auth_type

    @computed_field  # type: ignore[prop-decorator]
    @property
    def client_certificate_subject(self) -> str | None:
        return self.certificate.subject if self.certificate else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def client_certificate_expires_at(self) -> datetime | None:
        return self.certificate.expires_at if self.certificate else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def filter(self) -> str | None:
        return self.stored_filter

    @computed_field  # type: ignore[prop-decorator]
    @property
    def transform(self) -> str | None:
        return self.stored_transform

    def _counted(self) -> tuple[int, int]:
        if not self._counts:
            load_counts([self])
        return self._counts.get(self.name, (0, 0))


def load_counts(items: Sequence[DestinationItem]) -> None:
    """Counts the missed and waiting events of a whole list in one query. Otherwise each item asks for its own."""
    query = sa.select(Destination.name, missed_count(cap=None), waiting_count(cap=None))
    found = db.session.execute(query.where(Destination.name.in_([item.name for item in items])))
    counts = {name: (missed, waiting) for name, missed, waiting in found}
    for item in items:
        item._counts = counts


class DestinationFilter(ListFilter[Destination]):
    model = Destination
    item = DestinationItem
