import pytest
import time_machine

from tests.support.alerts import add_channel, take_turns, url_of
from tests.support.callbacks import accessful
from webapp import clock


@pytest.fixture
def on_call(api, client, handler):
    api.add_source()
    add_channel(client, url_of(handler))
    return handler


@pytest.fixture
def later():
    """Moves the clock on by a `timedelta`."""
    with time_machine.travel(clock.now()) as traveller:
        yield traveller.shift


@pytest.fixture
def trouble(app, api):
    """Lets a case end badly, and gives its incident."""

    def cause(status="quota_exceeded"):
        api.accept(accessful(status))
        take_turns(app)
        return api.items("/incidents", kind="cases_failed" if status == "failed" else status)[0]

    return cause


@pytest.fixture
def resolve(app, api):
    def by_hand(incident):
        api.post(f"/incidents/{incident['id']}/resolve")
        take_turns(app)

    return by_hand
