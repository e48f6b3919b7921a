"""Reads the rollups, together with the few rows that the worker has not counted yet."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

import sqlalchemy as sa

from webapp.monitoring.rollups.measures import STEPS_PER_DOUBLING, Measure
from webapp.monitoring.rollups.update import BY_SOURCE, CHART_GRAINS, MONTH, next_batch
from webapp.queries.rollup_status import PROGRESS
from webapp.store.database import db, rows
from webapp.store.marks import read_mark
from webapp.store.models.destinations import Destination
from webapp.store.models.rollups import Rollup
from webapp.store.scope_rules import current_reach

_UNCOUNTED_ROWS = 250

Amount = tuple[int, int, str, str, int]  # measure, start, owner, label and amount


@dataclass(frozen=True)
class Amounts:
    items: Sequence[Amount]
    is_behind: bool  # more rows are waiting than one page may count


def read_amounts(
    grain: int, measures: Collection[Measure], since: int = 0, until: int = 2**62, *, owner: str | None = None
) -> Amounts:
    """The periods that start in that span of seconds since 1970. One key may come twice, to be added up."""
    batch, reach = next_batch(_UNCOUNTED_ROWS), current_reach()
    query = sa.select(Rollup.measure, Rollup.start, Rollup.owner, Rollup.label, Rollup.amount).where(
        Rollup.grain == grain,
        Rollup.measure.in_(map(int, measures)),
        Rollup.start >= since,
        Rollup.start < until,
    )
    items: list[Amount] = list(rows(query if owner is None else query.where(Rollup.owner == owner)))
    # If the worker has stored a batch meanwhile, those rows may be in the rollups already.
    if batch.amounts and read_mark(PROGRESS) == batch.progress_before:
        items += [
            (measure, start, its_owner, label, amount)
            for (row_grain, measure, start, its_owner, label), amount in batch.amounts.items()
            if row_grain == grain
            and measure in measures
            and since <= start < until
            and owner in (None, its_owner)
            and (reach is None or reach.includes_rollup(measure, its_owner))
        ]
    return Amounts(items, batch.is_behind)


def by_period(
    edges: Sequence[datetime], measures: Collection[Measure], owner: str | None = None
) -> tuple[dict[int, list[Counter[str]]], bool]:
    """For each measure, the counts by label from each edge to the next, and whether counting is behind."""
    if owner is None and current_reach() is not None:
        return _by_period_in_scope(edges, measures)
    return _stored_by_period(edges, measures, owner)


def _by_period_in_scope(
    edges: Sequence[datetime], measures: Collection[Measure]
) -> tuple[dict[int, list[Counter[str]]], bool]:
    """Sums the scope's sources. Like its lists, it leaves out destinations that no longer subscribe to them."""
    stored, is_behind = _stored_by_period(edges, [BY_SOURCE[measure] for measure in measures], None)
    periods: dict[int, list[Counter[str]]] = {measure: stored[BY_SOURCE[measure]] for measure in measures}
    if Measure.DELIVERIES in periods:
        reached = set(db.session.scalars(sa.select(Destination.name)))
        periods[Measure.DELIVERIES] = [_by_status(tally, reached) for tally in periods[Measure.DELIVERIES]]
    return periods, is_behind


def _by_status(deliveries: Counter[str], destinations: Collection[str]) -> Counter[str]:
    statuses: Counter[str] = Counter()
    for label, amount in deliveries.items():
        destination, _, status = label.partition("/")
        if destination in destinations:
            statuses[status] += amount
    return statuses


def _stored_by_period(
    edges: Sequence[datetime], measures: Collection[Measure], owner: str | None
) -> tuple[dict[int, list[Counter[str]]], bool]:
    seconds = [int(edge.timestamp()) for edge in edges]
    grain = next(grain for grain in CHART_GRAINS if all(second % grain == 0 for second in seconds))
    amounts = read_amounts(grain, measures, seconds[0], seconds[-1], owner=owner)
    periods: dict[int, list[Counter[str]]] = {measure: [Counter() for _ in edges[1:]] for measure in measures}
    for measure, start, _, label, amount in amounts.items:
        periods[measure][bisect_right(seconds, start) - 1][label] += amount
    return periods, amounts.is_behind


def all_time(measures: Iterable[Measure]) -> defaultdict[int, Counter[tuple[str, str]]]:
    """The stored counts of each measure, by owner and label."""
    key = (Rollup.measure, Rollup.owner, Rollup.label)
    query = sa.select(*key, sa.func.sum(Rollup.amount)).group_by(*key)
    totals: defaultdict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
    for measure, owner, label, amount in rows(
        query.where(Rollup.grain == MONTH, Rollup.measure.in_(map(int, measures)))
    ):
        totals[measure][owner, label] = int(amount)
    return totals


def seconds_of(step: int) -> float:
    """The middle of a step on the scale of durations. Any duration in the step is within 9% of it."""
    return float(2 ** (step / STEPS_PER_DOUBLING))


def duration_at(share: float, durations: Mapping[str, int]) -> float | None:
    """The duration that this share of them did not exceed: seconds for cases, and milliseconds for answers."""
    steps = sorted((int(step), count) for step, count in durations.items() if count > 0)
    totals = list(accumulate(count for _, count in steps))
    return next(
        (
            seconds_of(step)
            for (step, _), total in zip(steps, totals, strict=True)
            if total >= share * totals[-1]
        ),
        None,
    )
