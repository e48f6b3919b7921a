from datetime import timedelta

from webapp.monitoring.alerts import announcing, sending
from webapp.store.jobs import Job
from webapp.text import plural


def _has_work() -> bool:
    return announcing.has_news() or sending.has_work()


def send_alerts() -> str | None:
    told = announcing.announce()
    sending.start_sending()
    return f"Queued {plural(told, 'message')}." if told else None


JOBS = [Job("alerts", "Send alerts", send_alerts, timedelta(minutes=1), _has_work)]
