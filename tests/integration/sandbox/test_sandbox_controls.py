import ast
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

import webapp.sandbox
from tests.support.waiting import eventually
from webapp.sandbox.loopback import is_loopback

COMMAND = [sys.executable, "-c", "from webapp.cli.sandbox import sandbox; sandbox()"]


@pytest.mark.parametrize(("provider", "tries"), [("accessful", 10), ("smartpdf", 4)])
@pytest.mark.parametrize("status", [500, 307])
def test_a_refused_callback_climbs_the_ladder_and_stops(start, inbox, provider, tries, status):
    sandbox, inbox.status = start(speed=10**6).sandbox, status
    getattr(sandbox, provider).create_job(webhook_url=inbox.url, secret="s")
    sandbox.wait_until_idle()
    assert set(Counter(call.body for call in inbox.received).values()) == {tries}
    assert {call.path for call in inbox.received} == {"/"}


def test_the_seed_and_the_document_alone_decide_what_happens(start, inbox):
    def run(seed, numbers):
        sandbox = start(seed=seed, drop=0.3, double=0.2, shuffle=1, failure_rate=0.2).sandbox
        for number in numbers:
            sandbox.smartpdf.create_job(f"{number}.pdf", webhook_url=inbox.url)
        sandbox.wait_until_idle()
        record = sandbox.record
        sent = Counter(call.job_id for call in record.callbacks if call.outcome == "delivered")
        return {job.file_name: (job.status, job.result_sha256, sent[job.id]) for job in record.jobs}

    first = run(1, range(100))
    copies = Counter(sent for *_, sent in first.values())
    assert len(inbox.received) == copies[1] + 2 * copies[2]
    assert 20 <= copies[0] <= 40
    assert 5 <= copies[2] <= 25
    assert run(1, reversed(range(100))) == first
    assert run(2, range(100)) != first


@pytest.mark.parametrize(
    ("behaviour", "in_order"), [({}, True), ({"shuffle": 1}, False), ({"delay": 0.5}, False)]
)
def test_callbacks_keep_their_order_unless_told_otherwise(start, inbox, behaviour, in_order):
    sandbox = start(speed=500, **behaviour).sandbox
    for number in range(30):
        sandbox.accessful.create_job(f"{number}.pdf", webhook_url=inbox.url, secret="s", at_once=True)
    sandbox.wait_until_idle()
    last = {call.json["data"]["caseId"]: call.json["type"] for call in inbox.received}
    assert (set(last.values()) == {"case.completed"}) == in_order


def test_a_stuck_job_can_be_finished_and_its_dropped_callback_sent_late(start, inbox):
    sandbox = start(drop=1).sandbox
    job = sandbox.smartpdf.create_job("stuck.pdf", webhook_url=inbox.url)
    assert sandbox.smartpdf.finish(job.id).status == "done"
    sandbox.wait_until_idle()
    assert inbox.received == []
    sandbox.smartpdf.resend(job.id)
    sandbox.wait_until_idle()
    assert [call.json["task_id"] for call in inbox.received] == [job.id]


def test_injected_errors_do_no_work_and_run_out(start):
    client = start()
    client.sandbox.accessful.fail_next(429, 2, call="upload", retry_after=7)
    assert client.accessful("GET", "/job-status/x").status_code == 404
    answers = [client.upload() for _ in range(3)]
    assert [(a.status_code, a.headers.get("Retry-After")) for a in answers] == [
        (429, "7"),
        (429, "7"),
        (200, None),
    ]
    client.sandbox.accessful.refuse_key()
    client.upload("b.pdf")
    assert [call.status for call in client.sandbox.record.calls] == [404, 429, 429, 200, 401]
    assert len(client.sandbox.record.jobs) == 1


def test_a_lost_answer_is_still_billed(start):
    client = start()
    client.sandbox.smartpdf.lose_answer()
    with pytest.raises(requests.ConnectionError):
        client.task()
    assert client.sandbox.record.billed.total() == 1


