from sqlalchemy.orm import Mapped, mapped_column

from webapp.store.models.base import Row, index


class StoredFile(Row):
    """A result or an original. Its bytes are in `store.files`, under `key`, before this row commits."""

    __tablename__ = "files"
    __table_args__ = (index("created_at"),)

    key: Mapped[str] = mapped_column(unique=True)
    size: Mapped[int]
    sha256: Mapped[str]
