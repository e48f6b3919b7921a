"""Schemathesis against the OpenAPI document. It invents URLs, so the server is sealed first."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

from tests.support.callbacks import accessful, smartpdf
from tests.support.processes import Process
from tests.support.waiting import eventually
from webapp.sandbox import sample_pdf

HERE = Path(__file__).parent
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def sealed_but_for(url):
    return {"PYTHONPATH": str(HERE / "sealed"), "DRILL_STUB_PORT": str(urlsplit(url).port)}


def prove_the_seal(live, stub, witness):
    """Sends each way out to the witness, and finds that each ends at the stub. It also leaves rows to fuzz."""

    def stubbed(path):
        return sum(quote(witness.url + path, safe="") in request.path for request in stub.requests)

    live.add_source("docs", api_key="key", api_base_url=f"{witness.url}/docs")
    live.add_source("scans", "smartpdf", api_key="key", api_base_url=f"{witness.url}/scans")
    live.post("/destinations", {"name": "crm", "url": f"{witness.url}/crm"})
    live.post("/destinations/crm/test")
    assert stubbed("/crm") == 1  # from the web process

    for status in ("failed", "running", "quota_exceeded"):
        live.accept(accessful(status))
    live.accept(smartpdf("failed"), "scans")
    live.hook(accessful(signed_at=1))
    live.post("/redeliveries", {"filter": {}, "cron": "0 3 * * *", "timezone": "UTC"})
    live.call("POST", "/submissions", data={"source": "docs"}, files={"file": ("a.pdf", sample_pdf("a"))})
    eventually(lambda: stubbed("/crm") >= 5 and stubbed("/docs"), 90)  # from the worker's pool, and its crews

    # Alerts leave through Python's own sockets.
    for attempt in (
        f"socket().connect(('127.0.0.1', {urlsplit(witness.url).port}))",
        "getaddrinfo('localhost', 0)",
    ):
        command = [sys.executable, "-c", f"import socket; socket.{attempt}"]
        tried = subprocess.run(command, env=sealed_but_for(stub.url), capture_output=True, text=True)
        assert "PermissionError: sealed" in tried.stderr
    assert witness.requests == []


def test_no_request_gets_a_5xx_or_an_answer_outside_the_schema(
    api, launch, make_handler, cleanup, is_full, report
):
    stub, witness = make_handler((200, {"Content-Type": "application/json"}, b"{}")), make_handler()
    server = launch("serve", **sealed_but_for(stub.url)).wait_until_ready()
    prove_the_seal(server.api(api.token), stub, witness)

    arguments = [
        *("--config-file", HERE / "schemathesis.toml", "--no-color"),
        *("run", f"{server.url}/api/v1/openapi.json", "--header", f"Authorization: Bearer {api.token}"),
        *("--checks", CHECKS, "--max-examples", "25" if is_full else "4"),
        *("--phases", "coverage,fuzzing" if is_full else "fuzzing"),
    ]
    command = [sys.executable, "-m", "schemathesis.cli"]
    fuzzer = cleanup.enter_context(Process(arguments, sealed_but_for(server.url), command, quiet=True))

    assert fuzzer.popen.wait(3600) == 0, fuzzer.output
    operations = sum(map(len, api.get("/openapi.json")["paths"].values()))
    assert f"Tested: {operations}\n" in fuzzer.output
    assert [line for line in server.output.splitlines() if "Traceback" in line] == []
    assert witness.requests == []
    report(
        operations=operations,
        requests=re.search(r"(\d+) generated", fuzzer.output)[1],
        stubbed_connections=len(stub.requests),
    )
