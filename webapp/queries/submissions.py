from datetime import datetime

from pydantic import AliasPath, Field

from webapp.queries.paging import Item
from webapp.store.models.submissions import SubmissionStatus


class SubmissionItem(Item):
    id: int
    source: str = Field(validation_alias=AliasPath("source", "name"))
    status: SubmissionStatus
    case_id: int | None
    error: str | None
    created_at: datetime
