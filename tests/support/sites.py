import threading
from contextlib import contextmanager

from werkzeug.serving import make_server

from webapp.store.install import SERVED_URL
from webapp.store.marks import write_mark


def announce(app, url):
    """Makes this the address that providers are given, as `serve` does with its own."""
    with app.app_context():
        write_mark(SERVED_URL, url)


@contextmanager
def taking_callbacks(app):
    """Serves `app` from this process, and gives its URL."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
    thread.start()
    announce(app, url := f"http://127.0.0.1:{server.port}")
    try:
        yield url
    finally:
        server.shutdown()
        thread.join()
        server.server_close()
