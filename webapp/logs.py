"""Structured logs on standard error: readable on a terminal, JSON otherwise."""

import logging
import re
import sys
import threading
import time

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from webapp.text import MASK, escape_directions, is_credential_header, mask_links

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# These report every tick or request at their ordinary levels, and some quote URLs that hold credentials.
_NOISY_LOGGERS = {"alembic": "WARNING", "apprise": "WARNING", "urllib3": "ERROR"}
_QUIET_SECONDS = 60
_MOST_REMEMBERED = 1000


class _SkipRepeats:
    """Logs one failure once a minute. In an outage, each loop would report it several times a second."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, int]] = {}  # when it was last logged, and how often skipped since
        self._lock = threading.Lock()

    def __call__(self, _logger: WrappedLogger, _method: str, entry: EventDict) -> EventDict:
        if not isinstance(entry.get("error"), Exception) or entry.get("exc_info"):
            return entry
        key, now = " ".join(map(str, entry.values())), time.monotonic()
        with self._lock:
            logged_at, skipped = self._seen.pop(key, (None, 0))
            if logged_at is not None and now - logged_at < _QUIET_SECONDS:
                self._seen[key] = logged_at, skipped + 1
                raise structlog.DropEvent
            self._seen[key] = now, 0
            if len(self._seen) > _MOST_REMEMBERED:
                del self._seen[next(iter(self._seen))]
        return {**entry, "repeats_skipped": skipped} if skipped else entry


def _mask(_logger: WrappedLogger, _method: str, entry: EventDict) -> EventDict:
    for name, value in entry.items():
        if is_credential_header(name):
            entry[name] = MASK
        elif not isinstance(value, int | float | None):
            text = _CONTROLS.sub(" ", escape_directions(mask_links(str(value))))
            entry[name] = text if name == "exception" else text.replace("\n", " ")
    return entry


def configure_logs(level: str) -> None:
    context: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            _SkipRepeats(),
            *context,
            structlog.processors.format_exc_info,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*context, structlog.processors.format_exc_info],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, _mask, renderer],
        )
    )
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    for name, minimum in _NOISY_LOGGERS.items():
        logging.getLogger(name).setLevel(minimum)
    # Its warnings become the errors of alerts, which are logged once their credentials are masked.
    logging.getLogger("apprise").propagate = False
