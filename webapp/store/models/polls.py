from sqlalchemy.orm import Mapped

from webapp.store.models.base import Row, index, refers_to


class Poll(Row):
    """One status call about one case."""

    __tablename__ = "polls"
    __table_args__ = (index("case_id"),)

    case_id: Mapped[int] = refers_to("cases", "CASCADE")
    provider_status: Mapped[str | None]
    error: Mapped[str | None]
