from datetime import datetime

from pydantic import AliasPath, Field

from webapp.queries.paging import Item
from webapp.store.models.deliveries import DeliveryStatus


class DeliveryItem(Item):
    id: int
    event_id: int
    destination: str = Field(validation_alias=AliasPath("destination", "name"))
    status: DeliveryStatus
    attempt_count: int
    next_attempt_at: datetime | None
    created_at: datetime


class AttemptItem(Item):
    id: int
    delivery_id: int
    number: int
    status_code: int | None
    duration_ms: int | None
    error: str | None
    created_at: datetime
