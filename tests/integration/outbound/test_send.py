import io
import socket
import tracemalloc
from ipaddress import ip_network

import pytest
from werkzeug.formparser import parse_form_data

from tests.support.tls import self_signed
from webapp.outbound import Cause, Json, Multipart, Policy, Request, Upload, download, send
from webapp.outbound.multipart import MultipartStream

OPEN = Policy()
KEY = {"X-API-Key": "key"}


def fetch(url, trusted_url, sink=None, max_bytes=1000):
    sink = io.BytesIO() if sink is None else sink
    return download(
        url, sink, OPEN, max_bytes=max_bytes, timeout_seconds=30, trusted_url=trusted_url, credentials=KEY
    )


def test_bytes_go_out_unchanged_and_a_header_stays_one_header(peer):
    headers = {"X-Note": "a\r\nX-Extra: b", "Content-Length": "1"}
    reply = send(Request(f"{peer.url}/answer", headers=headers, body=b"\x00\xff\n"), OPEN)
    [seen] = peer.seen
    assert (reply.ok, reply.body, seen.body) == (True, b"xx", b"\x00\xff\n")
    assert (seen.headers["X-Note"], seen.headers["X-Extra"], seen.headers["Content-Type"]) == (
        "a X-Extra: b",
        None,
        None,
    )


def test_json_is_typed(peer):
    send(Request(f"{peer.url}/answer", body=Json({"a": 1})), OPEN)
    assert (peer.seen[0].body, peer.seen[0].headers["Content-Type"]) == (b'{"a": 1}', "application/json")


def test_a_multipart_body_is_read_by_another_parser(peer):
    content = bytes(range(256)) * 1000
    form = Multipart(
        "files", Upload(io.BytesIO(content), len(content), 'от"чёт.pdf', "application/pdf"), {"a": "é"}
    )
    assert send(Request(f"{peer.url}/answer", body=form), OPEN).ok
    [seen] = peer.seen
    environ = {"wsgi.input": io.BytesIO(seen.body), "CONTENT_LENGTH": str(len(seen.body))}
    _, fields, files = parse_form_data(environ | {"CONTENT_TYPE": seen.headers["Content-Type"]})
    with files["files"].stream as stream:
        assert (fields["a"], files["files"].filename, stream.read()) == ("é", 'от"чёт.pdf', content)


def test_a_large_upload_is_never_held_in_memory(tmp_path):
    with (tmp_path / "large").open("w+b") as file:
        file.truncate(50 * 2**20)
        tracemalloc.start()
        stream = MultipartStream(Multipart("file", Upload(file, 50 * 2**20, "large.pdf")))
        size = sum(map(len, iter(lambda: stream.read(65536), b"")))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert size == stream.size > 50 * 2**20
    assert peak < 5 * 2**20


def test_a_file_that_ends_early_fails_the_request(peer):
    form = Multipart("file", Upload(io.BytesIO(b"short"), 100, "a.pdf"))
    assert "95 bytes early" in send(Request(f"{peer.url}/hang", body=form), OPEN).failure.message


def test_a_redirect_is_not_followed(peer):
    reply = send(Request(f"{peer.url}/answer?status=301&location=/answer"), OPEN)
    assert (reply.ok, reply.status, reply.headers["location"], len(peer.seen)) == (False, 301, "/answer", 1)


def test_a_dripping_answer_is_cut_off_at_the_deadline(peer):
    reply = send(Request(f"{peer.url}/endless?size=1&pause=0.05", timeout_seconds=0.5), OPEN)
    assert (reply.ok, reply.failure.cause) == (False, Cause.TIMEOUT)


def test_an_endless_answer_is_cut_off_at_the_cap(peer):
    reply = send(Request(f"{peer.url}/endless", max_reply_bytes=100), OPEN)
    assert (reply.ok, reply.truncated, len(reply.body)) == (True, True, 100)


