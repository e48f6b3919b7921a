import gc
import os
import signal
import threading

import click

from webapp.cli.context import opened
from webapp.supervision import PARENT_VARIABLE, stop_with_parent
from webapp.worker import working


@click.command()
def worker() -> None:
    """Run deliveries and scheduled jobs only."""
    if parent := os.environ.get(PARENT_VARIABLE):
        stop_with_parent(int(parent))
    stop = threading.Event()
    with opened() as app:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
    gc.freeze()
    with working(app):
        stop.wait()
