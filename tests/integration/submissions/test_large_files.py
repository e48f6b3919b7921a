import hashlib
import re
import sys
from pathlib import Path

import pytest

from tests.support.submissions import Desk
from webapp.sandbox import Behaviour, Sandbox

MB = 2**20
HEAD = b"%PDF-1.7\n".ljust(MB)


def family(pid):
    children = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    return [pid, *(each for thread in children for child in thread for each in family(int(child)))]


def memory(pid, measure):
    return int(re.search(rf"{measure}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def content(megabytes):
    yield HEAD
    for number in range(1, megabytes):
        yield bytes([number]) * MB


def form(megabytes):
    part = b'--edge\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n'
    yield part % (b"source", b"") + b"accessful\r\n" + part % (b"file", b'; filename="large.pdf"')
    yield from content(megabytes)
    yield b"\r\n--edge--\r\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
@pytest.mark.parametrize("database", ["sqlite"])
def test_200_mb_stream_through_with_under_50_mb_of_extra_memory(serve, make_token, cleanup):
    server, sandbox = serve(), cleanup.enter_context(Sandbox(Behaviour(speed=1000)))
    desk = Desk(server.api(make_token()), sandbox)
    desk.process("small.pdf")
    before = {pid: memory(pid, "VmRSS") for pid in family(server.popen.pid)}

    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    queued = desk.api.call("POST", "/submissions", 202, data=form(200), headers=headers, timeout=300)
    case = desk.case_of(queued)

    growth = [memory(pid, "VmHWM") - resident for pid, resident in before.items()]
    print(f"peak extra memory of each process: {[round(each / MB, 1) for each in growth]} MB")
    assert len(growth) > 1
    assert sum(growth) < 50 * MB
    expected = hashlib.sha256()
    for chunk in content(200):
        expected.update(chunk)
    job = sandbox.accessful.job(case["external_id"])
    assert (job.input_size, job.input_sha256) == (200 * MB, expected.hexdigest())
