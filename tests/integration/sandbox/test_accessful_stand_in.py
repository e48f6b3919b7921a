import base64
import hashlib
import hmac
import tracemalloc
import uuid

import pytest
from stripe import WebhookSignature

from webapp.sandbox import sample_pdf


def test_a_case_completes_with_signed_callbacks_and_a_result(start, inbox):
    client = start()
    case_id = client.case("отчёт.pdf", webhookUrl=f"{inbox.url}/hook?token=1", secret="s3cret")

    *earlier, last = inbox.received
    assert {call.json["type"] for call in earlier} == {"case.running"}
    assert last.path == "/hook?token=1"
    assert last.json["data"] == {"caseId": case_id, "fileName": "отчёт.pdf", "jobStatus": "completed"}
    # Stripe signs the same way, which makes its library an independent check.
    assert WebhookSignature.verify_header(
        last.body.decode(), last.headers["X-Accessful-Signature"], "s3cret", 300
    )
    assert base64.b64decode(last.headers["X-Signature"]) == hmac.digest(b"s3cret", last.body, "sha256")
    assert last.headers["X-Accessful-Event-Id"] == last.json["id"]
    assert last.headers["X-Accessful-Case-Id"] == case_id
    job = client.sandbox.accessful.job(case_id)
    status = client.accessful("GET", f"/job-status/{case_id}").json()
    assert status == {"jobStatus": "completed", "stage": "finished", "score": job.score}
    result = client.accessful("GET", f"/download/{case_id}").content
    assert hashlib.sha256(result).hexdigest() == job.result_sha256


@pytest.mark.parametrize(
    ("name", "status", "last_callback"),
    [
        ("a-fail.pdf", "failed", ["case.failed"]),
        ("analyzer_1.pdf", "analyzer_failed", ["case.running"]),
        ("cancel.pdf", "canceled", ["case.canceled"]),
        ("overquota.pdf", "quota_exceeded", ["case.quota_exceeded"]),
        ("stuck.pdf", "running", ["case.running"]),
        ("waiting.pdf", "quota_pending", []),
        ("silent.pdf", "completed", []),
        ("failsafe.pdf", "completed", ["case.completed"]),
    ],
)
def test_a_word_in_the_name_forces_the_fate(start, inbox, name, status, last_callback):
    client = start()
    case_id = client.case(name, webhookUrl=inbox.url, secret="s")
    assert client.accessful("GET", f"/job-status/{case_id}").json()["jobStatus"] == status
    assert [call.json["type"] for call in inbox.received[-1:]] == last_callback
    assert client.accessful("GET", f"/download/{case_id}").status_code == (
        200 if status == "completed" else 404
    )


def test_no_secret_means_no_callback(start, inbox):
    start().case(webhookUrl=inbox.url)
    assert inbox.received == []


def test_a_spent_quota_is_unbilled_and_renews(start):
    client = start(accessful_quota=1, duplicates="accept")
    client.case("a.pdf")
    client.case("b.pdf")
    client.sandbox.accessful.set_quota(5)
    client.case("b.pdf")
    record = client.sandbox.record
    assert [job.status for job in record.jobs] == ["completed", "quota_exceeded", "completed"]
    assert list(record.billed.values()) == [1, 1]


@pytest.mark.parametrize(
    ("duplicates", "name", "delete", "taken"),
    [
        ("refuse", "fail.pdf", False, False),
        ("refuse", "fail.pdf", True, True),
        ("refuse_forever", "fail.pdf", True, False),
        ("accept", "a.pdf", False, True),
        ("accept_after_failure", "a.pdf", False, False),
        ("accept_after_failure", "fail.pdf", False, True),
    ],
)
def test_the_same_bytes_again(start, duplicates, name, delete, taken):
    client = start(duplicates=duplicates)
    case_id = client.case(name)
    if delete:
        assert [client.accessful("DELETE", f"/delete/{case_id}").status_code for _ in range(2)] == [200, 200]
        assert client.accessful("GET", f"/job-status/{case_id}").status_code == 404
    answer = client.upload(name).json()
    duplicate = {"fileName": name, "fileHash": hashlib.sha256(sample_pdf(name)).hexdigest()}
    assert (len(answer["successfulUploads"]), answer["duplicateFiles"]) == (
        (1, []) if taken else (0, [duplicate])
    )


@pytest.mark.parametrize(
    ("upload", "status"),
    [
        ({"content": b"plain text"}, 400),
        ({"content": b""}, 400),
        ({"media_type": "application/octet-stream"}, 400),
        ({"webhookUrl": "not a url"}, 400),
        ({"webhookUrl": "http://127.0.0.1:port/"}, 400),
        ({"content": b"%PDF-" + bytes(2000)}, 413),
    ],
)
def test_a_bad_upload_gets_a_problem_document(start, upload, status):
    client = start(accessful_max_bytes=2000)
    answer = client.upload(**upload)
    assert (answer.status_code, answer.headers["Content-Type"]) == (status, "application/problem+json")
    assert {"title", "detail"} <= answer.json().keys()
    assert client.sandbox.record.jobs == []


def test_the_zero_uuid_checks_a_key(start):
    client, path = start(), f"/job-status/{uuid.UUID(int=0)}"
    assert client.accessful("GET", path).status_code == 404
    refused = client.accessful("GET", path, headers={"X-API-Key": "wrong"})
    assert (refused.status_code, refused.content) == (401, b"")


def test_upload_by_url_reports_each_file(start, inbox):
    client = start()
    urls = [f"{inbox.url}/source.pdf", f"{inbox.url}/missing.pdf", "nonsense"]
    order = {"files": [{"url": url, "filename": "a.pdf"} for url in urls], "callbackUrl": inbox.url}
    answer = client.accessful("POST", "/pdf/upload-by-url-list", json={**order, "hmacSignature": "s"})
    client.sandbox.wait_until_idle()
    assert answer.status_code == 202
    assert [entry["uri"] for entry in answer.json()["failures"]] == urls[1:]
    assert inbox.received[-1].json["data"]["caseId"] == answer.json()["accepted"][0]["jobId"]


@pytest.mark.parametrize(("filename", "secret"), [("a b.pdf", "s"), ("a.pdf\n", "s"), ("a.pdf", "s" * 65)])
def test_upload_by_url_holds_names_and_secrets_to_their_patterns(start, inbox, filename, secret):
    order = {"files": [{"url": f"{inbox.url}/source.pdf", "filename": filename}], "hmacSignature": secret}
    assert start().accessful("POST", "/pdf/upload-by-url-list", json=order).status_code == 400


def test_the_largest_upload_is_not_held_in_memory(start):
    client, digest = start(), hashlib.sha256()

    def body():
        yield b'--x\r\nContent-Disposition: form-data; name="files"; filename="a.pdf"\r\n'
        yield b"Content-Type: application/pdf\r\n\r\n"
        for _ in range(200):
            chunk = b"%PDF-\r".ljust(2**20, b"\0")
            digest.update(chunk)
            yield chunk
        yield b"\r\n--x--\r\n"

    headers = {"X-API-Key": client.sandbox.accessful_key, "Content-Type": "multipart/form-data; boundary=x"}
    tracemalloc.start()
    try:
        answer = client.accessful("POST", "/pdf/upload", data=body(), headers=headers)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert answer.status_code == 200
    [job] = client.sandbox.record.jobs
    assert (job.input_size, job.input_sha256) == (200 * 2**20, digest.hexdigest())
    assert peak < 20 * 2**20
