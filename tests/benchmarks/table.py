"""The figures beside their targets, as a Markdown table."""

from dataclasses import dataclass

from tests.benchmarks.fleet import SIZE
from tests.benchmarks.history import DOCUMENTS
from tests.benchmarks.reading import LIMITED_TO
from tests.benchmarks.versions import TODAY


@dataclass(frozen=True)
class Measure:
    label: str
    contender: str
    name: str
    unit: str
    must: float | None = None
    goal: float | None = None
    peer: str | None = None  # the figure is then a multiple of this contender's

    def of(self, figures, version):
        figure = figures.get(version, self.contender, self.name)
        if figure is None or self.peer is None:
            return figure
        other = figures.get(version, self.peer, self.name)
        return figure / other if other else None

    def verdict(self, figure):
        for name, target in (("goal", self.goal), ("must", self.must)):
            if target and (figure >= target if self.name == "per_second" else figure <= target):
                return name
        return "**no**" if self.must else ""


def _against(label, contender, peer, must=None, goal=None):
    return Measure(label, contender, "per_second", "×", must, goal, peer)


def _callbacks():
    yield Measure("Stored", "sqlite", "per_second", "/s")
    yield _against("… against the Go peer", "sqlite", "go", 2, 4)
    yield _against("… against the textbook receiver", "sqlite", "textbook_default", 10)
    yield _against("… against the textbook receiver with WAL", "sqlite", "textbook", 10)
    yield _against("… against an empty route", "sqlite", "ceiling")
    yield Measure("… p99 answer", "sqlite", "p99_ms", " ms", 100, 40)
    yield Measure("… CPU time per callback", "sqlite", "cpu_us", " µs")
    yield Measure("… memory", "sqlite", "memory_mb", " MB", 280, 150)
    yield Measure("Stored on PostgreSQL", "postgresql", "per_second", "/s")
    yield _against("… against the Go peer", "postgresql", "go", 1.2, 2)
    yield Measure("Received and delivered", "forwarding", "per_second", "/s")
    yield _against("… against the Go peer", "forwarding", "go", 0.33, 1)
    yield Measure("… CPU time per event", "forwarding", "cpu_us", " µs")
    yield Measure("… memory", "forwarding", "memory_mb", " MB", 280, 150)
    yield Measure("… disk per event", "forwarding", "disk_kb", " KB", 2.8, 1.5)
    yield Measure("Arrival to delivery at 200/s, p95", "steady", "p95_ms", " ms", 50, 15)
    yield Measure("… median", "steady", "p50_ms", " ms")
    yield _against("Ten filtered destinations, against one plain one", "filtered", "plain", 0.7)
    yield Measure("… delivered meanwhile, to the ten", "filtered", "delivered_per_second", "/s")
    yield Measure("… delivered meanwhile, to the one", "plain", "delivered_per_second", "/s")


def _fleet():
    yield Measure("Idle, of one core", "empty", "idle_percent", "%")
    yield Measure("… memory", "empty", "idle_memory_mb", " MB")
    yield Measure(f"Stored with {SIZE} sources and destinations", "fleet", "per_second", "/s")
    yield _against("… against one source", "fleet", "sqlite")
    yield Measure("… slowest page or list, p95", "fleet", "pages_worst_ms", " ms")
    yield Measure("… idle, of one core", "fleet", "idle_percent", "%")
    yield Measure("… memory when idle", "fleet", "idle_memory_mb", " MB")


def _history(events):
    yield Measure(f"Stored with {events:,} events", "long", "per_second", "/s")
    yield _against("… against none", "long", "sqlite", 0.7, 0.9)
    yield Measure("… memory", "long", "memory_mb", " MB", 280, 150)
    yield Measure("… start to ready", "long", "seconds_to_ready", " s", 5, 2)
    label = "… p99 answer at 200/s during an export, a prune and a redelivery"
    yield Measure(label, "busy", "p99_ms", " ms", 250, 50)
    for long, name in (("sqlite_long", "SQLite"), ("postgresql_long", "PostgreSQL")):
        yield Measure(f"Upgrade of {events:,} events on {name}", long, "upgrade_seconds", " s")
        yield Measure("… first run of every job", long, "first_jobs_seconds", " s")
        yield Measure("… median page or list", long, "pages_median_ms", " ms")
        for kind, label, must, goal in (
            ("pages", "page or list", 100, 30),
            ("documents", f"list of {min(DOCUMENTS, events // 2):,} documents", 100, 30),
            *((f"limited_{each}", f"page for a user of `{each}`", 100, 30) for each in LIMITED_TO),
            ("search", "search", 300, 100),
            ("document_search", "search of documents", 300, 100),
            ("short_search", "search for one or two characters", 300, 100),
        ):
            yield Measure(f"… slowest {label}, p95", long, f"{kind}_worst_ms", " ms", must, goal)


def print_table(figures, versions, events):
    """With two versions, the ratio is today's figure divided by the other's."""
    is_pair = len(versions) == 2
    heads = ["Measure", *(each.name for each in versions), *["Ratio"] * is_pair, "Must", "Goal", "Reached"]
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for measure in (*_callbacks(), *_fleet(), *_history(events)):
        found, today = [measure.of(figures, each) for each in versions], measure.of(figures, TODAY)
        if today is None:
            continue
        cells = [measure.label, *(_shown(figure, measure.unit) for figure in found)]
        if is_pair:
            cells.append(f"{today / found[0]:.2f}" if found[0] else "")
        cells += [f"{target}{measure.unit}" if target else "" for target in (measure.must, measure.goal)]
        print(f"| {' | '.join(cells)} | {measure.verdict(today)} |")


def _shown(figure, unit):
    return "" if figure is None else f"{figure:,.{2 if figure < 10 else 1 if figure < 20 else 0}f}{unit}"
