"""Fill each source's charts of cases and deliveries for the past month.

Rows are taken as the rollups have counted them, since the worker will add and take back what came later.
"""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from webapp.store import columns

revision = "0029"
down_revision = "0028"

_KEPT_FOR = {3600: timedelta(days=32), 900: timedelta(days=32), 300: timedelta(days=1)}
_BY_SOURCE = {1: 15, 4: 16}  # the measures of cases and of their durations
_SOURCE_DELIVERIES = 17
_DELIVERIES = "3"  # their number among the rollups' subjects

_CASES = """
    SELECT share FROM counted_rows
    WHERE subject = 1 AND row_id IN (SELECT id FROM cases WHERE created_at > :since)
"""
# A delivery has a counted row only while it counts as pending.
_RECENT_DELIVERIES = """
    SELECT d.id, d.created_at, d.status, counted.share,
        (SELECT name FROM destinations WHERE id = d.destination_id) AS destination,
        (SELECT name FROM sources WHERE id = (SELECT source_id FROM events WHERE id = d.event_id)) AS source
    FROM deliveries AS d LEFT JOIN counted_rows AS counted ON counted.subject = 3 AND counted.row_id = d.id
    WHERE d.created_at > :since AND d.id + 0 <= :last_id
"""
_SHARE = "UPDATE counted_rows SET share = :share WHERE subject = 3 AND row_id = :id"
_ADD = (
    "INSERT INTO rollups (grain, measure, start, owner, label, amount) VALUES (:g, :m, :s, :o, :l, :amount)"
)

Entry = tuple[int, int, str, str]  # a measure, a start, a source and a label


def upgrade() -> None:
    connection, now = op.get_bind(), datetime.now(UTC)
    progress = connection.scalar(sa.text("SELECT value FROM marks WHERE name = 'rollup_progress'"))
    if progress is None:
        return
    since = sa.bindparam("since", now - _KEPT_FOR[3600], type_=columns.Instant())
    counted = Counter(_cases(since)) + Counter(
        _deliveries(since, json.loads(progress)["places"][_DELIVERIES])
    )
    amounts: Counter[tuple[int, int, int, str, str]] = Counter()
    for (measure, start, source, label), amount in counted.items():
        for grain, kept_for in _KEPT_FOR.items():
            if start > (now - kept_for).timestamp():
                amounts[grain, measure, start // grain * grain, source, label] += amount
    if values := [dict(zip("gmsol", key, strict=True), amount=amount) for key, amount in amounts.items()]:
        connection.execute(sa.text(_ADD), values)


def _cases(since: sa.BindParameter[datetime]) -> Iterator[Entry]:
    for share in op.get_bind().scalars(sa.text(_CASES).bindparams(since)):
        start, source, entries = json.loads(share)
        yield from (
            (_BY_SOURCE[measure], start, source, label) for measure, label in entries if measure in _BY_SOURCE
        )


def _deliveries(since: sa.BindParameter[datetime], cursor: dict[str, Any]) -> Iterator[Entry]:
    query = sa.text(_RECENT_DELIVERIES).bindparams(since, last_id=cursor["last_id"])
    shares = []
    for row in op.get_bind().execute(query.columns(created_at=columns.Instant())):
        if any(first <= row.id <= last for first, last, _ in cursor["gaps"]):
            continue  # it was committed late, and the worker has yet to count it
        status = "pending" if row.share else row.status
        start = int(row.created_at.timestamp()) // 300 * 300
        yield _SOURCE_DELIVERIES, start, row.source, f"{row.destination}/{status}"
        if row.share:
            share = json.loads(row.share)
            share[2].append([_SOURCE_DELIVERIES, f"{row.source}/{status}"])
            shares.append({"id": row.id, "share": json.dumps(share)})
    if shares:
        op.get_bind().execute(sa.text(_SHARE), shares)