@pytest.mark.parametrize(
    ("path", "words"),
    [("hang_up", "without answering"), ("not_http", "other than HTTP"), ("cut_short", "broke")],
)
def test_a_broken_answer_may_have_been_acted_on(peer, path, words):
    failure = send(Request(f"{peer.url}/{path}?"), OPEN).failure
    assert (failure.cause, failure.maybe_sent, len(peer.seen)) == (Cause.BROKEN, True, 1)
    assert words in failure.message


def test_a_refused_connection_sent_nothing():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        failure = send(Request(f"http://127.0.0.1:{not_listening.getsockname()[1]}/?token=abc"), OPEN).failure
    assert (failure.cause, failure.maybe_sent) == (Cause.CONNECT, False)
    assert "refused" in failure.message
    assert "abc" not in failure.message


def test_the_address_that_a_name_resolves_to_is_judged(peer):
    policy = Policy((ip_network("127.0.0.0/8"), ip_network("::1")))
    failure = send(Request(f"http://localhost:{peer.server_port}/answer"), policy).failure
    assert (failure.cause, failure.maybe_sent, peer.seen) == (Cause.BLOCKED, False, [])


def test_the_environments_proxy_is_not_used(start_peer, monkeypatch):
    peer, proxy = start_peer(), start_peer()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert send(Request(f"{peer.url}/answer"), OPEN).ok
    assert proxy.seen == []


def test_a_private_authority_is_trusted_only_when_named(start_peer, tmp_path):
    tls = self_signed(tmp_path / "ca.pem")
    request = Request(f"{start_peer(tls).url}/answer")

    failure = send(request, OPEN).failure
    assert (failure.cause, failure.maybe_sent) == (Cause.TLS, False)
    assert "CASEHOOK_CA_FILE" in failure.message
    assert send(request, Policy(ca_file=tmp_path / "ca.pem")).ok


def test_a_download_follows_redirects_and_keeps_only_the_file(peer):
    sink = io.BytesIO()
    reply = fetch(f"{peer.url}/answer?status=302&location=/answer%3Fsize=1000", peer.url, sink)
    assert (reply.ok, sink.getvalue()) == (True, b"x" * 1000)
    assert [seen.headers["X-API-Key"] for seen in peer.seen] == ["key", "key"]


def test_a_download_cannot_be_led_to_another_private_origin(start_peer):
    api, other = start_peer(), start_peer()
    for url in (f"{other.url}/answer", f"{api.url}/answer?status=307&location={other.url}/answer"):
        assert fetch(url, api.url).failure.cause is Cause.BLOCKED
    assert other.seen == []


def test_the_key_stays_on_its_origin(start_peer, monkeypatch):
    monkeypatch.setattr("webapp.outbound.transfer._refusal", lambda *_: None)  # as if the store were public
    api, store = start_peer(), start_peer()
    assert fetch(f"{api.url}/answer?status=302&location={store.url}/answer", api.url).ok
    assert (api.seen[0].headers["X-API-Key"], store.seen[0].headers["X-API-Key"]) == ("key", None)


def test_a_download_cannot_be_led_to_a_file(peer, tmp_path):
    reply = fetch(f"{peer.url}/answer?status=302&location={tmp_path.as_uri()}", peer.url)
    assert reply.failure.cause is Cause.BAD_REQUEST


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("loop", Cause.REDIRECTS),
        ("endless", Cause.TOO_LARGE),
        ("answer?size=1001", Cause.TOO_LARGE),
        ("cut_short", Cause.BROKEN),
    ],
)
def test_a_download_that_is_not_whole_fails(peer, path, cause):
    sink = io.BytesIO()
    assert fetch(f"{peer.url}/{path}", peer.url, sink).failure.cause is cause
    assert sink.tell() <= 1000


def test_the_sinks_own_error_reaches_the_caller(peer):
    sink = io.BytesIO()
    sink.close()
    with pytest.raises(ValueError, match="closed file"):
        fetch(f"{peer.url}/answer", peer.url, sink)
