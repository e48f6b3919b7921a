import hashlib
import io
import zipfile

import pytest
from stripe import WebhookSignature


def test_a_task_calls_back_with_a_link_that_needs_no_key(start, inbox):
    client = start()
    task_id = client.task(level="high", webhook_url=inbox.url)
    [call] = inbox.received
    secret, job = client.sandbox.smartpdf_secret, client.sandbox.smartpdf.job(task_id)
    assert WebhookSignature.verify_header(
        call.body.decode(), call.headers["X-SmartPDF-Signature"], secret, 300
    )
    assert (call.headers["X-SmartPDF-Event"], call.headers["X-SmartPDF-Delivery"]) == ("task.done", task_id)
    assert hashlib.sha256(client.http.get(call.json["download_url"]).content).hexdigest() == job.result_sha256
    assert client.http.get(call.json["download_url"] + "x").status_code == 404
    assert job.parameters == {"level": "high"}


def test_a_failed_task_gives_its_reason(start, inbox):
    client = start()
    task_id = client.task("fail.pdf", webhook_url=inbox.url)
    status, [call] = client.smartpdf("GET", f"/tasks/{task_id}").json(), inbox.received
    assert (status["status"], call.json["event"]) == ("failed", "task.failed")
    assert call.json["error_message"] == status["error"]
    assert "download_url" not in call.json


def test_an_expired_link_can_be_replaced_until_the_result_is_deleted(start):
    client = start()
    task_id = client.task(operation="to-word")
    old = client.smartpdf("GET", f"/tasks/{task_id}/download").json()
    client.sandbox.smartpdf.expire_links()
    assert client.http.get(old["download_url"]).status_code == 410
    new = client.smartpdf("GET", f"/tasks/{task_id}/download").json()
    assert new["filename"] == "a.docx"
    assert (
        "word/document.xml"
        in zipfile.ZipFile(io.BytesIO(client.http.get(new["download_url"]).content)).namelist()
    )
    client.sandbox.smartpdf.delete(task_id)
    assert client.smartpdf("GET", f"/tasks/{task_id}/download").status_code == 410


@pytest.mark.parametrize(("counts", "answers"), [(False, [200, 410]), (True, [410, 410])])
def test_a_free_account_gets_one_link(start, inbox, counts, answers):
    client = start(one_link=True, callback_link_counts=counts)
    task_id = client.task(webhook_url=inbox.url)
    assert [client.smartpdf("GET", f"/tasks/{task_id}/download").status_code for _ in range(2)] == answers


@pytest.mark.parametrize(
    ("operation", "order", "status"),
    [
        ("merge", lambda file: {"file_ids": [file, file]}, 200),
        ("brand-new", lambda file: {"file_id": file}, 200),
        ("brand-new", lambda file: {}, 422),
        ("merge", lambda file: {"file_id": file}, 422),
        ("compress", lambda file: {"file_ids": [file]}, 422),
        ("compress", lambda file: {"file_id": file, "level": "extreme"}, 422),
        ("compress", lambda file: {"file_id": file, "webhook_url": "not a url"}, 422),
        ("compress", lambda file: [file], 422),
        ("to-pdfa", lambda file: {"file_id": file, "version": 2}, 422),
        ("protect", lambda file: {"file_id": file}, 422),
        ("compress", lambda file: {"file_id": "unknown"}, 404),
        ("word-to-pdf", lambda file: {"file_id": file}, 415),
    ],
)
def test_an_operation_checks_its_order(start, operation, order, status):
    client = start()
    answer = client.smartpdf("POST", f"/pdf/{operation}", json=order(client.file_id()))
    assert answer.status_code == status
    assert len(client.sandbox.record.jobs) == (status == 200)
    if status == 422:
        assert answer.json()["detail"][0].keys() == {"loc", "msg"}


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [("a.pdf", b"text", 415), ("a.exe", b"MZ", 415), ("a.png", b"%PDF-", 415), ("a.pdf", b"%PDF-" * 9, 413)],
)
def test_a_bad_file_is_refused(start, name, content, status):
    answer = start(smartpdf_max_bytes=40).smartpdf("POST", "/upload", files={"file": (name, content)})
    assert answer.status_code == status


def test_a_file_id_expires(start):
    client = start(file_id_seconds=0)
    assert client.smartpdf("POST", "/pdf/ocr", json={"file_id": client.file_id()}).status_code == 404


def test_a_spent_balance_makes_no_task(start):
    client = start(smartpdf_quota=1)
    client.task()
    assert client.smartpdf("GET", "/api-keys/balance").json() == {"balance": 0}
    assert client.smartpdf("POST", "/pdf/ocr", json={"file_id": client.file_id()}).status_code == 402
    assert len(client.sandbox.record.jobs) == 1


def test_calls_past_the_rate_limit_are_told_when_to_retry(start):
    client = start(smartpdf_calls_per_second=1)
    answers = (client.smartpdf("GET", "/api-keys/balance") for _ in range(200))
    assert next(answer for answer in answers if answer.status_code == 429).headers["Retry-After"] == "1"
