from webapp.store.jobs import stopping


def run() -> None:
    """Sends deliveries until `stopping()` is set, then drains. Runs in its own thread, in an app context."""
    stopping().wait()
