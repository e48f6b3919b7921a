import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest


class Peer(BaseHTTPRequestHandler):
    """Behaves as its path says, and records each request."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(SimpleNamespace(headers=self.headers, body=body, port=self.client_address[1]))
        url = urlsplit(self.path)
        getattr(self, url.path[1:])(**dict(parse_qsl(url.query)))

    do_GET = do_POST  # noqa: N815

    def answer(self, status="200", size="2", location=""):
        head = f"HTTP/1.1 {status} X\r\nContent-Length: {size}\r\nLocation: {location}\r\n\r\n"
        self.wfile.write(head.encode() + b"x" * int(size))

    def loop(self):
        self.answer("302", location="/loop")

    def hang(self):
        self.server.stopping.wait()

    def hang_up(self):
        self.close_connection = True

    def cut_short(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")
        self.hang_up()

    def not_http(self):
        self.wfile.write(b"220 mail ready\r\n")
        self.hang_up()

    def endless(self, size="65536", pause="0"):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while not self.server.stopping.is_set():
            self.wfile.write(b"x" * int(size))
            time.sleep(float(pause))

    def log_message(self, *_):
        pass


class PeerServer(ThreadingHTTPServer):
    request_queue_size = 256


@pytest.fixture
def start_peer():
    servers = []

    def start(tls=None):
        server = PeerServer(("127.0.0.1", 0), Peer)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.seen, server.stopping = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.stopping.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def peer(start_peer):
    return start_peer()
