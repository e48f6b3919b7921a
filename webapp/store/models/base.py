from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from webapp import clock
from webapp.providers.facts import Flag
from webapp.store.columns import Flags, Instant, RowId

_NAMES = {
    "pk": "pk_%(table_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "ck": "ck_%(table_name)s_%(constraint_name)s",
}


def _values(words: type[StrEnum]) -> list[str]:
    return [word.value for word in words]


class Base(DeclarativeBase):
    metadata = sa.MetaData(naming_convention=_NAMES)
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        int: sa.BigInteger,
        float: sa.Double,
        str: sa.Text,
        datetime: Instant,
        Flag: Flags,
        StrEnum: sa.Enum(StrEnum, native_enum=False, length=32, values_callable=_values),
    }


class Row(Base):
    """A table whose ids are never reused, and whose rows know when they were stored."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(RowId, primary_key=True, sort_order=-2)
    created_at: Mapped[datetime] = mapped_column(default=clock.now, sort_order=-1)

    @classmethod
    def __table_cls__(cls, *arguments: Any, **options: Any) -> sa.Table:
        return sa.Table(*arguments, **options, sqlite_autoincrement=True)


class LeasedRow(Row):
    """Work that one worker at a time may hold: see `store.leases`."""

    __abstract__ = True

    lease_token: Mapped[str | None] = mapped_column(sort_order=1)
    lease_until: Mapped[datetime | None] = mapped_column(sort_order=1)


def index(*columns: str, where: str | None = None, name: str | None = None, unique: bool = False) -> sa.Index:
    """SQLite uses a partial index only where a query repeats its condition, or compares its NOT NULL column."""
    condition = sa.text(where) if where else None
    return sa.Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def refers_to(table: str, on_delete: str | None = None, **options: Any) -> Mapped[Any]:
    return mapped_column(sa.BigInteger, sa.ForeignKey(f"{table}.id", ondelete=on_delete), **options)
