"""A whole install with CASEHOOK_PROXY_URL set, behind Tinyproxy."""

import json
import socket
import ssl
from contextlib import closing

import pytest

from tests.support.alerts import add_channel, take_turns, url_of
from tests.support.deliveries import add_destination, dispatching, send_events, wait_for_retry
from tests.support.handler import Handler
from tests.support.maintenance import nowhere
from tests.support.sites import taking_callbacks
from tests.support.submissions import Desk
from tests.support.tinyproxy import PASSWORD, Tinyproxy
from tests.support.tls import as_pem, issued, self_signed
from tests.support.waiting import eventually
from webapp.documents.jobs import JOBS
from webapp.documents.submissions.jobs import SEND
from webapp.monitoring import heartbeat
from webapp.sandbox import Behaviour, Sandbox
from webapp.worker import working

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database", ["sqlite"])]


@pytest.fixture
def tinyproxy(tmp_path, monkeypatch):
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            raise socket.gaierror
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):  # alerts change these
        monkeypatch.setenv(name, "")
    with Tinyproxy(tmp_path) as started:
        yield started


@pytest.fixture
def tls(tmp_path):
    return self_signed(tmp_path / "private.pem")


@pytest.fixture
def secure(tls):
    with closing(Handler((200, {}, b'{"access_token": "dummy-token"}'), tls)) as started:
        yield started


@pytest.fixture
def environment(environment, tinyproxy, secure, tmp_path):
    return environment | {
        "CASEHOOK_PROXY_URL": tinyproxy.url,
        "CASEHOOK_CA_FILE": str(tmp_path / "private.pem"),
        "CASEHOOK_HEARTBEAT_URL": f"{secure.url}/ping",
    }


def tunnel_to(handler):
    return f"CONNECT {handler.url.removeprefix('https://')}"


def oauth2(url):
    return {
        "type": "oauth2",
        "token_url": f"{url}/token",
        "client_id": "app",
        "client_secret": "dummy-secret",
    }


def denied(url):
    """The same server, under the name that the proxy refuses."""
    return url.replace("127.0.0.1", "localhost")


def test_deliveries_take_their_token_and_certificate_through_it(app, api, tinyproxy, secure, tls, handler):
    certificate, key = issued("casehook")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=as_pem(certificate))
    api.add_source()
    add_destination(api, secure, client_certificate=as_pem(certificate, key))
    handler.answer = secure.answer
    add_destination(api, handler, "plain", auth=oauth2(handler.url))
    add_destination(api, handler, "no-token", auth=oauth2(denied(handler.url)))
    with dispatching(app):
        send_events(api, 1)
        api.wait_for("/deliveries", 2, status="delivered")
        error = wait_for_retry(api, destination="no-token")["error"]
    assert error.startswith(f"Got no OAuth2 token. The proxy {tinyproxy.origin} refused the request")
    assert api.post("/destinations/crm/test")["outcome"] == "delivered"
    assert tinyproxy.requests.count(tunnel_to(secure)) == 2
    assert {f"POST {handler.url}/token", f"POST {handler.url}/hook"} < set(tinyproxy.requests)


def test_a_tls_1_2_server_that_wants_a_certificate_is_explained_and_passes_doctor(api, cli, secure, tls):
    certificate, key = issued("casehook")
    tls.verify_mode, tls.maximum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2
    tls.load_verify_locations(cadata=as_pem(certificate))
    add_destination(api, secure)
    assert "may want a client certificate" in api.post("/destinations/crm/test")["error"]
    api.patch("/destinations/crm", {"client_certificate": as_pem(certificate, key)})
    found = json.loads(cli("doctor", "--json").stdout)
    assert [each["status"] for each in found if each["check"] == "proxy"] == ["ok"]


