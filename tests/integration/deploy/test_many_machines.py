"""Nodes that share PostgreSQL and a bucket, and no folder."""

import hashlib
import random

import psutil
import pytest
import requests

from tests.support.callbacks import accessful
from tests.support.s3 import S3Server
from tests.support.waiting import eventually, free_port
from webapp.sandbox import Behaviour, Sandbox, sample_pdf

# Large enough to travel to S3 in several parts.
DOCUMENT = sample_pdf("report") + random.Random(1).randbytes(11_000_000) + b"\n%%EOF\n"


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_document_goes_in_at_one_node_and_its_result_comes_out_of_another(
    make_token, serve, spawn, cleanup, handler, tmp_path_factory
):
    bucket = cleanup.enter_context(S3Server(tmp_path_factory.mktemp("s3"))).wait_until_ready()
    listening = [each.laddr.ip for each in psutil.Process(bucket.popen.pid).net_connections()]
    assert set(listening) == {"127.0.0.1"}
    sandbox = cleanup.enter_context(Sandbox(Behaviour(speed=2000)))
    port, token = free_port(), make_token()
    folders = [tmp_path_factory.mktemp("machine") for _ in range(3)]
    shared = bucket.settings | {"CASEHOOK_PUBLIC_URL": f"http://127.0.0.1:{port}"}
    machines = [shared | {"CASEHOOK_DATA_DIR": str(folder)} for folder in folders]
    spawn("worker", **machines[0])
    first = serve("--no-worker", **machines[1]).api(token)
    second = serve("--no-worker", port=port, **machines[2]).api(token)

    def submit(content):
        return first.request(
            "POST", "/submissions", data={"source": "docs"}, files={"file": ("ok.pdf", content)}
        )

    first.add_source(api_key=sandbox.accessful_key, api_base_url=sandbox.accessful_url, keep_results=True)
    first.post("/destinations", {"name": "crm", "url": handler.url, "event_types": ["case.completed"]})
    assert submit(DOCUMENT).status_code == 202

    (delivered,) = handler.wait_for(timeout=120)
    (job,), case = sandbox.record.jobs, second.one("/cases")
    assert job.input_sha256 == hashlib.sha256(DOCUMENT).hexdigest()
    result = requests.get(delivered.headers["Casehook-Result-Url"], timeout=60).content
    assert hashlib.sha256(result).hexdigest() == job.result_sha256
    part = first.request("GET", f"/cases/{case['id']}/result", headers={"Range": "bytes=5-20"})
    assert (part.status_code, part.content) == (206, result[5:21])
    assert result in bucket.objects()
    assert [
        path for folder in folders for path in folder.rglob("*") if path.is_file() and path.stat().st_size
    ] == []

    second.post(f"/cases/{case['id']}/erase")
    eventually(lambda: bucket.objects() == [])

    bucket.kill()
    refusal = submit(sample_pdf("another"))
    assert (refusal.status_code, len(first.items("/submissions"))) == (503, 1)
    first.accept(accessful())
