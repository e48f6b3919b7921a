"""Counts that outlive the rows they were made from. `monitoring.rollups` alone writes them."""

from datetime import datetime
from enum import IntEnum
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from webapp.store.columns import Json
from webapp.store.models.base import Base


class Measure(IntEnum):
    """The values are stored, so they never change."""

    CASES = 1  # by state
    RECEIPTS = 2  # by present outcome
    DELIVERIES = 3  # by status
    DURATIONS = 4  # completed cases, by step on a logarithmic scale
    OPEN_CASES = 5
    ERRORS = 6  # failed cases, by error text
    SCORES = 7  # completed cases, by whole score
    REPAIRS = 8  # "recovered" receipts and "polled" endings
    ANSWERS = 9  # receipts by "outcome:reason" on arrival; never taken back
    REMARKS = 10  # cases that were "imported", and those "replaced" by another
    # These are only for the charts of one source or destination, and have no months.
    SOURCE_RECEIPTS = 11  # as RECEIPTS
    ATTEMPTS = 12  # "delivered" or "failed"
    ANSWER_TIMES = 13  # answered attempts, by step on a logarithmic scale of milliseconds
    ATTEMPT_ERRORS = 14  # failed attempts, by error text
    SOURCE_CASES = 15  # as CASES
    SOURCE_DURATIONS = 16  # as DURATIONS
    SOURCE_DELIVERIES = 17  # by "destination/status"


# Their owner is a destination. Any other measure's owner is a source.
DESTINATION_MEASURES = (Measure.DELIVERIES, Measure.ATTEMPTS, Measure.ANSWER_TIMES, Measure.ATTEMPT_ERRORS)


class Rollup(Base):
    __tablename__ = "rollups"
    __table_args__ = ({"sqlite_with_rowid": False},)

    grain: Mapped[int] = mapped_column(primary_key=True)  # the period's seconds, or 0 for a month in UTC
    measure: Mapped[int] = mapped_column(primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)  # seconds since 1970
    owner: Mapped[str] = mapped_column(primary_key=True)  # a source's or destination's name, or empty for all
    label: Mapped[str] = mapped_column(primary_key=True)
    amount: Mapped[int]


class CountedRow(Base):
    """What a row that may still change has added to the rollups, so that it can be taken back.

    It has no foreign key, which would make intake's evictions wait. A daily job removes the orphans.
    """

    __tablename__ = "counted_rows"
    __table_args__ = ({"sqlite_with_rowid": False},)

    subject: Mapped[int] = mapped_column(primary_key=True)
    row_id: Mapped[int] = mapped_column(primary_key=True)
    changed_at: Mapped[datetime]
    share: Mapped[list[Any]] = mapped_column(Json)
