"""How long to wait before asking a provider again, and when to stop."""

from datetime import timedelta

STUCK_AFTER = timedelta(hours=6)
GIVE_UP_AFTER = timedelta(days=7)
MOST_DENIALS = 3  # a case may be registered just before its upload
LEAST_TRIES = 10  # so that a week of our own downtime does not count against a case
WORRYING_FAILURES = 4

_LONGEST_SECONDS = 3600
_FETCH_SECONDS = (1, 3, 10, 30, 60, 120, 300, 600, 1200, *[_LONGEST_SECONDS] * 23)


def after_quiet_poll(reconcile_after_seconds: int, quiet_polls: int) -> timedelta:
    """Doubles up to an hour, but is never shorter than the source asks for."""
    return timedelta(seconds=max(reconcile_after_seconds, _doubled(reconcile_after_seconds, quiet_polls)))


def after_failed_poll(reconcile_after_seconds: int, failures: int) -> timedelta:
    return timedelta(seconds=_doubled(min(reconcile_after_seconds, 10), failures - 1))


def after_failed_fetch(failures: int) -> timedelta | None:
    """None after about a day of trying."""
    return timedelta(seconds=_FETCH_SECONDS[failures - 1]) if failures <= len(_FETCH_SECONDS) else None


def after_rate_limit(retry_after: float | None) -> timedelta:
    return timedelta(seconds=10 if retry_after is None else min(max(retry_after, 1), 24 * 3600))


def _doubled(seconds: int, times: int) -> int:
    return min(seconds << min(times, 12), _LONGEST_SECONDS)