def test_a_document_waits_out_a_refusal_and_is_billed_once(app, api, tinyproxy, monkeypatch):
    monkeypatch.setattr("webapp.worker.ALL_JOBS", [SEND, *JOBS])
    with taking_callbacks(app), Sandbox(Behaviour(speed=1000)) as sandbox, working(app, tick_seconds=0.1):
        desk, account = Desk(api, sandbox, keep_results=True), sandbox.accessful
        api.patch("/sources/accessful", {"api_base_url": denied(account.url), "api_key": account.key})
        submission = desk.submit()
        waiting = desk.once(f"/submissions/{submission['id']}", lambda item: item["error"])
        assert waiting["status"] == "queued"
        assert waiting["error"].startswith(f"The proxy {tinyproxy.origin} refused the request for localhost")

        api.patch("/sources/accessful", {"api_base_url": account.url, "api_key": account.key})
        case = desk.case_of(submission)
        eventually(lambda: api.request("GET", f"/cases/{case['id']}/result").status_code == 200)
        assert list(sandbox.record.billed.values()) == [1]
    assert f"POST {account.url}/pdf/upload" in tinyproxy.requests
    assert f"GET {account.url}/download/{case['external_id']}" in tinyproxy.requests


def test_the_heartbeat_and_alerts_use_it_and_settings_hide_its_password(app, client, tinyproxy, secure):
    with app.app_context():
        assert heartbeat.job(()).run() == "Pinged."
    add_channel(client, url_of(secure))
    client.post("/settings/alerts/on-call/test")
    take_turns(app)
    assert (len(secure.requests), tinyproxy.requests) == (2, [tunnel_to(secure)] * 2)
    page = client.get("/settings/install").text
    assert (f"{tinyproxy.origin}, with credentials" in page, PASSWORD in page) == (True, False)


def test_a_command_reaches_its_server_through_it(app, cli, environment, make_token, tinyproxy, tmp_path):
    environment.update(CASEHOOK_TOKEN=make_token(), CASEHOOK_BLOCKED_NETWORKS="127.0.0.0/8")
    with taking_callbacks(app) as url:
        assert "No document matches" in cli("results", "--to", tmp_path / "out", "--server", url).output
        refused = cli("results", "--to", tmp_path / "out", "--server", denied(url))
    assert tinyproxy.requests[0].startswith(f"GET {url}/api/v1/")
    assert (refused.exit_code, f"The proxy {tinyproxy.origin} refused" in refused.output) == (1, True)


def test_doctor_says_what_is_wrong_with_it(api, cli, environment, tinyproxy, secure, handler):
    def finding(**changes):
        kept = dict(environment)
        environment.update({f"CASEHOOK_{name.upper()}": value for name, value in changes.items()})
        output = cli("doctor", "--json").stdout
        environment.clear()
        environment.update(kept)
        assert "dummy" not in output
        found = [each for each in json.loads(output) if each["check"] == "proxy"]
        return " ".join(f"{each['status']}: {each['detail']} {each['remedy']}" for each in found)

    assert finding().startswith(f"ok: {tinyproxy.origin} connects to 1 https host in use.")
    assert (tinyproxy.requests[-1], secure.requests) == (tunnel_to(secure), [])
    assert finding(no_proxy="*").startswith(f"ok: {tinyproxy.origin} answers.")
    for changes, status, words in [
        ({"proxy_url": tinyproxy.url.replace(PASSWORD, "dummy-wrong")}, "failed", "did not accept the user"),
        ({"proxy_url": tinyproxy.origin}, "failed", "needs credentials"),
        ({"proxy_url": nowhere()}, "failed", "could not be used"),
        ({"proxy_url": handler.url, "no_proxy": "*"}, "warning", "did not answer as a proxy"),
        ({"ca_file": ""}, "failed", "put its authority in CASEHOOK_CA_FILE"),
    ]:
        text = finding(**changes)
        assert (text.partition(":")[0], words in text) == (status, True), text

    add_destination(api, secure, auth=oauth2(denied(secure.url)))
    assert finding().startswith(f"failed: {denied(secure.url)} cannot be reached. The proxy")

    environment["https_proxy"] = tinyproxy.url
    assert finding(proxy_url="").startswith("warning: https_proxy is set, but deliveries")


def test_doctor_does_not_blame_the_public_url_for_its_refusal(cli, environment, tinyproxy, secure):
    environment["CASEHOOK_PUBLIC_URL"] = denied(secure.url)

    (found,) = [each for each in json.loads(cli("doctor", "--json").stdout) if each["check"] == "public URL"]

    assert (found["status"], found["remedy"]) == ("warning", None)
    assert "could not be checked. The proxy" in found["detail"]
