"""Shorthand for tests of forwarding."""

from tests.support.waiting import eventually


def add_destination(api, handler, name="crm", **fields):
    return api.post("/destinations", {"name": name, "url": f"{handler.url}/hook", **fields}, 201)


def attempts_of(api, delivery):
    """Oldest first."""
    return api.items(f"/deliveries/{delivery['id']}/attempts")[::-1]


def wait_for_retry(api, attempts=1, **query):
    """The first pending delivery that has made this many attempts."""

    def waiting():
        pending = api.items("/deliveries", status="pending", **query)
        return [each for each in pending if each["attempt_count"] >= attempts]

    return eventually(waiting)[-1]


def wait_for_status(api, status, name="crm"):
    eventually(lambda: api.get(f"/destinations/{name}")["status"] == status)
    return api.get(f"/destinations/{name}")
