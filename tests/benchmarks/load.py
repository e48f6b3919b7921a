"""Load: wrk at 64 connections, or a steady rate. Every request is a distinct, signed callback."""

import asyncio
import hmac
import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.callbacks import SECRET, accessful

CONNECTIONS = 64
MOST_PER_SECOND = 15_000


@dataclass
class Run:
    answers: int
    seconds: float
    p99_ms: float
    errors: int

    @property
    def per_second(self):
        return self.answers / self.seconds


def percentile(values, rank):
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


def on_the_wire(callback):
    """Every contender gets the same bytes. The Go peer cannot sign a time, so it checks `X-Signature`."""
    headers = {
        "Host": "127.0.0.1",
        "Content-Length": len(callback.body),
        "X-Signature": hmac.digest(SECRET.encode(), callback.body, "sha256").hex(),
        **callback.headers,
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /hooks/docs HTTP/1.1\r\n{lines}\r\n".encode() + callback.body


def write_requests(path, seconds):
    with path.open("wb") as file:
        for number in range(MOST_PER_SECOND * seconds):
            file.write(on_the_wire(accessful(name=f"report-{number}.pdf")) + b"\0")
    return path


def wrk(port, requests, seconds):
    script = Path(__file__).with_name("replay.lua")
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "20s", "-s", script]
    done = subprocess.run(
        ["wrk", *options, f"http://127.0.0.1:{port}", "--", requests], capture_output=True, check=True
    )
    run = Run(**json.loads(done.stdout.splitlines()[-1]))
    assert run.errors == 0, f"{run.errors} of {run.answers} requests failed"
    return run


def require_stored(stored, run):
    """wrk hangs up on the requests in flight when its time is up, so those may be stored but not counted."""
    assert run.answers <= stored <= run.answers + CONNECTIONS, f"{stored} stored for {run.answers} answers"


def steady(port, per_second, seconds):
    """Sends on schedule, whatever the answers do. Gives each event's id, its due time and its answer's time."""
    return asyncio.run(_steady(port, [accessful() for _ in range(per_second * seconds)], per_second))


async def _steady(port, callbacks, per_second):
    idle, start = [], time.time() + 0.2

    async def send(callback, due):
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        writer.write(on_the_wire(callback))
        answer = await reader.readuntil(b"}")
        assert b'"accepted"' in answer, answer
        idle.append((reader, writer))
        return callback.json["id"], due, time.time()

    sends = []
    for number, callback in enumerate(callbacks):
        due = start + number / per_second
        await asyncio.sleep(due - time.time())
        sends.append(asyncio.create_task(send(callback, due)))
    answered = await asyncio.gather(*sends)
    for _, writer in idle:
        writer.close()
    return answered