def test_a_callback_can_beat_the_answer(start, inbox):
    client = start(speed=200)
    client.sandbox.accessful.delay_answer(50, until_callback=True)
    client.upload(webhookUrl=inbox.url, secret="s")
    assert inbox.received[-1].json["type"] == "case.completed"


def test_the_answer_for_a_stuck_job_waits_until_someone_ends_it(start):
    client = start(speed=200)
    client.sandbox.accessful.delay_answer(50, until_callback=True)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.upload, "silent-stuck.pdf")
        (job,) = eventually(lambda: client.sandbox.record.jobs)
        client.sandbox.wait_until_idle()
        with pytest.raises(TimeoutError):
            answer.result(0.3)
        client.sandbox.accessful.finish(job.id)
        answer.result(30)


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("http://127.0.0.1:8000/hook", True),
        ("https://localhost/", True),
        ("http://[::1]:80/", True),
        ("http://localhost.example.com/", False),
        ("http://127.0.0.1@example.com/", False),
        ("http://192.0.2.1/", False),
        ("ftp://127.0.0.1/", False),
        ("http://[", False),
    ],
)
def test_only_loopback_urls_are_contacted(url, allowed):
    assert is_loopback(url) == allowed


def test_the_controls_work_over_http(start):
    client = start()
    control = f"{client.sandbox.url}/control"
    assert client.http.patch(f"{control}/behaviour", json={"failure_rate": 1}).json()["failure_rate"] == 1
    job = client.http.post(f"{control}/smartpdf/create-job", json={"at_once": True}).json()["result"]
    assert job["status"] == "failed"
    assert client.http.get(f"{control}/record").json()["billed"] == {job["input_sha256"]: 1}
    secret = client.http.post(f"{control}/smartpdf/rotate-secret", json={}).json()["result"]
    assert client.http.get(control).json()["smartpdf"]["secret"] == secret


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("PATCH", "behaviour", {"drop": 2}, 400),
        ("PATCH", "behaviour", {"dorp": 1}, 400),
        ("PATCH", "behaviour", {"self": 1}, 400),
        ("PATCH", "behaviour", [], 400),
        ("POST", "accessful/set-quota", {"documents": -1}, 400),
        ("POST", "accessful/fail-next", {"status": 500, "call": "nonsense"}, 400),
        ("POST", "accessful/create-job", {"fate": "nonsense"}, 400),
        ("POST", "accessful/create-job", {"file_name": "\ud800"}, 400),
        ("POST", "accessful/finish", {"job_id": "unknown"}, 404),
        ("POST", "accessful/expire-links", {}, 404),
        ("POST", "accessful/refuse-key", None, 415),
    ],
)
def test_a_bad_control_is_explained(start, method, path, body, status):
    client = start()
    answer = client.http.request(method, f"{client.sandbox.url}/control/{path}", json=body)
    assert answer.status_code == status
    assert answer.json()["error"]


def test_the_command_prints_working_addresses_and_stops_cleanly(start):
    http = start().http
    with subprocess.Popen(
        [*COMMAND, "--port=0", "--shuffle", "--quota=3"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            _, _, url, key, _, control = (process.stdout.readline().split()[-1] for _ in range(6))
            assert http.get(f"{url}/api-keys/balance", headers={"X-API-Key": key}).json() == {"balance": 3}
            assert http.get(control).json()["behaviour"]["shuffle"] == 1
        finally:
            process.terminate()
        assert process.wait(30) == 0


def test_the_command_explains_a_taken_port(start):
    done = subprocess.run(
        [*COMMAND, f"--port={start().sandbox.port}"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1
    assert "Try another --port" in done.stderr


def test_the_sandbox_shares_no_code_with_the_product():
    imported = set()
    for path in Path(webapp.sandbox.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {f"{getattr(node, 'module', '')}.{name.name}".lstrip(".") for name in node.names}
    assert {name.split(".")[1] for name in imported if name.startswith("webapp.")} == {"sandbox"}
