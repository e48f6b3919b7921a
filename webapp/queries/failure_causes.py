"""A destination's missed and waiting events, grouped by why their latest attempt failed."""

from collections import Counter
from typing import Literal

import sqlalchemy as sa

from webapp.queries.deliveries import DeliveryFilter
from webapp.queries.pagination import COUNT_CAP
from webapp.store.database import rows
from webapp.store.models.deliveries import Delivery


def count_by_error(destination: str, state: Literal["missed", "waiting"]) -> Counter[str | None]:
    """Looks at no more than `COUNT_CAP + 1` events. The `error` filter lists those of one group."""
    matching = DeliveryFilter.model_validate({"destination": destination, state: True})
    error = sa.select(Delivery.error).where(*matching.conditions()).limit(COUNT_CAP + 1).subquery().c.error
    return Counter(dict(rows(sa.select(error, sa.func.count()).group_by(error))))
