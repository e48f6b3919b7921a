import pytest

from tests.support.callbacks import accessful
from tests.support.redeliveries import made_by, settle


@pytest.fixture
def event(api):
    """The id of an event that arrived before there was any destination."""
    api.add_source()
    return api.accept(accessful())["id"]


@pytest.fixture
def add_destination(api, handler):
    def add(name="crm", **fields):
        return api.post("/destinations", {"name": name, "url": handler.url, **fields}, 201)

    return add


@pytest.fixture
def crm(event, add_destination):
    return add_destination()


@pytest.fixture
def redeliver(app, api):
    """Orders and runs one, checks it against its dry run, and gives the deliveries that it made."""

    def run(events, **fields):
        count = api.post("/redeliveries", {"filter": events, "dry_run": True, **fields}, 200)
        redelivery = api.post("/redeliveries", {"filter": events, **fields}, 202)
        settle(app)
        made, after = made_by(api, redelivery), api.get(f"/redeliveries/{redelivery['id']}")
        assert count["matched"] == after["matched"] == len(made)
        assert count["skipped"] == after["skipped"]
        return made

    return run
