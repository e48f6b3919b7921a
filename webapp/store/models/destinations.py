import secrets
from enum import StrEnum

from sqlalchemy.orm import Mapped, mapped_column

from webapp.store.columns import Json
from webapp.store.models.base import LeasedRow


class DestinationStatus(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    PROBING = "probing"


class Destination(LeasedRow):
    __tablename__ = "destinations"

    name: Mapped[str] = mapped_column(unique=True)
    url: Mapped[str]
    status: Mapped[DestinationStatus] = mapped_column(default=DestinationStatus.ACTIVE)
    # Rises with every change of settings. Caches compare against it.
    version: Mapped[int] = mapped_column(default=1)
    # Sent in `Casehook-Via`. An event that comes back with it is not sent here again, so nothing loops.
    marker: Mapped[str] = mapped_column(default=lambda: secrets.token_hex(6))
    sources: Mapped[list[str]] = mapped_column(Json, default=list)
    event_types: Mapped[list[str]] = mapped_column(Json, default=list)
