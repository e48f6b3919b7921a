"""How long pages, API lists and searches take over a long history."""

import statistics
import tempfile
import time
from datetime import timedelta
from functools import cache, partial

import requests
import sqlalchemy as sa

from tests.benchmarks.history import SPAN
from tests.benchmarks.load import percentile
from tests.benchmarks.versions import TODAY
from webapp import clock
from webapp.app import create_app
from webapp.queries.pagination import cursor_after
from webapp.settings import Settings
from webapp.store.install import close_install
from webapp.store.models.cases import Case
from webapp.store.models.deliveries import Delivery
from webapp.store.models.events import Event
from webapp.store.models.receipts import Receipt

SAMPLES = 20
# One has nine tenths of the history. The other has the oldest tenth, so its rows lie behind all the others.
LIMITED_TO = ("docs", "former")
_FIRST_SAMPLES = 3
_TIMED_AGAIN = 8
_VERY_SLOW_MS = 500
_LISTS = {"cases": Case, "events": Event, "receipts": Receipt, "deliveries": Delivery}
_FILTERS = {
    "cases": [
        "state=canceled",
        "state=queued",
        "state=failed&handled=false",
        "state=failed&state=quota_exceeded",
        "state=completed&state=failed",
        "source=retired",
        "source=retired&state=completed",
        "source=former",
        "source=former&state=failed",
        "source=former&source=retired",
        "source=docs&state=canceled",
        "source=docs&source=retired",
        "handled=true",
        "reference=none",
        "external_id=none",
    ],
    "events": [
        "type=case.canceled",
        "type=case.running&type=case.completed",
        "origin=reconciled",
        "source=retired",
        "source=retired&type=case.running",
        "source=former",
        "source=former&type=case.running",
        "source=former&source=retired",
        "source=docs&type=case.canceled",
        "source=docs&origin=reconciled",
        "flagged=true",
        "case=7",
        "case=7&source=docs",
    ],
    "receipts": [
        "outcome=rejected",
        "outcome=unreadable",
        "outcome=accepted&outcome=duplicate",
        "reason=bad_signature",
        "source=retired",
        "source=retired&outcome=accepted",
        "source=former",
        "source=former&outcome=accepted",
        "source=docs&outcome=rejected",
        "flagged=true",
        "event=7",
    ],
    "deliveries": [
        "status=failed",
        "status=pending",
        "status=delivered&status=failed",
        "destination=archive",
        "destination=archive&status=delivered",
        "destination=legacy",
        "destination=legacy&status=delivered",
        "destination=service&status=failed",
        "missed=true",
        "waiting=true",
        "dismissed=true",
        "destination=service&missed=true",
        "event=7",
    ],
}
_DOCUMENTS = [
    *("/documents", "/documents?source=docs", "/documents?state=failed", "/documents?state=canceled"),
    *("/documents?folder=folder-7", "/documents?reference=batch-0", "/documents?score_below=50"),
]
_DOCUMENT_SEARCHES = [f"/documents?q={text}" for text in ("tender", "pdf", "no+such+thing")]
_ITEMS = [
    *("/sources/docs", "/sources/former", "/destinations/service", "/destinations/legacy"),
    *(f"/{name}/7" for name in _LISTS),
]
_LONG_CHARTS = [f"{path}?last=30d" for path in ("/", "/sources/docs", "/destinations/service")]
_SEARCHES = ["отчёт", "STRASSE", "-4321.pdf", "report", "annual-budget", "no such thing", "100%"]
_SHORT_SEARCHES = ["zq", "ёт", "ч", "7f", "qu"]
_NOT_PAGES = (
    *("/login", "/logout", "/setup", "/healthz", "/readyz", "/search", "/settings/privacy/erase"),
    "/api/v1/config",  # an export, like the files that are left out too
)


