"""How a destination has answered: its success rate, its answer time and the causes of its failures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from webapp.monitoring.rollups.measures import Measure
from webapp.monitoring.rollups.totals import by_period, duration_at
from webapp.pages.helpers import charts
from webapp.pages.helpers.charts import Chart, Series, Window
from webapp.pages.helpers.formats import percent
from webapp.queries.activity import Backlog
from webapp.queries.failure_causes import count_by_error

_OUTCOMES = (Series("Succeeded", "good", ("delivered",)), Series("Failed", "bad", ("failed",)))
_PERCENTILES = {0.5: Series("Median", "accent", ()), 0.95: Series("95% within", "neutral", ())}


@dataclass(frozen=True)
class Cause:
    error: str
    missed: int
    waiting: int
    attempts: int  # that failed in the charts' period


@dataclass(frozen=True)
class Health:
    success_rate: Chart
    answer_time: Chart
    causes: Sequence[Cause]
    is_behind: bool


def destination_health(backlog: Backlog, missed: Counter[str | None], window: Window) -> Health:
    """`missed` counts the missed events by their error."""
    measures = (Measure.ATTEMPTS, Measure.ANSWER_TIMES, Measure.ATTEMPT_ERRORS)
    counts, is_behind = by_period(window.edges, measures, owner=backlog.destination.name)
    return Health(
        _success_rate(window, counts[Measure.ATTEMPTS]),
        _answer_time(window, counts[Measure.ANSWER_TIMES]),
        _causes(backlog, missed, sum(counts[Measure.ATTEMPT_ERRORS], Counter())),
        is_behind,
    )


def _success_rate(window: Window, tallies: Sequence[Counter[str]]) -> Chart:
    def bar(period: charts.Period, tally: Counter[str]) -> charts.Bar:
        counts = [tally[each.values[0]] for each in _OUTCOMES]
        shares = [count / (sum(counts) or 1) for count in counts]
        words = f"{percent(counts[0], sum(counts))} of {sum(counts):,} succeeded" if sum(counts) else ""
        return charts.bar(period, _OUTCOMES, shares, [f"{count:,}" for count in counts], words)

    whole = sum(tallies, Counter())
    return Chart(
        legend=[(each, f"{whole[each.values[0]]:,}", None) for each in _OUTCOMES],
        bars=list(map(bar, window.periods, tallies)),
        gridlines=charts.gridlines("0%", "50%", "100%"),
        total=whole.total(),
        figure=percent(whole["delivered"], whole.total()) if whole else "",
    )


def _answer_time(window: Window, tallies: Sequence[Counter[str]]) -> Chart:
    def spread(tally: Counter[str]) -> list[float]:
        return [duration_at(share, tally) or 0 for share in _PERCENTILES]

    def bar(period: charts.Period, milliseconds: list[float]) -> charts.Bar:
        median, slow = milliseconds
        words = f"median {_roughly(median)}, 95% within {_roughly(slow)}"
        shares = [median / top, (slow - median) / top]
        return charts.bar(period, series, shares, list(map(_roughly, milliseconds)), words)

    series, whole, spreads = list(_PERCENTILES.values()), sum(tallies, Counter()), list(map(spread, tallies))
    top = charts.round_top(max(slow for _, slow in spreads))
    unit, length = ("s", 1000) if top >= 1000 else ("ms", 1)
    return Chart(
        legend=[(each, _roughly(value), None) for each, value in zip(series, spread(whole), strict=True)],
        bars=list(map(bar, window.periods, spreads)),
        gridlines=charts.gridlines("0", *(f"{part / length:g} {unit}" for part in (top / 2, top))),
        total=whole.total(),
    )


def _roughly(milliseconds: float) -> str:
    """Two digits, which is all that the rollups' scale supports."""
    rounded = float(f"{milliseconds:.2g}")
    return f"{rounded / 1000:g} s" if rounded >= 1000 else f"{round(rounded)} ms"


def _causes(backlog: Backlog, missed: Counter[str | None], attempts: Counter[str]) -> list[Cause]:
    """Causes with events that are still missed come first."""
    waiting = count_by_error(backlog.destination.name, "waiting") if backlog.waiting else Counter()
    causes = [
        Cause(each, missed[each], waiting[each], attempts[each])
        for each in {*missed, *waiting, *attempts}
        if each
    ]
    return sorted(causes, key=lambda cause: (-cause.missed, -cause.waiting, -cause.attempts, cause.error))
