"""Shorthand for tests of forwarding."""

import json
import threading
from contextlib import contextmanager
from datetime import datetime

from tests.support.callbacks import accessful
from tests.support.waiting import eventually
from webapp.delivery import dispatch
from webapp.store import jobs


@contextmanager
def dispatching(app, count=1):
    """The worker's sending loop without its scheduled jobs. Several compete as workers do."""

    def run():
        with app.app_context():
            dispatch.run()

    with app.app_context():
        stopping = jobs.stopping()
    stopping.clear()
    threads = [threading.Thread(target=run, daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def add_destination(api, handler, name="crm", **fields):
    return api.post("/destinations", {"name": name, "url": f"{handler.url}/hook", **fields}, 201)


def send_events(api, count, source="docs"):
    for _ in range(count):
        assert api.hook(accessful(), source).status_code == 200


def build_backlog(api, count, name="crm"):
    """Leaves the destination paused."""
    api.post(f"/destinations/{name}/pause")
    send_events(api, count)


def names_of(requests):
    """The file names in forwarded Accessful events, which tests use as labels."""
    return [json.loads(request.body)["data"]["fileName"] for request in requests]


def attempts_of(api, delivery):
    """Oldest first."""
    return api.items(f"/deliveries/{delivery['id']}/attempts")[::-1]


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def wait_for_retry(api, attempts=1, **query):
    """The first pending delivery that has made this many attempts."""

    def waiting():
        pending = api.items("/deliveries", status="pending", **query)
        return [each for each in pending if each["attempt_count"] >= attempts]

    return eventually(waiting)[-1]


def wait_for_status(api, status, name="crm"):
    eventually(lambda: api.get(f"/destinations/{name}")["status"] == status)
    return api.get(f"/destinations/{name}")
