import gc
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from ipaddress import ip_network

import apprise
import pytest

from tests.support.alerts import URL_SECRET, add_channel, messages, moods, take_turns, url_of
from tests.support.callbacks import accessful
from tests.support.handler import Handler
from tests.support.pages import text_of
from tests.support.tls import self_signed
from tests.support.waiting import free_port
from webapp.monitoring.alerts import apprise_client
from webapp.monitoring.alerts.messages import AlertMessage
from webapp.store.models.alerts import Occasion


def test_a_failed_alert_is_shown_and_retried_and_its_all_clear_waits(
    app, client, on_call, trouble, resolve, later
):
    on_call.answer = 503
    incident = trouble()
    resolve(incident)
    assert moods(on_call) == ["failure"]
    for path in ("/settings/alerts", f"/attention/{incident['id']}"):
        assert "Retrying" in (page := text_of(client.get(path)))
        assert "error=503" in page
    assert "Alerts to on-call are failing" in text_of(client.get("/attention"))

    on_call.answer = 200
    later(timedelta(seconds=11))
    take_turns(app)

    assert moods(on_call) == ["failure", "failure", "success"]
    assert "error=503" not in text_of(client.get("/settings/alerts"))
    assert "are failing" not in text_of(client.get("/attention"))


def test_retries_end_after_a_day(app, client, on_call, trouble, later):
    on_call.answer = 500
    trouble()
    for hours in (23, 2, 1):
        later(timedelta(hours=hours))
        take_turns(app)

    assert len(on_call.requests) == 3
    assert "Failed To on-call" in text_of(client.get("/settings/alerts"))
    assert "Alerts to on-call are failing" in text_of(client.get("/"))


def test_a_test_that_passes_at_a_new_url_brings_retries_forward(app, client, on_call, make_handler, trouble):
    on_call.answer, mended = 404, make_handler()
    trouble()

    client.post("/settings/alerts/on-call", data={"url": url_of(mended)})
    client.post("/settings/alerts/on-call/test")
    take_turns(app)

    assert moods(mended) == ["info", "failure"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_channel_that_hangs_delays_no_other(api, client, make_handler, worker):
    released = threading.Event()
    hanging, healthy = make_handler(lambda _: released.wait(60) and 200), make_handler()
    add_channel(client, url_of(hanging) + "?rto=60", "hanging")
    add_channel(client, url_of(healthy), "healthy")
    api.add_source()
    for status in ("failed", "quota_exceeded"):
        api.accept(accessful(status))
    client.post("/jobs/incidents/run")

    healthy.wait_for(2, timeout=25)

    assert len(hanging.wait_for(1)) == 1
    released.set()
    hanging.wait_for(2)


def notify(url, blocked=()):
    return apprise_client.notify(
        url, AlertMessage(Occasion.OPENED, "Title ‹x›", "Отчёт a_b", "http://local-host/a/1"), blocked
    )


def test_a_service_that_never_answers_is_cut_off(handler, monkeypatch):
    monkeypatch.setattr(apprise_client, "DEADLINE_SECONDS", 0.5)
    handler.answer = lambda _: handler.closing.wait(60) and 200

    assert notify(url_of(handler) + "?rto=60") == "The service did not answer within 0.5 s."


def test_a_slow_service_has_the_whole_deadline_unless_its_url_says_otherwise(handler, monkeypatch):
    monkeypatch.setattr(apprise.URLBase, "socket_read_timeout", 0.01)  # in place of its 4 s
    handler.answer = lambda _: handler.closing.wait(0.2) or 200
    assert notify(url_of(handler)) is None

    handler.answer = lambda _: handler.closing.wait(60) and 200
    assert "30 s" not in notify(url_of(handler) + "?rto=0.05")


def test_a_markdown_service_gets_escaped_text_and_a_link_that_works(handler):
    assert (
        notify(handler.url.replace("http", "rocket").replace("//", "//hook/token@") + "?mode=webhook") is None
    )

    assert messages(handler)[0]["text"].endswith("Отчёт a\\_b\n\n[Open in Casehook](http://local-host/a/1)")


def test_a_failed_connection_is_explained(handler, tmp_path):
    assert "refused the connection" in notify(f"json://127.0.0.1:{free_port()}/")
    assert "TLS handshake" in notify(url_of(handler, "jsons"))
    with closing(Handler(tls=self_signed(tmp_path / "server.pem"))) as untrusted:
        error = notify(untrusted.url.replace("https", "jsons"))
    assert "certificate is not trusted (self" in error
    assert "CASEHOOK_CA_FILE" in error


def test_a_web_address_is_told_its_scheme(handler):
    with pytest.raises(ValueError, match="json:// in place of http://"):
        apprise_client.service_name(handler.url, ())


def test_a_redirect_is_not_followed(make_handler):
    elsewhere = make_handler()

    assert "307" in notify(url_of(make_handler((307, {"Location": elsewhere.url}, b""))))
    assert elsewhere.requests == []


def test_a_name_is_judged_by_the_address_that_it_leads_to(handler):
    url = url_of(handler).replace("127.0.0.1", "localhost")

    assert "is in the blocked network" in notify(url, [ip_network("127.0.0.0/8"), ip_network("::1")])
    assert handler.requests == []
    assert notify(url) is None
    assert messages(handler)[0]["message"].startswith("Отчёт")


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Apprise leaves the refused socket to the collector
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_datagram_is_judged_too(host):
    with socket.socket(type=socket.SOCK_DGRAM) as syslog:
        syslog.bind(("127.0.0.1", 0))
        syslog.settimeout(30)
        url = f"rsyslog://{host}:{syslog.getsockname()[1]}"

        assert "is in the blocked network" in notify(url, [ip_network("127.0.0.0/8")])
        gc.collect()
        assert notify(url) is None
        assert "Отчёт" in syslog.recv(2000).decode()


def test_the_guard_binds_only_the_alert_that_is_being_sent(make_handler):
    released = threading.Event()
    held = make_handler(lambda _: released.wait(60) and 200)
    with socket.create_server(("127.0.0.2", 0)) as bystander, ThreadPoolExecutor() as pool:
        sent = pool.submit(notify, url_of(held) + "?rto=60", [ip_network("127.0.0.2")])
        held.wait_for(1)
        try:
            socket.create_connection(bystander.getsockname()).close()
        finally:
            released.set()
        assert sent.result() is None


def test_an_error_quotes_no_part_of_the_url(handler):
    handler.answer = 401

    error = notify(url_of(handler, "ntfy") + "?mode=private")

    assert URL_SECRET in handler.requests[0].body.decode()  # it is ntfy's topic, which Apprise quotes
    assert "•••" in error
    assert "401" in error
    assert URL_SECRET not in error
