import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests

from webapp.sandbox import Behaviour, Sandbox, sample_pdf


class Client:
    """A sandbox, and the calls that a provider's customer would make to it."""

    def __init__(self, sandbox, session):
        self.sandbox, self.http = sandbox, session

    def accessful(self, method, path, **options):
        options.setdefault("headers", {"X-API-Key": self.sandbox.accessful_key})
        return self.http.request(method, self.sandbox.accessful_url + path, timeout=60, **options)

    def smartpdf(self, method, path, **options):
        options.setdefault("headers", {"X-API-Key": self.sandbox.smartpdf_key})
        return self.http.request(method, self.sandbox.smartpdf_url + path, timeout=60, **options)

    def upload(self, name="a.pdf", content=None, media_type="application/pdf", **form):
        part = (name, sample_pdf(name) if content is None else content, media_type)
        return self.accessful("POST", "/pdf/upload", files={"files": part}, data=form)

    def case(self, name="a.pdf", **form):
        [case_id] = self.upload(name, **form).json()["successfulUploads"]
        self.sandbox.wait_until_idle()
        return case_id

    def file_id(self, name="a.pdf"):
        return self.smartpdf("POST", "/upload", files={"file": (name, sample_pdf(name))}).json()["file_id"]

    def task(self, name="a.pdf", operation="compress", **order):
        answer = self.smartpdf("POST", f"/pdf/{operation}", json={"file_id": self.file_id(name), **order})
        self.sandbox.wait_until_idle()
        return answer.json()["task_id"]


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(**behaviour):
            session = stack.enter_context(requests.Session())
            session.trust_env = False
            return Client(stack.enter_context(Sandbox(Behaviour(**{"speed": 2000, **behaviour}))), session)

        yield start


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


@pytest.fixture
def inbox():
    """Receives callbacks, answering with `status`, and serves `/source.pdf`."""
    inbox = SimpleNamespace(received=[], status=200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            inbox.received.append(
                SimpleNamespace(path=self.path, headers=self.headers, body=body, json=json.loads(body))
            )
            self.send_response(inbox.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            found = self.path == "/source.pdf"
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(sample_pdf("source") if found else b"")

        def log_message(self, *args):
            pass

    with _serving(Handler) as inbox.url:
        yield inbox
