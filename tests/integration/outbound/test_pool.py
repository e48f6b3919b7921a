import socket
import threading
from ipaddress import ip_network

import pytest

from webapp.outbound import Cause, Policy, Pool, Request


@pytest.fixture
def pool():
    with Pool(Policy()) as pool:
        yield pool


def drain(pool):
    finished = []
    while len(pool):
        finished += pool.wait(30)
    return finished


def test_each_request_comes_back_once_with_its_own_reply(pool, peer):
    for size in range(50):
        pool.add(Request(f"{peer.url}/answer?size={size}"), size)
    assert sorted((tag, len(reply.body)) for tag, reply in drain(pool)) == [
        (size, size) for size in range(50)
    ]


def test_peers_that_hang_hold_up_no_other(pool, start_peer):
    slow, healthy = start_peer(), start_peer()
    for _ in range(50):
        pool.add(Request(f"{slow.url}/hang", timeout_seconds=120), "slow")
    pool.add(Request(f"{healthy.url}/answer"), "healthy")
    assert [(tag, reply.ok) for tag, reply in pool.wait(60)] == [("healthy", True)]
    assert len(pool) == 50


def test_a_connection_is_reused_but_nothing_of_the_last_request(pool, peer):
    for request in (
        Request(f"{peer.url}/answer", headers={"X-Key": "a"}, body=b"a"),
        Request(f"{peer.url}/answer", "GET"),
    ):
        pool.add(request, None)
        drain(pool)
    first, second = peer.seen
    assert (second.port, second.headers["X-Key"], second.body) == (first.port, None, b"")


def test_a_reused_connection_is_judged_again(pool, peer):
    pool.add(Request(f"{peer.url}/answer"), None)
    drain(pool)
    pool.add(Request(f"{peer.url}/answer", public_only=True), None)
    [(_, reply)] = drain(pool)
    assert (reply.failure.cause, len(peer.seen)) == (Cause.BLOCKED, 1)


def test_failures_come_back_as_replies(pool, peer):
    pool.add(Request(f"{peer.url}/hang", timeout_seconds=0.2), "silent")
    pool.add(Request("not a url"), "url")
    pool.add(Request(f"{peer.url}/answer", headers={"a b": "c"}), "header")
    causes = {tag: reply.failure.cause for tag, reply in drain(pool)}
    assert causes == {"silent": Cause.TIMEOUT, "url": Cause.BAD_REQUEST, "header": Cause.BAD_REQUEST}


def test_another_thread_can_end_a_wait(pool):
    waiter = threading.Thread(target=pool.wait, args=(600,), daemon=True)
    waiter.start()
    pool.wake()
    waiter.join(30)
    assert not waiter.is_alive()


@pytest.fixture
def lookups(monkeypatch):
    """Stands in for DNS: `slow.test` never answers, `gone.test` does not exist, and all else is loopback."""
    asked, released = [], threading.Event()

    def look_up(host, *_, **__):
        asked.append(host)
        if host == "slow.test":
            released.wait()
        if host in ("slow.test", "gone.test"):
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    yield asked
    released.set()


def test_a_slow_lookup_holds_up_no_other_name(pool, peer, lookups):
    for _ in range(100):
        pool.add(Request(f"http://slow.test:{peer.server_port}/answer", timeout_seconds=120), "slow")
    for _ in range(2):
        pool.add(Request(f"http://quick.test:{peer.server_port}/answer"), "quick")
        assert [(tag, reply.ok) for tag, reply in pool.wait(60)] == [("quick", True)]
    assert sorted(lookups) == ["quick.test", "slow.test"]
    assert peer.seen[0].headers["Host"] == f"quick.test:{peer.server_port}"


@pytest.mark.parametrize("host", ["slow.test", "gone.test"])
def test_a_lookup_that_fails_or_outlasts_the_deadline_says_so(pool, lookups, host):
    pool.add(Request(f"http://{host}/", timeout_seconds=0.2), None)
    [(_, reply)] = drain(pool)
    assert (reply.failure.cause, reply.failure.maybe_sent) == (Cause.DNS, False)


def test_the_guard_judges_what_a_name_resolves_to(peer, lookups):
    with Pool(Policy((ip_network("127.0.0.0/8"),))) as pool:
        pool.add(Request(f"http://quick.test:{peer.server_port}/answer"), None)
        [(_, reply)] = drain(pool)
    assert (reply.failure.cause, peer.seen) == (Cause.BLOCKED, [])
