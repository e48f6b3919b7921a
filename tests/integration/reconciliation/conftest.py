from datetime import timedelta

import pytest
import time_machine

from tests.support.callbacks import Signed
from tests.support.reconciliation import Provider, do_due_work
from webapp import clock
from webapp.sandbox import Behaviour, Sandbox


@pytest.fixture
def sandbox():
    with Sandbox(Behaviour(seed=1, speed=1000)) as started:
        yield started


@pytest.fixture
def connect(api, sandbox, make_handler):
    """Adds a source at one of the sandbox's providers. Its callbacks reach the app through a relay."""

    def connect(provider="accessful", name="docs", **settings):
        def relay(request):
            return api.hook(Signed(request.body, dict(request.headers)), name).status_code

        return Provider(api, sandbox, provider, name, make_handler(relay).url, settings)

    return connect


@pytest.fixture
def work(app):
    return lambda: do_due_work(app)


@pytest.fixture
def later(work):
    """Moves the clock on, then does what has fallen due."""
    with time_machine.travel(clock.now()) as traveller:

        def later(**span):
            traveller.shift(timedelta(**span))
            work()

        yield later
