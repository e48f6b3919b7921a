import os
import signal
import sys

import psutil
import pytest

from tests.support.waiting import eventually
from webapp.store import workers

pytestmark = [
    pytest.mark.parametrize("database", ["sqlite"]),
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux to signal one thread of a process"),
]


def stop_through_another_thread(process):
    """Leaves the main thread asleep with a handler pending, as a signal does that comes just before it sleeps."""
    pid = process.popen.pid
    threads = {thread.id for thread in psutil.Process(pid).threads()}
    os.kill(min(threads - {pid}), signal.SIGTERM)
    return process.popen.wait(30)


def test_serve_stops_on_a_signal_that_does_not_wake_it(serve):
    assert stop_through_another_thread(serve("--no-worker")) == 0


def test_the_worker_signs_off_on_a_signal_that_does_not_wake_it(app, spawn):
    def second_beats():
        with app.app_context():
            return [row.seen_at > row.started_at for row in workers.alive()]

    worker = spawn("worker")
    eventually(lambda: second_beats() == [True], 60)
    assert stop_through_another_thread(worker) == 0
    assert second_beats() == []


def test_the_sandbox_stops_on_a_signal_that_does_not_wake_it(spawn):
    sandbox = spawn("sandbox", "--port", "0")
    eventually(lambda: "Ctrl+C" in sandbox.output, 60)
    assert stop_through_another_thread(sandbox) == 0
