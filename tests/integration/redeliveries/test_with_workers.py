"""Real workers, sending to a real handler."""

import threading
import time
from datetime import timedelta

import pytest
import sqlalchemy as sa

from tests.support.deliveries import dispatching
from tests.support.redeliveries import copy_event, reread, settle, update, wait_until
from tests.support.waiting import eventually
from webapp import clock
from webapp.delivery.redeliveries import runs
from webapp.store import workers
from webapp.store.database import rows
from webapp.store.models.deliveries import Delivery
from webapp.store.models.redeliveries import RedeliveryRun
from webapp.worker import working


def test_redelivering_twice_sends_twice_under_one_id(api, event, crm, handler, worker):
    for _ in range(2):
        order = wait_until(api, api.post("/redeliveries", {"filter": {"event_ids": [event]}}))
        assert (order["matched"], order["delivered"], order["pending"]) == (1, 1, 0)

    first, second = handler.requests
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)


def test_a_request_under_way_when_its_redelivery_is_canceled_is_not_retried(
    app, api, event, add_destination, handler
):
    release = threading.Event()
    handler.answer = lambda _: release.wait(60) and 500
    add_destination(retry_delays=[0], timeout_seconds=60)
    order = api.post("/redeliveries", {"filter": {}})
    settle(app)
    with dispatching(app):
        handler.wait_for()
        api.post(f"/redeliveries/{order['id']}/cancel")
        release.set()
        assert api.wait_for("/deliveries", status="canceled")[0]["attempt_count"] == 1


def test_a_time_that_passed_while_stopped_runs_once_at_start(app, api, crm, handler):
    due = clock.now() + timedelta(seconds=0.2)
    order = api.post("/redeliveries", {"filter": {}, "run_at": due.isoformat()})
    eventually(lambda: clock.now() > due)

    with working(app, 0.1):
        wait_until(api, order)

    assert len(handler.requests) == 1


def test_four_workers_and_one_due_redelivery_make_one_send(app, api, crm, handler, spawn):
    def alive():
        with app.app_context():
            return len(workers.alive())

    for _ in range(4):
        spawn("worker")
    eventually(lambda: alive() == 4, 120)

    due = clock.now() + timedelta(seconds=1)
    order = wait_until(api, api.post("/redeliveries", {"filter": {}, "run_at": due.isoformat()}))

    assert len(handler.requests) == len(api.items(f"/redeliveries/{order['id']}/runs")) == 1


def test_a_database_error_costs_one_tick(app, api, crm, handler, monkeypatch):
    start, errors = runs.start_if_due, []

    def fail_once(redelivery_id):
        if not errors:
            errors.append(redelivery_id)
            rows(sa.text("SELECT * FROM no_such_table"))
        start(redelivery_id)

    monkeypatch.setattr(runs, "start_if_due", fail_once)
    with working(app, 0.1):
        order = wait_until(api, api.post("/redeliveries", {"filter": {}}))

    assert (errors, len(handler.requests)) == ([order["id"]], 1)


def test_a_worker_killed_in_mid_run_doubles_nothing(app, api, event, crm, spawn):
    api.post("/destinations/crm/pause")
    copy_event(app, event, 11_999)
    order = api.post("/redeliveries", {"filter": {}})
    doomed = spawn("worker")
    eventually(lambda: reread(api, order)["matched"], 120, interval=0.01)
    doomed.kill()
    assert reread(api, order)["matched"] < 12_000

    update(app, RedeliveryRun, lease_until=clock.now())
    settle(app)

    with app.app_context():
        assert rows(sa.select(sa.func.count(), sa.func.count(Delivery.event_id.distinct()))) == [
            (12_000, 12_000)
        ]


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_pace_holds_after_a_pause(app, api, event, crm, handler):
    arrivals = []
    handler.answer = lambda _: arrivals.append(time.monotonic()) or 200
    copy_event(app, event, 10)
    api.post("/destinations/crm/pause")
    order = api.post("/redeliveries", {"filter": {}, "rate_per_second": 5})
    settle(app)
    update(app, Delivery, next_attempt_at=clock.now() - timedelta(hours=1))

    with working(app, 0.1):
        resumed = time.monotonic()
        api.post("/destinations/crm/resume")
        wait_until(api, order)

    assert len(arrivals) == 11
    assert arrivals[-1] - resumed >= 1.8
