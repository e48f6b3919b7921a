import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.alerts import URL_SECRET, add_channel, url_of
from tests.support.callbacks import SECRET, smartpdf
from tests.support.deliveries import add_destination
from tests.support.waiting import eventually

CARELESS = r"""
import logging, warnings, structlog
from webapp.logs import configure_logs
configure_logs("info")
link = "https://files.test/a?id=1&token=hidden"
log = structlog.get_logger("casehook")
log.info("plain", url=link, api_key="hidden", nested={"url": link}, name="a\nb\x1b[2J", count=3)
log.error("raised", exc_info=ValueError("postgresql://user:hidden@db/casehook"))
logging.getLogger("library").warning("fetching %s", link)
warnings.warn(link)
"""


def test_off_a_terminal_each_line_is_json_and_masked():
    written = subprocess.run(
        [sys.executable, "-c", CARELESS], capture_output=True, text=True, check=True
    ).stderr

    plain, raised, foreign, warning = map(json.loads, written.splitlines())

    assert "hidden" not in written
    assert (plain["event"], plain["level"], plain["count"], plain["name"]) == ("plain", "info", 3, "a b [2J")
    assert "ValueError" in raised["exception"]
    for text in (plain["url"], plain["nested"], foreign["event"], warning["event"]):
        assert "https://files.test/a?id=1&token=•••" in text


def test_on_a_terminal_they_are_readable_and_masked():
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", CARELESS], stderr=theirs, check=True)
    written = b""
    while b"UserWarning" not in written:
        written += os.read(ours, 65_536)
    os.close(ours)
    os.close(theirs)

    assert b"plain" in written
    assert not [each for each in (b"hidden", b'"event"', b"\x1b[2J") if each in written]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_server_in_trouble_logs_json_and_no_secret(api, client, environment, make_handler, serve):
    broken = make_handler(500)
    api.add_source(provider="smartpdf")
    destination = add_destination(api, broken, headers={"X-Key": "header-secret"})
    add_channel(client, url_of(broken, "ntfy") + "?mode=private")
    server = serve(CASEHOOK_LOG_LEVEL="debug", CASEHOOK_HEARTBEAT_URL=f"{broken.url}/heartbeat-secret")
    remote = server.api(api.token)

    for callback in (smartpdf(), smartpdf("failed"), smartpdf(secret="wrong")):
        remote.hook(callback, "docs?token=query-secret")
    eventually(lambda: "alert not sent" in server.output and "job failed" in server.output, 60)
    server.terminate()

    # Standard output has the lines that tell a person where the server is.
    lines = [line for line in server.output.splitlines() if not line.startswith(("Casehook ", "Data folder"))]
    assert all({"event", "level", "logger", "timestamp"} <= json.loads(line).keys() for line in lines)
    secrets = [SECRET, URL_SECRET, api.token, destination["secret"], environment["CASEHOOK_SECRET_KEY"]]
    secrets += ["link-token", "header-secret", "heartbeat-secret", "query-secret"]
    assert [each for each in secrets if each in server.output] == []


REPEATING = """
import structlog
from webapp import logs
logs.configure_logs("info")
log = structlog.get_logger("casehook")
for _ in range(3):
    log.error("turn failed", error=OSError("refused"))
    log.error("turn failed", error=OSError("full"))
    log.info("plain")
logs._QUIET_SECONDS = 0
log.error("turn failed", error=OSError("refused"))
"""


def test_a_repeated_failure_is_logged_once_and_then_counted():
    run = subprocess.run([sys.executable, "-c", REPEATING], capture_output=True, text=True, check=True)
    lines = [
        (each.get("error"), each.get("repeats_skipped")) for each in map(json.loads, run.stderr.splitlines())
    ]
    assert lines == [("refused", None), ("full", None), *[(None, None)] * 3, ("refused", 2)]
