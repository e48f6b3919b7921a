"""The servers that Casehook is measured beside. Each runs for the length of a `with` block, and gives its port."""

import json
import socket
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.callbacks import SECRET
from tests.support.processes import Process
from tests.support.waiting import eventually, free_port

ROOT = str(Path(__file__).parents[2])


@contextmanager
def _listening(command, port, **variables):
    def answers():
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) != 0:
                return False
            probe.sendall(b"GET /count HTTP/1.0\r\n\r\n")
            return probe.recv(1)

    with Process([], {"PYTHONPATH": ROOT, **variables}, command=list(map(str, command)), quiet=True):
        eventually(answers)
        yield port


def go_peer(folder):
    signature = {"source": "header", "name": "X-Signature"}
    hook = {
        "id": "docs",
        "execute-command": "true",
        "include-command-output-in-response": True,  # so that it runs the command before it answers
        "trigger-rule-mismatch-http-response-code": 401,
        "trigger-rule": {"match": {"type": "payload-hmac-sha256", "secret": SECRET, "parameter": signature}},
    }
    hooks, port = folder / "hooks.json", free_port()
    hooks.write_text(json.dumps([hook]))
    return _listening(["webhook", "-hooks", hooks, "-ip", "127.0.0.1", "-port", port], port)


def textbook(database, journal):
    port = free_port()
    options = [
        "--workers",
        2,
        "--preload",
        "--bind",
        f"127.0.0.1:{port}",
        "tests.benchmarks.textbook:create_app()",
    ]
    command = [sys.executable, "-m", "gunicorn", *options]
    return _listening(command, port, TEXTBOOK_DATABASE=str(database), TEXTBOOK_JOURNAL=journal)


def textbook_events(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT count(*) FROM event").fetchone()[0]


def empty(name):
    port = free_port()
    options = [
        "--interface",
        "asginl",
        "--http",
        1,
        "--no-ws",
        "--port",
        port,
        f"tests.benchmarks.empty:{name}",
    ]
    return _listening([sys.executable, "-m", "granian", *options], port)