def measure(install, is_wanted=bool):
    """The slowest and the median request of each kind, in milliseconds."""
    pages, searches, short_searches = _paths(install)
    kinds = {None: {"pages": pages, "search": searches, "short_search": short_searches}}
    if install.version == TODAY:
        kinds[None]["documents"] = [*_with_api(_DOCUMENTS), "/api/v1/documents/summary"]
        kinds[None]["document_search"] = _with_api(_DOCUMENT_SEARCHES)
        limited = [path for path in pages + _DOCUMENTS if "?" not in path or not path.startswith("/api/")]
        kinds |= {source: {f"limited_{source}": limited} for source in LIMITED_TO}
    found = {}
    with install.serving() as server:
        # A user sees the deliveries of destinations that subscribe to their sources.
        subscribe = partial(server.api(install.token).patch, "/destinations/service")
        subscribe({"sources": ["docs", "retired"]})
        for source, its_kinds in kinds.items():
            with install.browser(server, source) as browser:
                for kind, paths in its_kinds.items():
                    found |= time_paths(install, server, browser, filter(is_wanted, paths), kind, source)
        subscribe({"sources": ["retired"]})
    return found


def time_paths(install, server, browser, paths, kind, source=None):
    """A few requests to each path find the slowest ones. Those get enough requests for a p95."""
    # An older version lacks some pages and filters, and a limited user may not open some.
    may_refuse = source or install.version != TODAY

    def durations(path, count):
        found = []
        for _ in range(count):
            started = time.perf_counter()
            status = browser.get(server.url + path, allow_redirects=False, timeout=60).status_code
            found.append((time.perf_counter() - started) * 1000)
            if may_refuse and status in (400, 403, 404, 422):
                return []
            assert status == 200, f"{path} answered {status}"
        return found

    def p95(path):
        return percentile(durations(path, SAMPLES if usual[path] < _VERY_SLOW_MS else _FIRST_SAMPLES), 95)

    # The first answer is not counted: it compiles the templates and the query.
    usual = {path: statistics.median(durations(path, _FIRST_SAMPLES)) for path in paths if durations(path, 1)}
    if not usual:
        return {}
    candidates = sorted(usual, key=usual.get)[-_TIMED_AGAIN:]
    slowest = sorted(((p95(path), path) for path in candidates), reverse=True)
    print(f"  {kind}, {install.version.name}, slowest of {len(usual)}:")
    print("\n".join(f"    {ms:5.0f} ms  {path}" for ms, path in slowest), flush=True)
    return {f"{kind}_worst_ms": slowest[0][0], f"{kind}_median_ms": statistics.median(usual.values())}


@cache
def plain_paths():
    """Today's pages and API lists that take no argument."""
    with tempfile.TemporaryDirectory() as folder:
        app = create_app(Settings(data_dir=folder))
        close_install(app)
    return [
        rule.rule
        for rule in app.url_map.iter_rules()
        if "GET" in rule.methods
        and not (rule.arguments or "." in rule.rule or rule.rule.startswith(_NOT_PAGES))
    ]


def _paths(install):
    long_ago, lately = (
        (clock.now() - age).strftime("%Y-%m-%dT%H:%M:%SZ")
        for age in (SPAN - timedelta(days=30), timedelta(days=1))
    )
    with install.connected() as connection:
        deep = {
            name: cursor_after(
                connection.execute(sa.select(model.id, model.created_at).filter_by(id=1000)).one()
            )
            for name, model in _LISTS.items()
        }
    an_id = install.scalar("SELECT external_id FROM cases WHERE id = 1000")
    newest = [f"/{name}/{install.scalar(f'SELECT max(id) FROM {name}')}" for name in _LISTS]
    filtered = [
        f"/{name}?{query}"
        for name, queries in _FILTERS.items()
        for query in (
            *queries,
            f"cursor={deep[name]}",
            f"until={long_ago}",
            f"until={lately}&cursor={deep[name]}",
        )
    ]
    pages = plain_paths() + _LONG_CHARTS + _with_api(filtered + _ITEMS + newest)
    return pages, _searches(*_SEARCHES, an_id, an_id[:8]), _searches(*_SHORT_SEARCHES)


def _with_api(paths):
    return [prefix + path for path in paths for prefix in ("", "/api/v1")]


def _searches(*texts):
    places = ("/search?", "/cases?", "/cases?state=completed&", "/events?", "/api/v1/events?source=docs&")
    return [f"{place}q={requests.utils.quote(text)}" for text in texts for place in places]
