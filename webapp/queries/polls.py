from datetime import datetime

from webapp.queries.paging import Item


class PollItem(Item):
    provider_status: str | None
    error: str | None
    created_at: datetime
